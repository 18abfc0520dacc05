"""From a path of images and a path of labels to examples."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from imgfeat.annotations.examples import LabelReading
from imgfeat.annotations.finding import roots
from imgfeat.annotations.labelled import LabelledImages
from imgfeat.annotations.matching import LabelMatcher
from imgfeat.annotations.studio_folder import note_on_unreviewed
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions
from imgfeat.legend import Legend
from imgfeat.options import AS_STATED


def load_labelled(
    images: Path,
    labels: Path,
    *,
    classes: str | PathLike[str] | None = None,
    background: str | None = None,
    instances: str | Sequence[str] | None = None,
    detect_instances: bool = False,
    legend: Legend | None = None,
    options: ReadOptions = AS_STATED,
) -> LabelledImages:
    """Pair images with labels of any supported format.

    Parameters
    ----------
    images, labels
        Each a file or a folder; they may be the same folder.
    classes
        A list of class names. By default, each label file takes the one that lies nearest.
    background
        Makes zero or undrawn pixels a class of this name; "none" keeps them unlabelled.
    instances
        The classes whose objects are outlined one by one. Masks then number those of one class.
    detect_instances
        Take masks as numbered only if they look so, and do without objects if there are none.
    legend
        Read the labels in an existing model's numbering. Classes that it lacks are added to it.
    options
        How to read the images.

    Returns
    -------
    LabelledImages
        An example for each labelled plane. Files that cannot be used are its ``failures``;
        if none can, `ImgfeatError` is raised.
    """
    images, labels = roots(Path(images), Path(labels))
    if not isinstance(classes, str | PathLike | None):
        raise ImgfeatError("With label files, classes is a file whose line n names label n.")
    classes = Path(classes) if classes else None
    matcher = LabelMatcher(images, labels, options, classes, wants_objects=bool(instances))
    reading = LabelReading(
        labels, background, legend, instances, detect_instances, matcher.catch_failure
    )
    unreviewed = note_on_unreviewed(labels)
    try:
        if (labelled := reading.examples(matcher.drawn_images())) is None:
            raise matcher.nothing_usable()
    except ImgfeatError as error:
        if unreviewed:  # which may be why there are no labels, or those of one class only
            raise ImgfeatError(f"{error} {unreviewed[0]}") from None
        raise
    taken = {example.path for example in labelled.examples} | matcher.unreadable
    unlabelled = tuple(path for path in matcher.image_names if path not in taken)
    failures, notes = tuple(matcher.failures), labelled.notes + unreviewed
    return replace(labelled, unlabelled=unlabelled, failures=failures, notes=notes)
