"""The label formats. Adding one is a module with a ``read`` function, and a line here."""

from importlib import import_module
from pathlib import Path

from imgfeat.annotations.drawing import Annotation
from imgfeat.annotations.readers import masks
from imgfeat.errors import ImgfeatError

# Modules with the suffixes of their files. ``read(path)`` gives a file's annotations, or None if
# it is of another format. JSON is parsed once, for ``read(path, document)``.
FORMATS = {
    "imgfeat.annotations.readers.labelme": (".json",),
    "imgfeat.annotations.readers.coco": (".json",),
    "imgfeat.annotations.readers.geojson": (".geojson", ".json"),
    "imgfeat.annotations.readers.imagej": (".roi", ".zip"),
    "imgfeat.annotations.readers.ilastik": (".ilp",),
    "imgfeat.annotations.readers.yolo": (".txt",),
}
# Labels of programs whose own files are not read; they are named, so that none is lost unnoticed.
FOREIGN_SUFFIXES = (".labeling", ".qpdata", ".shp", ".gpkg", ".npy", ".npz", ".mat")


def document_suffixes() -> set[str]:
    """The endings of the label files that are not pictures, in lower case."""
    return {suffix for suffixes in FORMATS.values() for suffix in suffixes}


def unknown_format(path: Path) -> ImgfeatError:
    """The error for a label file that no reader takes."""
    return ImgfeatError(
        f"{path} is in no known label format. Export masks, LabelMe, COCO or GeoJSON."
    )


def read_annotations(path: Path) -> list[Annotation] | None:
    """The annotations in a file; None if it is of no known format. Pictures are masks."""
    suffix = path.suffix.lower()
    if suffix not in document_suffixes() and suffix not in FOREIGN_SUFFIXES:
        return masks.read(path)
    parsed = []
    if suffix.endswith("json"):
        from imgfeat.annotations.schema import read_json  # pydantic is slow to import

        parsed.append(read_json(path))
    for name, suffixes in FORMATS.items():
        if suffix in suffixes:
            annotations: list[Annotation] | None = import_module(name).read(path, *parsed)
            if annotations is not None:
                return annotations
    return None
