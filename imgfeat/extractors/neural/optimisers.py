"""The optimisers, and stopping on validation loss.

The default is AdamW on noisy, class-balanced minibatches with a one-cycle rate. The papers'
optimisers see all rows in every step.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from imgfeat.extractors.base import Classes
from imgfeat.extractors.neural.backprop import DiaboloNetwork
from imgfeat.extractors.neural.loss import Batch, Loss, TrainingRows
from imgfeat.layers import Table

Objective = Callable[[], float]  # the loss at the network's weights; fills its gradient

_SCIPY_METHODS = {"conjugate": "CG", "lbfgs": "L-BFGS-B"}
_RATE_UP, _RATE_DOWN, _MOST_RISE = 1.05, 0.7, 1.04  # MATLAB's, which the thesis used
_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
_RISING_SHARE = 0.2
_STEPS_DRAWN_AT_ONCE = 64
_NOISE_POOL = 2**17  # values beyond one batch; a slice may start at any of them


class EarlyStopping:
    """Counts steps, remembers the weights of least validation loss, and says when to stop."""

    def __init__(
        self,
        network: DiaboloNetwork,
        validation: Objective | None = None,
        *,
        every: int = 1,
        patience: int | None = None,
        first: int = 0,
    ) -> None:
        self._network, self._validation = network, validation
        self._every, self._patience = every, patience or math.inf
        self._best_weights = network.weights * 1
        self.steps = self.best_step = 0
        self._first = first  # weights before this step are never kept
        self.least = (math.inf if first else validation()) if validation else math.nan

    def __call__(self) -> bool:
        """Note one step; true when training should end."""
        self.steps += 1
        if self._validation is None or self.steps % self._every or self.steps < self._first:
            return False
        self._keep_if_best(self._validation())
        return self.steps - self.best_step >= self._patience

    def restore(self) -> None:
        """Go back to the best weights seen, the last ones included."""
        if self._validation is not None:
            self._keep_if_best(self._validation())
            self._network.weights[:] = self._best_weights

    def _keep_if_best(self, loss: float) -> None:
        if loss < self.least:
            self.least, self.best_step = loss, self.steps
            self._best_weights[:] = self._network.weights


def descend(
    network: DiaboloNetwork,
    objective: Objective,
    rate: float,
    momentum: float,
    adaptive: bool,
    *,
    steps: int,
    watch: EarlyStopping,
) -> None:
    """Gradient descent with momentum: change = momentum * change - (1 - momentum) * rate * slope.

    An ``adaptive`` rate grows after a fall of the loss. A rise of over 4% is undone, shrinks the
    rate and clears the momentum (thesis 3.2.1).
    """
    weights = network.weights
    loss, slope = objective(), network.gradient * 1
    change = -rate * slope
    for _ in range(steps):
        change = momentum * change - (1 - momentum) * rate * slope
        before = weights * 1
        weights += change
        trial = objective()
        if adaptive and not trial <= loss * _MOST_RISE:
            weights[:] = before
            rate *= _RATE_DOWN
            change = -rate * slope
        else:
            rate *= _RATE_UP if adaptive and trial < loss else 1
            loss, slope = trial, network.gradient * 1
        if watch():
            break


def line_search(
    network: DiaboloNetwork, objective: Objective, method: str, *, steps: int, watch: EarlyStopping
) -> None:
    """SciPy's conjugate gradients or L-BFGS, until ``steps`` or until no step lowers the loss."""
    from scipy.optimize import minimize

    device = network.device

    def evaluate(weights: Table) -> tuple[float, Table]:
        network.weights[:] = device.put(weights)
        return objective(), device.get(network.gradient)

    def after_step(intermediate_result: Any) -> None:  # SciPy goes by this parameter's name
        network.weights[:] = device.put(intermediate_result.x)
        if watch():
            raise StopIteration

    if steps:
        result = minimize(
            evaluate,
            device.get(network.weights),
            jac=True,
            method=_SCIPY_METHODS[method],
            callback=after_step,
            tol=1e-9,
            options={"maxiter": steps},
        )
        network.weights[:] = device.put(result.x)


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


class AdamW:
    """Loshchilov and Hutter's AdamW, for one vector of weights."""

    def __init__(self, like: torch.Tensor) -> None:
        self._mean, self._square, self._root = (torch.zeros_like(like) for _ in range(3))
        self._steps = 0

    def step(
        self, weights: torch.Tensor, gradient: torch.Tensor, rate: float, decay: float
    ) -> None:
        self._steps += 1
        gradient += 1e-15  # a dead unit's moments would otherwise decay into slow subnormals
        torch.add(gradient, self._mean, alpha=_MOMENTUM, out=self._mean)
        self._square.mul_(_SQUARE_MOMENTUM).addcmul_(gradient, gradient)
        # Both are plain decaying sums; these factors turn them into unbiased averages.
        to_mean = (1 - _MOMENTUM) / (1 - _MOMENTUM**self._steps)
        to_root = math.sqrt((1 - _SQUARE_MOMENTUM) / (1 - _SQUARE_MOMENTUM**self._steps))
        torch.sqrt(self._square, out=self._root).add_(_EPSILON / to_root)
        weights.mul_(1 - rate * decay).addcdiv_(
            self._mean, self._root, value=-rate * to_mean / to_root
        )


class Muon:
    """Jordan's Muon: Nesterov momentum, with each matrix of it made nearly orthogonal.

    The vector holds runs of matrices, of the ``shapes`` (matrix, output, input).
    """

    def __init__(self, like: torch.Tensor, shapes: list[tuple[int, int, int]]) -> None:
        self._mean, self._shapes = torch.zeros_like(like), shapes

    def step(self, weights: torch.Tensor, gradient: torch.Tensor, rate: float) -> None:
        self._mean.lerp_(gradient + 1e-15, 1 - _MOMENTUM)
        sizes = [math.prod(shape) for shape in self._shapes]
        runs = gradient.lerp(self._mean, _MOMENTUM).split(sizes)
        for shape, run, target in zip(self._shapes, runs, weights.split(sizes), strict=True):
            x = run.view(shape) / (run.view(shape).norm(dim=(1, 2), keepdim=True) + 1e-7)
            for _ in range(4):  # Newton-Schulz, with the coefficients that converge soonest
                gram = x @ x.mT
                x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            target.sub_(x.ravel(), alpha=rate)


def adamw(
    loss: Loss,
    batches: Iterator[Batch],
    *,
    steps: int,
    rate: float,
    decay: float,
    watch: EarlyStopping,
) -> None:
    """Train in place on the network's one weight vector."""
    weights, optimiser = loss.network.weights, AdamW(loss.network.weights)
    for step, batch in enumerate(islice(batches, steps)):
        loss(batch, value=False)
        optimiser.step(
            weights, loss.network.gradient, rate * one_cycle((step + 0.5) / steps), decay
        )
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
