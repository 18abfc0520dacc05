"""The papers' optimisers, which see all rows in every step, and stopping on validation loss."""

import math
from collections.abc import Callable
from typing import Any

from imgfeat.extractors.neural.backprop import DiaboloNetwork
from imgfeat.layers import Table

Objective = Callable[[], float]  # the loss at the network's weights; fills its gradient

_SCIPY_METHODS = {"conjugate": "CG", "lbfgs": "L-BFGS-B"}
_RATE_UP, _RATE_DOWN, _MOST_RISE = 1.05, 0.7, 1.04  # MATLAB's, which the thesis used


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
        self._look(self._validation())
        return self.steps - self.best_step >= self._patience

    def restore(self) -> None:
        """Go back to the best weights seen, the last ones included."""
        if self._validation is not None:
            self._look(self._validation())
            self._network.weights[:] = self._best_weights

    def _look(self, loss: float) -> None:
        if loss < self.least:
            self.least, self.best_step = loss, self.steps
            self._best_weights[:] = self._network.weights


def descend(
    network: DiaboloNetwork,
    objective: Objective,
    *,
    steps: int,
    rate: float,
    momentum: float,
    adaptive: bool,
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

    def stepped(intermediate_result: Any) -> None:  # SciPy goes by this parameter's name
        network.weights[:] = device.put(intermediate_result.x)
        if watch():
            raise StopIteration

    if steps:
        result = minimize(
            evaluate,
            device.get(network.weights),
            jac=True,
            method=_SCIPY_METHODS[method],
            callback=stepped,
            tol=1e-9,
            options={"maxiter": steps},
        )
        network.weights[:] = device.put(result.x)
