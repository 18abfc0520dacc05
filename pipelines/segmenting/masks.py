"""Masks: the pixels to keep, as a picture or as shapes, for every image or one for each."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.pairing import ImageNames
from imgfeat.errors import ImgfeatError
from imgfeat.images import ImageFile, MaskFile, find_images, is_zarr, open_mask
from imgfeat.images.source_file import SourceFile, image_stamp
from imgfeat.options import ReadOptions
from imgfeat.pipelines.folders.naming import stem_key
from imgfeat.windows import Window

if TYPE_CHECKING:
    from imgfeat.annotations.drawing import Canvas

_SHAPE_SUFFIXES = ".geojson", ".json", ".roi", ".zip"


@dataclass(frozen=True)
class Masks:
    """A mask file, or a folder in which each is named after its image, as label files are."""

    root: Path
    by_stem: dict[str, list[Path]] | None = None  # None when the root is the only mask
    by_image: dict[str, list[Path]] = field(default_factory=dict)

    @classmethod
    def at(cls, root: Path) -> "Masks":
        if not root.exists():
            raise ImgfeatError(f"--mask {root} does not exist. Give a mask or a folder of them.")
        root = root.absolute()
        if root.is_file() or is_zarr(root):
            return cls(root)
        by_stem = defaultdict(list)
        for path in find_images(root, also=_SHAPE_SUFFIXES):
            by_stem[stem_key(path.relative_to(root).with_suffix("").as_posix())].append(path)
        return cls(root, dict(by_stem))

    def paired_with(self, inputs: Iterable[SourceFile]) -> "Masks":
        """With the masks whose names only resemble those of their images, such as a_mask.png."""
        if self.by_stem is None:
            return self
        names, matches = ImageNames({Path(file.name): file.name for file in inputs}), []
        for path in self.paths[1:]:
            matches.append((names.match_name(path.relative_to(self.root).as_posix()), path))
        by_image = defaultdict(list)
        exact = {match.images[0] for match, _ in matches if match.images and not match.is_loose}
        for (images, is_loose), path in matches:
            if len(images) == 1 and not (is_loose and images[0] in exact):
                by_image[images[0].as_posix()].append(path)
        return replace(self, by_image=dict(by_image))

    @property
    def paths(self) -> list[Path]:
        return [self.root, *(path for paths in (self.by_stem or {}).values() for path in paths)]

    def candidates(self, name: str) -> list[Path]:
        if self.by_stem is None:
            return [self.root]
        keys = stem_key(name), stem_key(posixpath.splitext(name)[0])
        return self.by_stem.get(keys[0]) or self.by_stem.get(keys[1]) or self.by_image.get(name, [])

    def stamp(self, name: str) -> str:
        """The same for a copy of the mask."""
        return repr(
            [_content(path, image_stamp(path, ReadOptions())) for path in self.candidates(name)]
        )

    def planes(self, name: str, image: ImageFile) -> list["PlaneMask"]:
        """A mask for each plane of an image; a mask of one plane serves them all."""
        paths = self.candidates(name)
        if not paths:
            raise ImgfeatError(f"{image.path} has no mask in {self.root}. Add one of its name.")
        if len(paths) > 1:
            raise ImgfeatError(f"{image.path} has two masks, {paths[0]} and {paths[1]}. Keep one.")
        if paths[0].suffix.lower() in _SHAPE_SUFFIXES:
            masks = _masks_from_shapes(paths[0], image)
        else:
            masks = _masks_from_image(paths[0], image)
        if len(masks) == 1:
            return list(masks.values()) * len(image.planes)
        return [masks.get(plane, PlaneMask(None)) for plane in range(len(image.planes))]


@lru_cache(maxsize=16)  # one mask may serve every image
def _content(path: Path, stamp: str) -> str:
    return SourceFile(path.name, path, ReadOptions(), stamp).read_content()


@dataclass(frozen=True, eq=False)
class PlaneMask:
    canvas: "Canvas | None"  # None keeps nothing
    kept_indices: NDArray[np.bool_] | None = None  # of a palette, where index 0 need not be black

    def keeps(self, window: Window) -> NDArray[np.bool_]:
        if self.canvas is None:
            return np.zeros(window.shape, bool)
        codes = self.canvas.read(window)
        return (
            codes > 0 if self.kept_indices is None else self.kept_indices.take(codes, mode="clip")
        )


def _masks_from_shapes(path: Path, image: ImageFile) -> dict[int, PlaneMask]:
    from imgfeat.annotations.formats import read_annotations
    from imgfeat.annotations.readers import geojson
    from imgfeat.annotations.schema import read_json

    annotations = None
    if path.suffix.lower().endswith("json"):
        annotations = geojson.read(path, _as_one_class(read_json(path)))
    annotations = annotations or read_annotations(path) or []
    drawings = annotations[0].draw(image) if len(annotations) == 1 else []
    if not any(len(drawing.marks) > 1 for drawing in drawings):
        raise ImgfeatError(
            f"{path} outlines no part of {image.path}. Give GeoJSON, LabelMe or ImageJ shapes "
            "around the part to keep."
        )
    return {drawing.plane: PlaneMask(drawing.canvas) for drawing in drawings}


def _as_one_class(document: Any) -> Any:
    """A mask's features all count, whatever attributes they have or lack."""
    features = document.get("features", [document]) if isinstance(document, dict) else document
    for feature in features if isinstance(features, list) else ():
        if isinstance(feature, dict):
            properties = feature.get("properties")
            others = properties if isinstance(properties, dict) else {}
            feature["properties"] = others | {"classification": "kept"}
    return document


def _masks_from_image(path: Path, image: ImageFile) -> dict[int, PlaneMask]:
    from imgfeat.annotations.readers.masks import MaskCanvas

    file = open_mask(path)
    if file.shape != image.shape or len(file.planes) not in (1, len(image.planes)):
        raise ImgfeatError(
            f"The mask {path} is {_size(file)}, but {image.path} is {_size(image)}. "
            "Make it the size of the image."
        )
    kept = None if file.palette is None else np.asarray(file.palette.any(axis=1))
    return {plane: PlaneMask(MaskCanvas.of(file, plane), kept) for plane in range(len(file.planes))}


def _size(file: ImageFile | MaskFile) -> str:
    return "x".join(map(str, (*file.shape[::-1], *file.stack.values())))
