"""Which files are images and which are labels, however the two folders overlap."""

from pathlib import Path

from imgfeat.annotations.classes_file import is_classes_file
from imgfeat.annotations.formats import document_suffixes
from imgfeat.annotations.pairing import masks_among
from imgfeat.annotations.readers.yolo import is_yolo
from imgfeat.annotations.studio_folder import OBJECTS_FILE
from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import claims_in, is_dataset, is_studio_folder
from imgfeat.images import ReadOptions, find_images, image_files, is_zarr, name_images
from imgfeat.images.finding import no_images_error
from imgfeat.images.readers.series import split_series
from imgfeat.options import AS_STATED

_VOC_LABELS, _VOC_OBJECTS, _VOC_IMAGES = "SegmentationClass", "SegmentationObject", "JPEGImages"


def roots(images: Path, labels: Path) -> tuple[Path, Path]:
    """The two paths, narrowed to the right folders where one is the top of a VOC or CVAT export."""
    for path in (images, labels):
        if not split_series(path)[0].exists():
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
    found = _find_labels(folder)
    return all(path.relative_to(folder).parts[0] in outputs for path in found)


def _find_labels(root: Path) -> list[Path]:
    """Pictures and documents, without the lists of classes and the notes that lie among them."""
    if root.suffix.lower() in document_suffixes() and root.is_file():
        return [root]
    found = find_images(root, also=tuple(document_suffixes()))
    if not is_folder(root):
        return found
    # A project that holds several images is still one file of labels.
    found = sorted({split_series(p)[0] if p.suffix.lower() == ".ilp" else p for p in found})
    found = [path for path in found if not is_classes_file(path)]
    return [path for path in found if path.suffix.lower() != ".txt" or is_yolo(path)]


def find_objects_file(mask: Path) -> Path | None:
    """The picture of object numbers that the studio, VOC or ``segment`` keeps with a class mask."""
    mask = mask.absolute()
    for folder in mask.parents:
        name = mask.relative_to(folder)
        if is_studio_folder(folder):
            path = folder / OBJECTS_FILE.format(name)
        elif folder.name == _VOC_LABELS:
            path = folder.with_name(_VOC_OBJECTS) / name
        elif folder.name in ("labels", "masks"):
            path = folder.with_name("instances") / name.with_suffix(".tif")
        else:
            continue
        return path if path.is_file() else None
    return None


def is_folder(path: Path) -> bool:
    """Whether it holds files to search; a Zarr store counts as one file."""
    return path.is_dir() and not is_zarr(path)


def find_files(
    images: Path, labels: Path, options: ReadOptions = AS_STATED
) -> tuple[dict[Path, str], dict[Path, str]]:
    """The images and the label files, each with its path relative to its root."""
    found = _find_labels(labels)
    if is_folder(labels) and images.resolve().is_relative_to(labels.resolve()):
        found = _without_images(found, images, labels)
    masks = {path.resolve() for path in found}
    pictures = {
        path: name
        for path, name in sorted(name_images(images, options=options).items())
        if path.resolve() not in masks and not _is_made_of(path, masks, options)
    }
    if not pictures and not any(path.suffix.lower() == ".ilp" for path in found):
        raise no_images_error(images)
    return pictures, _relative_names(sorted(found), labels)


def _is_made_of(image: Path, files: set[Path], options: ReadOptions) -> bool:
    """Masks that lie among slices or channels may have been joined as those are."""
    is_joined = options.stack or options.join or image.suffix.lower() == ".ilp"
    return bool(is_joined) and image_files(image, options)[0].resolve() in files


def _without_images(found: list[Path], images: Path, labels: Path) -> list[Path]:
    """The label files in a folder that holds the images too."""
    documents = {path for path in found if path.suffix.lower() in document_suffixes()}
    pictures = [path for path in found if path not in documents]
    real = images.resolve()
    if labels.resolve() == (real if is_folder(images) else real.parent):
        masks = masks_among(pictures, labels, has_other_labels=any(map(_has_content, documents)))
        masks = {path for path in masks if path.resolve() != real}
    else:
        inside = labels / real.relative_to(labels.resolve())
        masks = {path for path in pictures if not path.is_relative_to(inside)}
    return [*documents, *masks]


def _has_content(document: Path) -> bool:
    return document.is_file() and document.stat().st_size > 0


def _relative_names(paths: list[Path], root: Path) -> dict[Path, str]:
    if not is_folder(root):
        return {path: path.name for path in paths}
    return {path: path.relative_to(root).as_posix() for path in paths}
