"""What a live model has to say of the labels: scores, its embedding, and where it is unsure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.painting import Painting
from imgfeat.layers import apply_layers
from imgfeat.model import Model
from imgfeat.pipelines.training.live import LiveModel, balanced_choice, new_network, table_of
from imgfeat.regions import Role
from imgfeat.regions.cells import Cells
from imgfeat.regions.duplicates import Turn
from imgfeat.regions.strokes import number_strokes, split_strokes
from imgfeat.scores import Scores, confusion
from imgfeat.windows import Window

Checkpoint = Callable[[], None]  # called between pieces of work; it raises to abandon the rest

_SPLITS = 3
_SCATTER_POINTS = 600
_MOST_CANDIDATES = 48
_PROBE_SIDE = 512


class Dot(NamedTuple):
    """A labelled pixel in the plane of the embedding's two main axes, each from 0 to 1."""

    x: float
    y: float
    label: int


class Suggestion(NamedTuple):
    image: str
    plane: int
    uncertainty: float  # the mean over the middle of the image


class Feedback(NamedTuple):
    revision: int = -1  # the revision whose feedback is complete
    dots: Sequence[Dot] = ()
    scores: Scores | None = None
    suggestions: Sequence[Suggestion] = ()


def scatter(live: LiveModel) -> list[Dot]:
    """A balanced sample of the labelled pixels, placed along the embedding's two main axes."""
    features, labels = table_of(live.rows.values())
    chosen = balanced_choice(labels, np.random.default_rng(0), most=_SCATTER_POINTS)
    embedding = apply_layers(live.model.encoder, features[chosen])
    embedding = embedding - embedding.mean(axis=0)
    axes = np.linalg.eigh(embedding.T @ embedding)[1][:, :-3:-1]
    # An axis has no sign of its own; this one keeps the plot from flipping between strokes.
    points = embedding @ axes
    points *= np.where(points[labels[chosen] == labels.min()].mean(axis=0) > 0, -1, 1)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    places = points.round(3).tolist()
    return [Dot(x, y, label) for (x, y), label in zip(places, labels[chosen].tolist(), strict=True)]


def held_out_scores(live: LiveModel, checkpoint: Checkpoint) -> Scores | None:
    """Split the labels a few times as training does, and score a fresh network on each split.

    A class with a single stroke has no score: one end of a stroke says little about the other.
    Each row counts for the pixels that it was drawn from, or rare classes would be flattered.
    """
    by_place = defaultdict(list)
    for (place, _), rows in live.rows.items():
        by_place[place].append(rows)
    grids = [Cells.merge([rows.cells for rows in parts]) for parts in by_place.values()]
    cells = [
        np.concatenate([grid.holding(rows.pixels, Turn()) for rows in parts])
        for grid, parts in zip(grids, by_place.values(), strict=True)
    ]
    in_order = [rows for parts in by_place.values() for rows in parts]
    features, labels = table_of(in_order)
    weights = np.concatenate([rows.weights for rows in in_order])
    strokes = sum(map(_strokes_by_class, grids), Counter())
    is_scored = np.isin(labels, [number for number in strokes if strokes[number] > 1])
    counts, rng = np.zeros((256, 256)), np.random.default_rng(0)
    for seed in range(_SPLITS * is_scored.any()):
        checkpoint()
        for may_cut in False, True:  # in full masks all labels touch, and have to be cut apart
            split = split_strokes(grids, reach=0, seed=seed, may_cut=may_cut)
            roles = np.concatenate([own[at] for own, at in zip(split.roles, cells, strict=True)])
            held = is_scored & np.isin(roles, (Role.VALIDATION, Role.TEST))
            if set(labels[held]) == set(labels[is_scored]):
                break
        learn = np.flatnonzero(roles == Role.LEARN)
        if held.any() and len(np.unique(labels[learn])) > 1:
            learn = learn[balanced_choice(labels[learn], rng)]
            network = new_network().fit(features[learn], labels[learn].astype(np.int64))
            best = apply_layers(network.layers() + network.head_layers(), features[held]).argmax(1)
            counts += confusion(labels[held], network.classes_[best], weights[held])
    return Scores.of(counts, live.model.legend) if counts.any() else None


def suggest(
    model: Model, painting: Painting, collection: ImageCollection, checkpoint: Checkpoint
) -> list[Suggestion]:
    """Images without labels, least certain first; of many, an evenly spread few are looked at."""
    labelled = {place.image for place in painting.labels}
    candidates = [image for image in collection.paths if image not in labelled]
    step = max(-(-len(candidates) // _MOST_CANDIDATES), 1)
    found = []
    for image in candidates[len(labelled) % step :: step]:
        checkpoint()
        with suppress(ImgfeatError):  # opening such an image shows what is wrong with it
            place = PlaneId(image, len(collection.file(image).planes) // 2)
            raster = collection.raster(place)
            window = Window.middle(raster.shape, _PROBE_SIDE)
            prediction = model.prepare(raster).predict(window)
            if pixels := int(prediction.counts[1:].sum()):
                found.append(Suggestion(*place, prediction.uncertainty_sum / pixels))
    return sorted(found, key=lambda each: -each.uncertainty)


def _strokes_by_class(grid: Cells) -> Counter[int]:
    masks = {number: grid.labels == number for number in np.unique(grid.labels).tolist()}
    alone = {n: Cells(grid.side, grid.keys[own], grid.pixels[own]) for n, own in masks.items()}
    return Counter({n: int(number_strokes(cells).max()) + 1 for n, cells in alone.items()})
