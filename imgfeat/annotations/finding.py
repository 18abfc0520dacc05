"""Which files are images and which are labels, however the two folders overlap."""

import os
from collections.abc import Iterator
from pathlib import Path

from imgfeat.annotations.formats import document_suffixes
from imgfeat.annotations.pairing import masks_among
from imgfeat.errors import ImgfeatError
from imgfeat.images import find_images, is_zarr

_VOC_LABELS, _VOC_IMAGES = "SegmentationClass", "JPEGImages"


def roots(images: Path, labels: Path) -> tuple[Path, Path]:
    """The two paths, narrowed to the right folders where one is the top of a VOC or CVAT export."""
    for path in (images, labels):
        if not path.exists():
            raise ImgfeatError(f"{path} does not exist. Check the path.")
    if (images / _VOC_IMAGES).is_dir() and (images / _VOC_LABELS).is_dir():
        images /= _VOC_IMAGES
    if (labels / _VOC_LABELS).is_dir():
        labels /= _VOC_LABELS
    if images.resolve() == labels.resolve() and (images / "images").is_dir():
        for name in ("labels", "masks", "annotations"):
            if (labels / name).is_dir():
                return images / "images", labels / name
    return images, labels


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def find_files(images: Path, labels: Path) -> tuple[dict[Path, str], dict[Path, str]]:
    """The images and the label files, each with its path relative to its root."""
    pictures = {path.resolve(): path for path in find_images(images)}
    if not is_folder(labels):
        found = [labels]
    elif is_folder(images) and images.resolve() == labels.resolve():
        found = [*masks_among(find_images(labels), labels), *_documents(labels)]
    elif images.resolve().is_relative_to(labels.resolve()):
        others = [path for path in find_images(labels) if path.resolve() not in pictures]
        if not is_folder(images) and images.resolve().parent == labels.resolve():
            others = list(masks_among(find_images(labels), labels).intersection(others))
        found = [*others, *_documents(labels)]
    else:
        found = [*find_images(labels), *_documents(labels)]
    for path in found:
        pictures.pop(path.resolve(), None)
    if not pictures:
        raise ImgfeatError(f"{images} holds no images. Check the path.")
    return _named(sorted(pictures.values()), images), _named(sorted(found), labels)


def _named(paths: list[Path], root: Path) -> dict[Path, str]:
    if not is_folder(root):
        return {path: path.name for path in paths}
    return {path: path.relative_to(root).as_posix() for path in paths}


def _documents(root: Path) -> Iterator[Path]:
    suffixes = document_suffixes()
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and not is_zarr(Path(folder, name))
        ]
        for name in names:
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(folder, name)
