"""The default optimiser: AdamW on noisy, class-balanced minibatches with a one-cycle rate."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from imgfeat.extractors.base import Classes
from imgfeat.extractors.neural.classic_optimisers import EarlyStopping
from imgfeat.extractors.neural.loss import Batch, Loss, TrainingRows
from imgfeat.layers import Table

_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
_RISING_SHARE = 0.2
_STEPS_DRAWN_AT_ONCE = 64
_NOISE_POOL = 2**17  # values beyond one batch; a slice may start at any of them


def minibatches(
    examples: TrainingRows,
    picked: Classes,
    *,
    size: int,
    noise: Table,
    blend: float,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Endless batches drawn with replacement. Only the inputs are disturbed, never the goals."""
    put = examples.device.put
    labelled, unlabelled = examples.parts(picked)
    size = min(size, max(len(picked) * 2, 2))
    own = round(size * examples.share_unlabelled(len(labelled), len(unlabelled)))
    own = min(own, size - 1) if len(labelled) else size
    draw_labelled = _class_draws(labelled, examples, size - own, rng)
    values = size * examples.inputs.shape[1]
    pool = put(rng.standard_normal(values + _NOISE_POOL, np.float32))
    deviations = put(np.append(np.broadcast_to(noise, examples.inputs.shape[1] - 1), 0.0))
    while True:
        known = next(draw_labelled)
        rows = put(np.hstack([known, rng.choice(unlabelled, (_STEPS_DRAWN_AT_ONCE, own))]))
        classes, goal_of = put(examples.classes[known]), put(examples.goal_of[known])
        blends = put(rng.uniform(0, blend, (*rows.shape, 1)))
        for step, at in enumerate(rng.integers(_NOISE_POOL, size=len(known)).tolist()):
            batch = examples.batch(rows[step], classes[step], goal_of[step])
            if blend:
                batch.inputs.lerp_(batch.inputs.roll(at % size, 0), blends[step])
            batch.inputs.addcmul_(pool[at : at + values].view(size, -1), deviations)
            yield batch


def adamw(
    loss: Loss,
    batches: Iterator[Batch],
    *,
    steps: int,
    rate: float,
    decay: float,
    watch: EarlyStopping,
) -> None:
    """Loshchilov and Hutter's AdamW, in place on the network's one weight vector."""
    device, weights, gradient = loss.network.device, loss.network.weights, loss.network.gradient
    mean, square, root = (device.zeros(len(weights)) for _ in range(3))
    for step, batch in enumerate(islice(batches, steps), 1):
        loss(batch, value=False)
        gradient += 1e-15  # a dead unit's moments would otherwise decay into slow subnormals
        torch.add(gradient, mean, alpha=_MOMENTUM, out=mean)
        square.mul_(_SQUARE_MOMENTUM).addcmul_(gradient, gradient)
        # Both are plain decaying sums; these factors turn them into unbiased averages.
        to_mean = (1 - _MOMENTUM) / (1 - _MOMENTUM**step)
        to_root = math.sqrt((1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**step))
        now = rate * one_cycle((step - 0.5) / steps)
        torch.sqrt(square, out=root).add_(_EPSILON / to_root)
        weights.mul_(1 - now * decay).addcdiv_(mean, root, value=-now * to_mean / to_root)
        if watch():
            break


def one_cycle(progress: float) -> float:
    """The share of the peak rate: a straight rise, then half a cosine down to zero."""
    if progress < _RISING_SHARE:
        return progress / _RISING_SHARE
    return 0.5 + 0.5 * math.cos(math.pi * (progress - _RISING_SHARE) / (1 - _RISING_SHARE))


def _class_draws(
    labelled: Classes, examples: TrainingRows, count: int, rng: np.random.Generator
) -> Iterator[Classes]:
    """(step, count) labelled rows at a time; when balanced, the classes take turns."""
    shape = _STEPS_DRAWN_AT_ONCE, count
    groups = examples.classes[labelled] * examples.balanced
    ordered = labelled[np.argsort(groups, kind="stable")]
    sizes = np.unique(groups, return_counts=True)[1]
    starts = np.cumsum(sizes) - sizes
    while True:
        turns = np.resize(rng.permutation(len(sizes)), shape)
        yield ordered[starts[turns] + (rng.random(shape) * sizes[turns]).astype(np.intp)]
