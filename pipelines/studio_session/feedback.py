"""What a live model has to say of the labels: scores, its embedding, and where it is unsure."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.labelling.collection import ImageCollection, PlaneId
from imgfeat.labelling.painting import BLOCK_SIDE, Painting
from imgfeat.labelling.viewing import middle
from imgfeat.layers import apply_layers
from imgfeat.model import Model
from imgfeat.pipelines.training.live import BlockRows, LiveModel, Spot, balanced_choice, new_network
from imgfeat.scores import Scores, confusion

Checkpoint = Callable[[], None]  # called between pieces of work; it raises to abandon the rest

_FOLDS = 3
_CELL = 16  # labels of one class in touching squares of this side count as one stroke
_CELL_BITS = 24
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
    uncertainty: float  # the mean over the middle of the image


def scatter(live: LiveModel) -> list[Dot]:
    features, labels = _table(live.rows)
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
    """Score every stroke with a fresh network that learned from other strokes alone.

    A class with a single stroke cannot be both learnt and tested, and has no score.
    """
    features, labels = _table(live.rows)
    folds = _folds(stroke_numbers(live.rows), labels)
    if (folds < 0).all():
        return None
    predicted, rng = np.zeros_like(labels), np.random.default_rng(0)
    for fold in np.unique(folds[folds >= 0]):
        checkpoint()
        others = np.flatnonzero(folds != fold)
        learn = others[balanced_choice(labels[others], rng)]
        network = new_network().fit(features[learn], labels[learn].astype(np.int64))
        layers = network.layers() + network.head_layers()
        best = apply_layers(layers, features[folds == fold]).argmax(axis=1)
        predicted[folds == fold] = network.classes_[best]
    return Scores.of(confusion(labels[folds >= 0], predicted[folds >= 0]), live.model.legend)


def stroke_numbers(rows: Mapping[Spot, BlockRows]) -> NDArray[np.intp]:
    """For each row, a number that it shares with the rows of its stroke and no others."""
    by_place: dict[PlaneId, dict[Spot, BlockRows]] = {}
    for spot, part in rows.items():
        by_place.setdefault(spot[0], {})[spot] = part
    numbers, first = {}, 0
    for parts in by_place.values():
        cells = np.concatenate([_cells(spot, part) for spot, part in parts.items()])
        cells.sort()
        strokes = first + _number_groups(cells)
        for spot, part in parts.items():
            numbers[spot] = strokes[
                np.searchsorted(cells, _keys(spot, part.positions, part.labels))
            ]
        first = int(strokes.max()) + 1
    return np.concatenate([numbers[spot] for spot in rows])


def suggestions(
    model: Model, painting: Painting, collection: ImageCollection, checkpoint: Checkpoint
) -> list[Suggestion]:
    """Images without labels, least certain first; of many, an evenly spread few are looked at."""
    labelled = {place.image for place in painting.sheets}
    candidates = [image for image in collection.paths if image not in labelled]
    step = max(-(-len(candidates) // _MOST_CANDIDATES), 1)
    found = []
    for image in candidates[len(labelled) % step :: step]:
        checkpoint()
        with suppress(ImgfeatError):  # opening such an image shows what is wrong with it
            planes = collection.file(image).planes
            raster = planes[len(planes) // 2]
            window = middle(raster.shape, _PROBE_SIDE)
            prediction = model.predict(raster, window, model.normalisation_for(raster))
            if pixels := int(prediction.counts[1:].sum()):
                found.append(Suggestion(image, prediction.doubt / pixels))
    return sorted(found, key=lambda each: -each.uncertainty)


def _table(rows: Mapping[Spot, BlockRows]) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    parts = rows.values()
    return np.concatenate([p.features for p in parts]), np.concatenate([p.labels for p in parts])


def _keys(spot: Spot, positions: NDArray[np.intp], labels: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The class, cell row and cell column of pixels, in one number each."""
    (top, left), (down, across) = spot[1], np.divmod(positions, BLOCK_SIDE)
    keys = labels.astype(np.int64) << _CELL_BITS | (top + down) // _CELL
    return np.asarray(keys << _CELL_BITS | (left + across) // _CELL, np.int64)


def _cells(spot: Spot, rows: BlockRows) -> NDArray[np.int64]:
    flat = rows.block.labels.ravel()
    # Every run of a label within a cell's row is found by its first pixel.
    starts = np.append(True, flat[1:] != flat[:-1])
    starts[::_CELL] = True
    positions = np.flatnonzero(starts & (flat > 0))
    return np.unique(_keys(spot, positions, flat[positions]))


def _number_groups(cells: NDArray[np.int64]) -> NDArray[np.intp]:
    """Number the groups of touching cells, which come sorted."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    below = 1 << _CELL_BITS
    wanted = cells[:, np.newaxis] + (1, below - 1, below, below + 1)
    found = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    starts, sides = np.nonzero(cells[found] == wanted)
    links = coo_array(
        (np.ones(len(starts), bool), (starts, found[starts, sides])), (len(cells),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def _folds(strokes: NDArray[np.intp], labels: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Deal each class's strokes out in turn, largest first; -1 where a class has only one."""
    folds = np.full(len(labels), -1, np.intp)
    for number in np.unique(labels):
        own = labels == number
        _, stroke, sizes = np.unique(strokes[own], return_inverse=True, return_counts=True)
        if len(sizes) > 1:
            turns = np.argsort(np.argsort(-sizes, kind="stable"))
            folds[own] = (turns[stroke] + int(number)) % _FOLDS
    return folds
