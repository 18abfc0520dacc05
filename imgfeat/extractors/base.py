"""What the extractors share, in NumPy alone: labels, scaling, random draws and option checks."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.layers import Affine, Layer, Layers, Table, apply_layers

UNLABELLED = -1
Classes = NDArray[np.intp]  # per row, 0..k-1 or UNLABELLED

_BLOCK_ROWS = 4096


def map_rows(layers: Sequence[Layer], rows: Table) -> Table:
    """``apply_layers`` by blocks, so that a long table is never copied to double precision."""
    starts = range(0, len(rows), _BLOCK_ROWS)
    return np.concatenate([apply_layers(layers, rows[at : at + _BLOCK_ROWS]) for at in starts])


def encode_labels(labels: ArrayLike) -> tuple[NDArray[Any], Classes]:
    """The sorted class names and each row's number among them; -1 stays -1."""
    labels = np.asarray(labels)
    known = labels != (str(UNLABELLED) if labels.dtype.kind == "U" else UNLABELLED)
    classes = np.full(len(labels), UNLABELLED, np.intp)
    names, classes[known] = np.unique(labels[known], return_inverse=True)
    return names, classes


def centre_and_scale(rows: Table, *, by_column: bool = True) -> tuple[Table, Table]:
    """Column means, and divisors that give unit variance to each column or to their average."""
    centre = rows.mean(axis=0, dtype=np.float64)
    variance = np.zeros_like(centre)
    for at in range(0, len(rows), _BLOCK_ROWS):
        offsets = rows[at : at + _BLOCK_ROWS] - centre
        variance += np.einsum("rf,rf->f", offsets, offsets) / len(rows)
    variance[variance <= np.square(np.finfo(rows.dtype).eps * 4 * centre)] = 0  # only rounding
    if not by_column:
        variance[:] = variance.mean()
    return centre, np.sqrt(np.where(variance > 0, variance, 1))


def on_raw_columns(layers: Sequence[Affine], centre: Table, scale: Table) -> Layers:
    """Layers made for ``(x - centre) / scale``, rewritten to take ``x``."""
    first, *rest = layers
    weights = first.weights / scale
    return (Affine(weights, first.bias - weights @ centre, first.activation), *rest)


def generator(random_state: Any) -> np.random.Generator:
    """A private generator; ``None`` draws fresh entropy and leaves NumPy's global state alone."""
    if random_state is None:
        return np.random.default_rng()
    if not isinstance(random_state, np.random.RandomState):
        random_state = np.random.RandomState(random_state)
    return np.random.default_rng(random_state.randint(2**31))


def subsample(numbers: Classes, most: int, rng: np.random.Generator) -> Classes:
    """At most ``most`` of ``numbers``, without repeats."""
    return numbers if len(numbers) <= most else rng.choice(numbers, most, replace=False)


def require_choice(option: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value of an option that is not among its choices."""
    if value not in choices:
        raise ImgfeatError(f"There is no {option} {value!r}. Choose from {', '.join(choices)}.")


def require_at_least(least: float, **options: Any) -> None:
    """Refuse any of the named options that is no number, or is below ``least``."""
    for option, value in options.items():
        if not (isinstance(value, Real) and float(value) >= least):
            raise ImgfeatError(f"{option} is {value!r}. Give a number of at least {least}.")


def require_share(**options: float) -> None:
    """Refuse any of the named options that is not from 0 to below 1."""
    for option, share in options.items():
        if not 0 <= share < 1:
            raise ImgfeatError(f"{option} is {share}. Give a number from 0 to below 1.")


def require_columns(dimensions: int, columns: int) -> None:
    """Refuse to make more linear features than there are columns."""
    require_at_least(1, dimensions=dimensions)
    if dimensions > columns:
        raise ImgfeatError(
            f"A linear mapping cannot make {dimensions} features from {columns} feature(s). "
            "Ask for fewer dimensions."
        )
