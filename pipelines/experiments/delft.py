"""Thesis 5.3.2, Figure 60: labelled against unlabelled samples, tested on other photographs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from imgfeat.annotations import LabelledImages, LabelSource, load_labelled
from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.extractors.base import Classes, centre_and_scale, subsample
from imgfeat.extractors.sizing import intrinsic_dimension
from imgfeat.images import in_memory
from imgfeat.images.raster import Raster
from imgfeat.layers import Table
from imgfeat.pipelines.comparing.trials import RowMask, TableSplit, TrialResult, hold_out, per_class
from imgfeat.pipelines.experiments import photographs
from imgfeat.pipelines.experiments.harness import THESIS, Experiment, Part, repeat_trials, tabulate
from imgfeat.pipelines.experiments.sources import scenes_folder
from imgfeat.pipelines.scheduling import task
from imgfeat.reports.comparison import row_means
from imgfeat.reports.text import count_noun
from imgfeat.windows import Window

_PIXELS_PER_IMAGE = 300  # of each class, and as many again from anywhere
_TEST_PIXELS = 1000  # per class


class PixelTable(NamedTuple):
    """Samples of several images. Those of class -1 were drawn without looking at the labels."""

    rows: Table
    classes: Classes
    images: Classes


def _sample_features(
    describer: Describer, numbers: Sequence[int], raster: Raster, labels: LabelSource, seed: int
) -> tuple[Table, Classes]:
    rng, marks = np.random.default_rng(seed), labels.read(Window.whole(raster.shape)).ravel()
    known = per_class(marks.astype(np.intp), _PIXELS_PER_IMAGE, rng, marks > 0)
    places = np.append(known, rng.integers(len(marks), size=_PIXELS_PER_IMAGE))
    classes = np.append(np.searchsorted(numbers, marks[known]), np.full(_PIXELS_PER_IMAGE, -1))
    return describer.at(in_memory(raster), *np.divmod(places, raster.shape[1])), classes


def _pixels(part: Part, learn: LabelledImages, *others: LabelledImages) -> PixelTable:
    if failures := [failure for each in (learn, *others) for failure in each.failures]:
        raise ImgfeatError(failures[0].message)
    describer = Describer.fitted([example.raster for example in learn.examples], "thesis")
    examples = [example for each in (learn, *others) for example in each.examples]
    sample = partial(task, _sample_features, describer, learn.legend.numbers)
    tasks = (sample(e.raster, e.labels, part.effort.seed + n) for n, e in enumerate(examples))
    rows, classes = zip(*part.execution.stream(tasks), strict=True)
    images = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    return PixelTable(np.vstack(rows), np.concatenate(classes), images)


def sample_split(
    pixels: PixelTable, is_test: RowMask, labelled: int, unlabelled: int, seed: int
) -> TableSplit:
    """No pixel of a test image is learnt from, with or without its label.

    One seed gives the same test pixels and scaling whatever the counts are.
    """
    rng, known = np.random.default_rng(seed), pixels.classes >= 0
    anywhere = np.flatnonzero(~is_test & ~known)
    test = per_class(pixels.classes, _TEST_PIXELS, rng, is_test & known)
    learn = per_class(pixels.classes, labelled, rng, ~is_test & known)
    extra = pixels.rows[subsample(anywhere, unlabelled, rng)]
    split = TableSplit.of(pixels.rows, pixels.classes, learn, test).with_unlabelled(extra)
    return split.standardise(pixels.rows[anywhere])


def _figure_60(
    part: Part, title: str, text: str, pixels: PixelTable, test_rows: Callable[[int], RowMask]
) -> None:
    tests = {seed: test_rows(seed) for seed in part.seeds(10, 30)}
    network = part.diabolo(7, [42], [42], targets="means", steps=part.pick(2000, 5000))
    results: dict[tuple[str, int], list[TrialResult]] = {}
    for unlabelled in part.pick((0, 200, 1000), (0, 100, 300, 1000, 2000)):
        tasks = {}
        for labelled in part.pick((10, 40, 160), (10, 20, 40, 80, 160, 300)):
            splits = {s: sample_split(pixels, t, labelled, unlabelled, s) for s, t in tests.items()}
            tasks[f"{unlabelled} unlabelled", labelled] = repeat_trials(network, splits)
        results |= part.run(tasks)
    cells, anywhere = tabulate(results), pixels.rows[pixels.classes < 0]
    centre, scale = centre_and_scale(anywhere)
    size = intrinsic_dimension((anywhere - centre) / scale)
    part.describe(
        title,
        f"{text} {count_noun(len(tests), 'repeat')} of {network.steps} steps. Our two estimates of "
        f"intrinsic dimension are {size.by_distances:.1f} and {size.by_local_pca:.1f}; the mean of "
        "the thesis's two is 7.",
    )
    part.table("1-NN error % by labelled pixels per class", "pixels", cells)
    part.curves("Figure 60, with one standard deviation.", {"": cells}, "labelled pixels per class")
    none, *_, most = cells.values()
    fewest, *_, many = none
    unaided, *_, aided = row_means(cells).values()
    part.claim_lower("Unlabelled samples help (mean over the curve).", aided, unaided)
    part.claim_lower("They help where labels are fewest.", most[fewest], none[fewest])
    part.claim_lower("Labelled samples help more than unlabelled ones.", none[many], most[fewest])


def dutch_photographs(part: Part) -> None:
    """The thesis's Delft experiment, on photographs of Dutch towns."""
    labelled = photographs.delft()
    pixels = _pixels(part, labelled)
    known = pixels.classes >= 0

    def test_rows(seed: int) -> RowMask:
        images, rng = pixels.images[known], np.random.default_rng(seed)
        return np.isin(pixels.images, images[hold_out(pixels.classes[known], images, 1 / 3, rng)])

    text = (
        "The thesis's 600 photographs and their regions are not public. In their place stand "
        f"{len(labelled.examples)} photographs of Delft and other Dutch places from Wikimedia "
        f"Commons, with model-labelled regions of {', '.join(labelled.legend.names)}. Each repeat "
        "tests on a random third or so of them, with every class on both sides."
    )
    _figure_60(part, "Dutch photographs", text, pixels, test_rows)


def scenes(part: Part) -> None:
    """The same experiment on the Stanford Background scenes."""
    folder = scenes_folder(part.data)
    learn, test = (
        load_labelled(
            folder / name / "images", folder / name / "labels", classes=folder / "classes.txt"
        )
        for name in ("train", "test")
    )
    pixels = _pixels(part, learn, test)
    is_test = pixels.images >= len(learn.examples)
    text = (
        "The same on the Stanford Background Dataset (Gould, Fulton and Koller 2009), for tighter "
        f"error bars: {len(learn.legend.classes)} classes, strokes in {len(learn.examples)} images "
        f"to learn from, and always the same {len(test.examples)} other images to test on."
    )
    _figure_60(part, "Outdoor scenes", text, pixels, lambda seed: is_test)


EXPERIMENT = Experiment(
    "Labelled against unlabelled samples",
    f"Figure 60 of {THESIS}, which prints no numbers. A 37-42-7-42-37 network maps labelled pixels "
    "to their class's mean and unlabelled ones to themselves, each pixel counting alike, by the "
    "thesis's adaptive descent. Its inputs are the 37 features of the thesis bank, standardised. "
    "The classifier learns from the labelled pixels. Unlabelled pixels come from anywhere in the "
    "images that are learnt from, and never from a test image.",
    {"photographs": dutch_photographs, "scenes": scenes},
)
