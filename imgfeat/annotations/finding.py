"""Which files are images and which are labels, however the two folders overlap."""

from pathlib import Path

from imgfeat.annotations.formats import document_suffixes
from imgfeat.annotations.pairing import masks_among
from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import claims_in, is_dataset
from imgfeat.images import find_images, is_zarr

_VOC_LABELS, _VOC_IMAGES = "SegmentationClass", "JPEGImages"


def roots(images: Path, labels: Path) -> tuple[Path, Path]:
    """The two paths, narrowed to the right folders where one is the top of a VOC or CVAT export."""
    for path in (images, labels):
        if not path.exists():
            raise ImgfeatError(f"{path} does not exist. Check the path.")
        if is_dataset(path):
            raise ImgfeatError(
                f"{path} is a dataset, which `imgfeat train` takes on its own. Here, give the "
                f"images that it was built from, and {path / 'labels'}."
            )
    if (images / _VOC_IMAGES).is_dir() and (images / _VOC_LABELS).is_dir():
        images /= _VOC_IMAGES
    if (labels / _VOC_LABELS).is_dir():
        labels /= _VOC_LABELS
    elif labels.resolve() != images.resolve() and _holds_only_maps(labels):
        labels /= "labels"
    if images.resolve() == labels.resolve() and (images / "images").is_dir():
        for name in ("labels", "masks", "annotations"):
            if (labels / name).is_dir():
                return images / "images", labels / name
    return images, labels


def _holds_only_maps(folder: Path) -> bool:
    """Whether it is an output folder of ``segment``, with no labels of the user's own."""
    outputs = claims_in(folder)
    if "labels" not in outputs:
        return False
    found = find_images(folder, also=tuple(document_suffixes()))
    return all(path.relative_to(folder).parts[0] in outputs for path in found)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def find_files(images: Path, labels: Path) -> tuple[dict[Path, str], dict[Path, str]]:
    """The images and the label files, each with its path relative to its root."""
    found = find_images(labels, also=tuple(document_suffixes()))
    if is_folder(labels) and images.resolve().is_relative_to(labels.resolve()):
        found = _without_images(found, images, labels)
    masks = {path.resolve() for path in found}
    pictures = [path for path in find_images(images) if path.resolve() not in masks]
    if not pictures:
        raise ImgfeatError(f"{images} holds no images. Give PNG, JPEG, TIFF or OME-Zarr files.")
    return _relative_names(sorted(pictures), images), _relative_names(sorted(found), labels)


def _without_images(found: list[Path], images: Path, labels: Path) -> list[Path]:
    """The label files in a folder that holds the images too."""
    documents = {path for path in found if path.suffix.lower() in document_suffixes()}
    pictures = [path for path in found if path not in documents]
    real = images.resolve()
    if labels.resolve() == (real if is_folder(images) else real.parent):
        masks = masks_among(pictures, labels, has_other_labels=bool(documents))
        masks = {path for path in masks if path.resolve() != real}
    else:
        inside = labels / real.relative_to(labels.resolve())
        masks = {path for path in pictures if not path.is_relative_to(inside)}
    return [*documents, *masks]


def _relative_names(paths: list[Path], root: Path) -> dict[Path, str]:
    if not is_folder(root):
        return {path: path.name for path in paths}
    return {path: path.relative_to(root).as_posix() for path in paths}
