"""Taking the user's own labels into a painting, at first and when more of them can be read."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from imgfeat.annotations import load_labelled
from imgfeat.annotations.labelled import Example
from imgfeat.errors import Failure
from imgfeat.files.fingerprints import stamp
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.label_files import CopyRecord
from imgfeat.labelling.painting import Painting, PlaneLabels
from imgfeat.legend import Labels, Legend
from imgfeat.windows import tiles

_READ_SIDE = 2048


def import_labels(
    originals: Path,
    collection: ImageCollection,
    painting: Painting,
    record: CopyRecord,
    removed: Collection[int],
) -> tuple[Painting, CopyRecord, tuple[Failure, ...]]:
    """Add the labels of the images that ``record`` does not list, beneath what is painted there.

    Classes are matched by the names that they first came in with, so renamed ones stay one.
    """
    before = stamp(originals)
    found = load_labelled(
        collection.root,
        originals,
        classes=Path(record.classes) if record.classes else None,
        background=record.background,
        instances=record.instances or None,
        options=collection.options,
    )
    done, numbers, table = set(record.images), dict(record.numbers), np.zeros(256, np.uint8)
    examples = [
        (image, example)
        for example in found.examples
        if (image := collection.id_of(example.path or "")) and collection.names[image] not in done
    ]
    if not painting.legend.classes:
        painting = replace(painting, legend=Legend(found.legend.classes))
    for entry in found.legend.classes if examples else ():
        if not (number := numbers.get(entry.name) or painting.number_named(entry.name)):
            known, painting = painting.legend.numbers, painting.with_new_class(removed, entry)
            (number,) = set(painting.legend.numbers) - set(known)
        numbers[entry.name] = number
        table[entry.number] = number * (number in painting.legend.numbers)
        if entry.number in found.instances and table[entry.number]:
            painting = painting.with_counting(number, True)
    added = {}
    for image, example in examples:
        place = PlaneId(image, example.plane)
        added[place] = _add_beneath(
            painting.at(place, example.labels.shape),
            example,
            table,
            painting.free_object_number(image),
        )
        done.add(collection.names[image])
    now = {"images": sorted(done), "numbers": numbers, "stamp": "" if found.failures else before}
    return painting.with_labels(added), record.model_copy(update=now), found.failures


def _add_beneath(
    labels: PlaneLabels, example: Example, table: Labels, first_object: int
) -> PlaneLabels:
    for window in tiles(labels.shape, _READ_SIDE):
        if (classes := table[example.labels.read(window)]).any():
            arrays = labels.read(window)
            is_free = arrays.classes == 0
            np.copyto(arrays.classes, classes, where=is_free)
            if example.objects:
                objects = example.objects.read(window).astype(np.uint32)
                np.copyto(
                    arrays.objects, objects + (first_object - 1), where=is_free & (objects > 0)
                )
            labels = labels.with_arrays(window, arrays)
    return labels
