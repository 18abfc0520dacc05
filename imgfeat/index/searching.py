"""From example vectors to the best boxes of the best files."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.index.descriptor import Vectors
from imgfeat.index.query import Box
from imgfeat.index.store import Snapshot
from imgfeat.windows import Window

_CANDIDATES_PER_HIT = 32
_RIDGE = 0.3
_MOST_OVERLAP = 0.25  # of the smaller of two boxes in one plane


class Match(NamedTuple):
    position: int  # in the catalogue
    box: Box
    score: float


def scorer(like: Vectors, unlike: Vectors) -> NDArray[np.float32]:
    """The vector whose product with a region is its score, 1 on average for the liked examples.

    For one example this is the cosine. Unliked ones turn it away by ridge regression.
    """
    weights = like.mean(axis=0)
    if len(unlike):
        examples = np.concatenate([like, unlike]).astype(np.float64)
        targets = np.repeat([1.0, 0.0], [len(like), len(unlike)])
        gram = examples @ examples.T + _RIDGE * np.eye(len(examples))
        weights = np.linalg.solve(gram, targets) @ examples
    return np.asarray(weights / (like @ weights).mean(), np.float32)


def search(
    snapshot: Snapshot,
    weights: NDArray[np.float32],
    *,
    top: int,
    per_image: int = 1,
    among: NDArray[np.bool_] | None = None,
) -> list[Match]:
    """The ``top`` best regions, no more than ``per_image`` of them in a file and those apart.

    ``among`` marks the planes of the catalogue that may be found.
    """
    listed, length = snapshot.catalogue, float(np.linalg.norm(weights))
    wanted = np.ones(len(listed), np.bool_) if among is None else among.copy()
    chosen: dict[int, list[Match]] = defaultdict(list)  # by file
    count = min(_CANDIDATES_PER_HIT * top, int(listed.regions.sum()) + 1)
    while wanted.any():
        found = snapshot.nearest(weights / length, count, among)
        positions = listed.positions(found.planes)
        kept = np.flatnonzero((positions >= 0) & wanted[positions])
        if per_image == 1:
            kept = kept[np.sort(np.unique(positions[kept], return_index=True)[1])]
        boxes, scores = found.boxes[kept].tolist(), (found.cosines[kept] * length).tolist()
        for match in map(Match, positions[kept].tolist(), map(tuple, boxes), scores):
            own = chosen[int(listed.file_numbers[match.position])]
            if len(own) < per_image and not any(_overlap(match, other) for other in own):
                own.append(match)
        if sum(map(len, chosen.values())) >= top or len(found.planes) < count:
            break
        # One large image can fill every place, so the next round leaves out those that are done.
        done = [file for file, own in chosen.items() if len(own) == per_image]
        among = wanted = wanted & ~np.isin(listed.file_numbers, done)
        count *= 4
    matches = [match for file in sorted(chosen) for match in chosen[file]]
    return sorted(matches, key=lambda match: -match.score)[:top]


def _overlap(one: Match, other: Match) -> bool:
    first, second = (Window(y, x, y + rows, x + cols) for x, y, cols, rows in (one.box, other.box))
    shared = first.intersection(second) if one.position == other.position else None
    least = min(prod(first.shape), prod(second.shape))
    return shared is not None and prod(shared.shape) > _MOST_OVERLAP * least
