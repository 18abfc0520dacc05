"""Finding crops, re-compressed or resized copies and near-identical frames among many pictures.

Each picture gives some landmarks: peaks of its fine detail, described by the detail around them.
Landmarks that look alike vote for a way to lay one picture on another, and the pixels then decide.
Only likely pairs are compared, so the time grows with the number of pictures and not its square.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.images import resampled
from imgfeat.images.raster import Raster
from imgfeat.regions.duplicates import PixelMap, Turn
from imgfeat.windows import Window

_Detail = NDArray[np.float32]

_SIGMAS_PX = 1.5, 4.0  # the finer one takes out noise and JPEG blocks, the coarser one lighting
_PEAK_SIDE, _OVERVIEW_SIDE = 9, 128
_OFFSETS_PX = np.array([-9, -3, 3, 9])
_QUERIES, _NEIGHBOURS, _LEAST_VOTES, _MOST_PROPOSALS = 96, 8, 3, 3
_SLACK_PX, _AWAY_PX = 3, 7
_LEAST_OVERLAP = 0.2  # of the smaller picture
_COMPARED_SIDES_PX = 28, 768
_LEAST_CORRELATION = 0.7


class Landmarks(NamedTuple):
    """The best spread ones first. A crop has those that its original has there."""

    places: NDArray[np.int32]  # (landmark, 2): row and column
    turns: NDArray[np.int8]  # (landmark, 2, 2): lays its surroundings the standard way
    looks: NDArray[np.float32]  # (landmark, 16): the detail around it, laid so, of unit length


class Alignment(NamedTuple):
    """A way to lay one picture on another."""

    source: int
    target: int
    to_target: PixelMap


def find_landmarks(raster: Raster, windows: Iterable[Window], most: int) -> Landmarks:
    """The strongest peak in each of about ``most`` squares that cover these windows."""
    windows, reach = list(windows), _OFFSETS_PX[-1]
    area = sum(window.shape[0] * window.shape[1] for window in windows)
    side = max(_PEAK_SIDE, int((area / most) ** 0.5))
    found = []
    for window in windows:
        detail = _detail(raster, window)
        size = np.abs(detail)
        is_peak = size == cv2.dilate(size, np.ones((_PEAK_SIDE,) * 2, np.uint8))
        is_peak &= size > 1e-3 * size.max()  # on flat ground every pixel would be one
        peaks = np.argwhere(is_peak[reach:-reach, reach:-reach]) + reach
        peaks = peaks[np.argsort(-size[tuple(peaks.T)], kind="stable")]
        rows, cols = peaks[_first_in_square(peaks, side)].T[..., None, None]
        around = detail[rows + _OFFSETS_PX[:, None], cols + _OFFSETS_PX]
        found.append((np.c_[rows[:, 0], cols[:, 0]] + window[:2], around, size[rows, cols].ravel()))
    places, around, sizes = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-sizes, kind="stable")
    spread = _first_in_square(places[order], max(side, int((area / _QUERIES) ** 0.5)))
    order = np.concatenate([order[spread], np.delete(order, spread)])
    return Landmarks(places[order].astype(np.int32), *_standard_looks(around[order]))


def overview_landmarks(raster: Raster) -> Landmarks:
    """Those of the whole picture at one small size, which its resized copies share."""
    small = resampled(raster, _OVERVIEW_SIDE / max(*raster.shape, _OVERVIEW_SIDE // 4))
    return find_landmarks(small, [Window.whole(small.shape)], _QUERIES)


def propose_alignments(
    pictures: Mapping[int, Landmarks], sources: Collection[int]
) -> Iterator[Alignment]:
    """For each of the ``sources``, the few others on which several of its landmarks agree."""
    from scipy.spatial import KDTree

    owners = np.repeat(list(pictures), [len(picture.places) for picture in pictures.values()])
    if len(owners) <= _NEIGHBOURS:
        return
    places, turns, looks = map(np.concatenate, zip(*pictures.values(), strict=True))
    tree = KDTree(looks, balanced_tree=False)
    for source, own in ((key, own) for key, own in pictures.items() if key in sources):
        enough = min(_LEAST_VOTES, len(own.places) / 4)
        _, matches = tree.query(own.looks[:_QUERIES], _NEIGHBOURS, eps=3)
        asking, rank = np.nonzero(
            (owners[matches] != source) & _is_repeated(owners[matches], enough)
        )
        matches = matches[asking, rank]
        turn = turns[matches].transpose(0, 2, 1).astype(np.int64) @ own.turns[asking]
        shift = places[matches] - np.einsum("mij,mj->mi", turn, own.places[asking])
        apart = 2 * _SLACK_PX * np.c_[owners[matches], turn.reshape(-1, 4)]
        ballots = np.c_[apart, shift]
        votes = KDTree(ballots).query_ball_point(ballots, _SLACK_PX - 1, np.inf, return_length=True)
        ranked = np.argsort(-votes, kind="stable")
        best = ranked[np.sort(np.unique(owners[matches[ranked]], return_index=True)[1])]
        for at in best[:_MOST_PROPOSALS]:
            if votes[at] >= enough:
                to_target = np.vstack([np.c_[turn[at], shift[at]], [0, 0, 1.0]])
                yield Alignment(source, int(owners[matches[at]]), to_target)


def as_resized(source: Raster, target: Raster, overviews: PixelMap) -> PixelMap | None:
    """Turn an alignment of two overviews into one of the pictures, if one may be resized."""
    turn = Turn.of(overviews)._replace(shape=source.shape, shift=(0, 0))
    scale = max(target.shape) / max(source.shape)
    misfit = np.abs(np.multiply(turn.turned_shape, scale) - target.shape).max()
    fits = scale != 1 and misfit <= 1 + scale
    return np.diag([scale, scale, 1]) @ turn.matrix if fits else None


def is_near_copy(source: Raster, target: Raster, to_target: PixelMap) -> bool:
    """Whether two pictures, laid so, overlap and show the same fine detail.

    Only the middle of the overlap counts: unrelated pictures share rims, scale bars and captions.
    """
    if (scale := Turn.of(to_target).scale) < 1:
        return is_near_copy(resampled(source, scale), target, to_target / [scale, scale, 1])
    if scale > 1:
        return is_near_copy(target, source, np.linalg.inv(to_target))
    corners = np.array(Turn.of(to_target).places(*np.array([(0, 0), source.shape]).T - [0, 1]))
    low, high = corners.min(axis=1).clip(0), np.minimum(corners.max(axis=1) + 1, target.shape)
    sides = np.minimum((high - low) * 2 // 3, _COMPARED_SIDES_PX[1])
    smaller = min(np.prod(source.shape), np.prod(target.shape))
    if sides.min() < _COMPARED_SIDES_PX[0] or np.prod(high - low) < _LEAST_OVERLAP * smaller:
        return False
    start = (low + high - sides) // 2
    back = Turn.of(np.linalg.inv(to_target)).places(*np.array([start, start + sides - 1]).T)
    here = Window(*np.min(back, axis=1).tolist(), *(np.max(back, axis=1) + 1).tolist())
    there = Window(*start.tolist(), *(start + sides).tolist())
    own = np.ascontiguousarray(Turn.of(to_target).pixels(_equalise(_detail(source, here))))
    inner, other = own[_AWAY_PX:-_AWAY_PX, _AWAY_PX:-_AWAY_PX], _equalise(_detail(target, there))
    by_shift = cv2.matchTemplate(other, inner, cv2.TM_CCORR_NORMED)
    near = np.s_[_AWAY_PX - _SLACK_PX : _AWAY_PX + _SLACK_PX + 1]
    best = by_shift[near, near].max()
    away = max(by_shift[[0, -1]].max(), by_shift[:, [0, -1]].max())
    # Any two straight edges are alike, but they stay so when one slides along the other.
    return bool(best >= _LEAST_CORRELATION and best - away >= (1 - away) / 2 > 0)


def _is_repeated(values: NDArray[np.intp], times: float) -> NDArray[np.bool_]:
    return np.bincount(values.ravel())[values] >= times


def _detail(raster: Raster, window: Window) -> _Detail:
    values, valid = raster.read(window)
    if valid is not None:
        values = np.where(valid[..., None], values, values[valid].mean() if valid.any() else 0)
    grey = values.reshape(-1, values.shape[2]) @ np.ones(values.shape[2])
    grey = ((grey - grey.mean()) / (np.ptp(grey) or 1)).astype(np.float32).reshape(window.shape)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _SIGMAS_PX)
    return np.asarray(fine - coarse, np.float32)


def _equalise(detail: _Detail) -> _Detail:
    """Tone down the strongest parts, so that one edge does not make two pictures alike."""
    nearby = np.sqrt(np.abs(cv2.blur(detail * detail, (15, 15))))
    return np.asarray(detail / (nearby + detail.std() + 1e-6), np.float32)


def _first_in_square(places: NDArray[np.intp], side: int) -> NDArray[np.intp]:
    squares = places[:, 0] // side << 32 | places[:, 1] // side
    return np.sort(np.unique(squares, return_index=True)[1])


def _standard_looks(around: _Detail) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Mirror and transpose each square until it rises to the right, and less steeply downwards."""
    down, right = around.sum(axis=2) @ _OFFSETS_PX, around.sum(axis=1) @ _OFFSETS_PX
    turns = np.tile(np.eye(2, dtype=np.int8), (len(around), 1, 1))
    around[down < 0], turns[down < 0, 0, 0] = around[down < 0, ::-1], -1
    around[right < 0], turns[right < 0, 1, 1] = around[right < 0, :, ::-1], -1
    is_steep = np.abs(down) > np.abs(right)
    around[is_steep], turns[is_steep] = around[is_steep].swapaxes(1, 2), turns[is_steep, ::-1]
    looks = around.reshape(len(around), len(_OFFSETS_PX) ** 2)
    return turns, looks / (np.linalg.norm(looks, axis=1, keepdims=True) + np.float32(1e-30))
