"""The folder that a painting is saved in, which ``imgfeat train`` reads as it is.

Only a folder that the studio made is ever written to. Any other labels are opened as they are,
and the first edit makes a copy of them beside the originals.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from imgfeat.annotations.classes_file import find_classes_file
from imgfeat.annotations.finding import find_files, roots
from imgfeat.annotations.formats import document_suffixes, read_annotations
from imgfeat.annotations.pairing import ImageNames
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import stamp
from imgfeat.files.own_folders import is_studio_folder
from imgfeat.images import ReadOptions, find_images, name_images
from imgfeat.images.finding import no_images_error
from imgfeat.images.source_file import image_exists, image_stamp
from imgfeat.labelling.collection import ImageCollection
from imgfeat.labelling.importing import import_labels
from imgfeat.labelling.label_files import (
    LAYER_FILES,
    CopyRecord,
    images_of,
    listed_legend,
    mask_name,
)
from imgfeat.labelling.label_store import LabelStore, MaskEntry
from imgfeat.labelling.painting import Painting
from imgfeat.options import AS_STATED

_MOST_DOCUMENTS_TRIED = 5


class FolderListing(NamedTuple):
    """All that the studio follows on disk."""

    names: dict[Path, str]  # of the images
    stamps: dict[Path, str]
    unread_masks: dict[str, str]
    originals: str
    is_gone: bool


def beside(path: Path, word: str) -> Path:
    """A path next to a file or folder, named after it.

    >>> beside(Path("work/cells.tif"), "labels").name, beside(Path("work/images"), "labels").name
    ('cells-labels', 'labels')
    """
    if path.name in ("", ".."):
        path = path.resolve()
    stem = path.name if path.is_dir() else path.stem
    return path.parent / (word if stem == "images" else f"{stem}-{word}")


class LabelsFolder:
    """Opens ``labels`` for the images, as `painting`, and saves later paintings in `path`.

    ``originals`` are the user's own labels, which are only read. ``failures`` are the label files
    that are not shown. ``unopened`` is a label file among the images that nobody asked for.
    Close it to let another studio in.
    """

    def __init__(
        self,
        images: Path,
        labels: Path | None = None,
        *,
        classes: Path | None = None,
        background: str | None = None,
        instances: Sequence[str] = (),
        options: ReadOptions = AS_STATED,
    ) -> None:
        is_given = labels is not None
        if labels is None:
            images, inside = roots(images, images)  # narrowed if it holds images/ and labels/
            labels = beside(images, "labels") if inside == images else inside
        if labels.exists():
            images, labels = roots(images, labels)
        self.path = labels if _is_ours(labels) else beside(labels, "studio")
        if not _is_ours(self.path):
            raise ImgfeatError(f"{self.path} is in the way of a copy of {labels}. Rename it.")
        if not find_images(images, options=options, exclude=self.path):
            raise no_images_error(images)
        self.originals = (
            labels if self.path != labels and find_files(images, labels, options)[1] else None
        )
        self.unopened = None if is_given or self.originals else _label_file_among(images)
        self.collection, self.store = ImageCollection(images, options), LabelStore(self.path)
        self.failures: list[Failure] = []
        self.was_rewritten = False
        self.reading = CopyRecord(
            classes=str(classes) if classes else None,
            background=background,
            instances=list(instances),
        )
        painting = Painting(self.store.legend, countable=frozenset(self.store.marker.countable))
        if not (self.store.was_made or self.originals):
            listed = classes or (find_classes_file(labels) if self.path != labels else None)
            painting = Painting(listed_legend(listed)) if listed else painting
        try:
            painting = self.refresh(painting, self.listing())
        except BaseException:
            self.close()
            raise
        self.is_new = not painting.legend.classes
        while not painting.labels and len(painting.legend.classes) < 2:
            painting = painting.with_new_class(self.store.used_numbers)
        self.painting = painting

    @property
    def is_copy_due(self) -> bool:
        return self.originals is not None and not self.store.was_made

    def close(self) -> None:
        self.store.close()

    def saved_at(self) -> dict[str, float]:
        """When each image's labels were last written, in seconds since 1970."""
        times = {}
        for image, mask in self.store.masks.items():
            paths = (self.path / pattern.format(mask.name) for pattern in LAYER_FILES)
            times[image] = max((p.stat().st_mtime for p in paths if p.exists()), default=0)
        return times

    def save(self, painting: Painting) -> None:
        """Write what differs from the files, or all of it if the folder has gone."""
        self._name_masks(painting)
        is_gone = self.store.is_gone
        self.store.save(painting)
        self.was_rewritten |= is_gone

    def listing(self) -> FolderListing:
        """What is on disk now. If it is not `listed`, `refresh` is due."""
        root, options = self.collection.root, self.collection.options
        is_there = root.exists() or image_exists(root, options)
        names = name_images(root, options=options, exclude=self.path) if is_there else {}
        return FolderListing(
            names,
            # With other channels a file is another picture, so all that is kept of it must go.
            {path: f"{image_stamp(path, options)}:{options.channels}" for path in names},
            self.store.unread_masks(),
            stamp(self.originals) if self.originals else "",
            self.store.is_gone,
        )

    def refresh(self, painting: Painting, listing: FolderListing) -> Painting:
        """Follow images that have come, gone or moved, and read label files that are new."""
        names, failures = listing.names, list[Failure]()
        # Training on the copy takes original masks among the images for images too.
        self._names, self.listed = ImageNames(names), listing
        if self.originals and listing.originals and names:
            _, found = find_files(self.collection.root, self.originals, self.collection.options)
            masks = {path.resolve() for path in found}
            names = {path: name for path, name in names.items() if path.resolve() not in masks}
        self.collection.update(names, listing.stamps)
        for name in self.store.unread_masks():
            try:
                painting = self.store.read(name, painting)
            except ImgfeatError as error:
                failures.append(Failure(name, str(error)))
        before = {mask.name for mask in self.store.masks.values()}
        labelled = {place.image for place in painting.labels}
        for image in [i for i in self.store.masks if i in labelled or i in self.collection.paths]:
            try:
                painting = self._pair(image, painting)
            except (ImgfeatError, OSError) as error:
                failures.append(Failure(self.store.masks[image].name, str(error)))
        is_renamed = before != {mask.name for mask in self.store.masks.values()}
        paired, painting = painting, self._import(painting, listing, failures)
        self.failures = failures
        if (is_renamed or painting != paired) and self.store.was_made and not listing.is_gone:
            self.save(painting)
        return painting

    def _import(
        self, painting: Painting, listing: FolderListing, failures: list[Failure]
    ) -> Painting:
        store = self.store
        record = store.copied or self.reading.model_copy(
            update={"images": [mask.image for mask in store.masks.values()]}
        )
        if not self.originals or listing.originals in ("", record.stamp):
            return painting
        try:
            painting, store.copied, failed = import_labels(
                self.originals, self.collection, painting, record, store.used_numbers
            )
        except ImgfeatError as error:
            if not painting.legend.classes:
                raise
            failed = (Failure(str(self.originals), str(error)),)
        failures += failed
        store.note_classes(painting.legend)
        self._name_masks(painting)
        return painting

    def _name_masks(self, painting: Painting) -> None:
        masks = self.store.masks
        for image in {place.image for place in painting.labels} - masks.keys():
            file, name = self.collection.file(image), self.collection.names[image]
            mask = mask_name(self._names, file, name)
            if any(other.name == mask for other in masks.values()):  # of an image that is away
                mask = name + PurePosixPath(mask).suffix
            content = self.collection.content(image)
            masks[image] = MaskEntry(mask, name, content, file.shape, len(file.planes))

    def _pair(self, image: str, painting: Painting) -> Painting:
        """Keep a mask with its image, under a name that training pairs with that image alone."""
        masks, collection = self.store.masks, self.collection
        mask = masks[image]
        owner = image if image in collection.paths else self._find_owner(mask, painting)
        file, name = collection.file(owner), collection.names[owner]
        if not self._fits(mask, owner):
            raise ImgfeatError(
                f"{self.path / mask.name} is not of the size of {file.path}. Move it elsewhere."
            )
        is_named_after = name in (stem := mask.name.rpartition(".")[0], stem + file.path.suffix)
        if not is_named_after or images_of(self._names, mask.name) != [file.path]:
            suffix = PurePosixPath(mask.name).suffix
            self.store.rename(image, mask_name(self._names, file, name, suffix))
        if owner == image:
            return painting
        masks[owner] = replace(masks.pop(image), image=name, content=collection.content(owner))
        moved = {
            place._replace(image=owner) if place.image == image else place: labels
            for place, labels in painting.labels.items()
        }
        return replace(painting, labels=moved)

    def _find_owner(self, mask: MaskEntry, painting: Painting) -> str:
        """An image without labels that has the content of the mask's own, or else its name."""
        collection, labelled = self.collection, {place.image for place in painting.labels}
        size = mask.content.partition(":")[0] + ":"
        for image, own_stamp in collection.stamps.items() if mask.content else ():
            is_free = own_stamp.startswith(size) and image not in labelled
            if is_free and collection.content(image) == mask.content:
                return image
        stem = mask.name.rpartition(".")[0]
        matched = {collection.id_of(p) or "": p.suffix for p in images_of(self._names, mask.name)}
        named = [
            image
            for image, suffix in matched.items()
            if image not in labelled and collection.names.get(image) in (stem, stem + suffix)
        ]
        if len(named) > 1:  # only an image that was there when the mask was written can be meant
            written = (self.path / mask.name).stat().st_mtime
            named = [image for image in named if self._fits(mask, image)]
            named = [i for i in named if collection.paths[i].stat().st_ctime <= written] or named
        if len(named) == 1:
            return named[0]
        if named:
            raise ImgfeatError(
                f"{self.path / mask.name} fits several images. Name it after one, as in "
                f"{collection.names[named[0]]}{PurePosixPath(mask.name).suffix}."
            )
        raise ImgfeatError(
            f"{self.path / mask.name} has no image in {collection.root}. It is kept, and shows "
            "again when the image is back."
        )

    def _fits(self, mask: MaskEntry, image: str) -> bool:
        file = self.collection.file(image)
        return (file.shape, len(file.planes)) == (mask.shape, mask.plane_count)


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    return is_studio_folder(folder) or all(p.name.startswith(".") for p in folder.iterdir())


def _label_file_among(images: Path) -> Path | None:
    suffixes = tuple(document_suffixes())
    documents = [p for p in find_images(images, also=suffixes) if p.suffix.lower() in suffixes]
    for path in documents[:_MOST_DOCUMENTS_TRIED]:
        with suppress(ImgfeatError):
            if read_annotations(path):
                return path
    return None
