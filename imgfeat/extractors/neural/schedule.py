"""Training a diabolo in rounds with fresh samples (thesis 3.2.2 and 5.3.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from imgfeat.extractors import base
from imgfeat.extractors.base import Classes, subsample
from imgfeat.extractors.neural.loss import Loss, TrainingRows
from imgfeat.extractors.neural.optimisers import (
    EarlyStopping,
    adamw,
    descend,
    line_search,
    minibatches,
)

Optimiser = Literal["adamw", "adaptive", "momentum", "conjugate", "lbfgs"]

_MOST_IDLE_ROUNDS = 3
_MINIBATCH_CHECKS = 10  # looks at the validation set per run


@dataclass(eq=False, repr=False, kw_only=True)
class Schedule:
    """The parameters of ``Diabolo`` that steer the optimiser, which are described there."""

    optimiser: Optimiser = "adamw"
    steps: int = 2000
    rate: float = 0.01
    momentum: float = 0.9
    batch_size: int = 256
    weight_decay: float = 0.01
    input_noise: float | Sequence[float] = 0.3
    input_blend: float = 0.0
    patience: int | None = None
    rounds: int = 1
    round_rows: tuple[int, int] | None = None
    validation_share: float = 0.0

    def _check_schedule(self) -> None:
        base.require_choice("optimiser", self.optimiser, get_args(Optimiser))
        base.require_at_least(1, batch_size=self.batch_size, rounds=self.rounds)
        for name in "steps", "rate", "input_blend", "weight_decay":
            base.require_at_least(0, **{name: getattr(self, name)})
        base.require_at_least(0, input_noise=float(np.min(self.input_noise)))
        base.require_share(validation_share=self.validation_share or 0, momentum=self.momentum)

    def _run_rounds(
        self,
        loss: Loss,
        learn: TrainingRows,
        validation: TrainingRows | None,
        rng: np.random.Generator,
    ) -> tuple[int, float]:
        """Train the loss's network. Gives the steps taken and the last round's validation loss."""
        steps = idle = 0
        for _ in range(self.rounds):
            learning, checking = self._round_samples(learn, validation, rng)
            check = None
            if len(checking):
                check = partial(loss, (validation or learn).whole(checking), gradient=False)
            # While the one-cycle rate is high, a low loss on a few rows is mostly luck.
            first = self.steps * 2 // 3 if self.optimiser == "adamw" and not self.patience else 0
            every = self._check_every()
            watch = EarlyStopping(
                loss.network, check, every=every, patience=self.patience, first=first
            )
            self._optimise(loss, learn, learning, self.steps - steps, watch, rng)
            watch.restore()
            steps += watch.steps
            idle = 0 if watch.best_step else idle + 1
            if steps >= self.steps or idle == _MOST_IDLE_ROUNDS:
                break
        return steps, watch.least

    def _check_every(self) -> int:
        if self.optimiser != "adamw":
            return 1
        return max(1, min(self.steps // _MINIBATCH_CHECKS, (self.patience or self.steps) // 2))

    def _round_samples(
        self, learn: TrainingRows, validation: TrainingRows | None, rng: np.random.Generator
    ) -> tuple[Classes, Classes]:
        """Row numbers to learn from and to validate on, in ``validation`` if there is one."""
        learning = _by_class(learn.classes)
        checking = _by_class(validation.classes) if validation else []
        if validation is None and self.validation_share:
            for number, rows in enumerate(map(rng.permutation, learning)):
                count = min(math.ceil(len(rows) * self.validation_share), len(rows) - 1)
                learning[number] = rows[count:]
                checking.append(rows[:count])
        if self.round_rows:
            learning = [subsample(rows, self.round_rows[0], rng) for rows in learning]
            checking = [subsample(rows, self.round_rows[1], rng) for rows in checking]
        return np.concatenate(learning), np.concatenate([np.empty(0, np.intp), *checking])

    def _optimise(
        self,
        loss: Loss,
        learn: TrainingRows,
        picked: Classes,
        steps: int,
        watch: EarlyStopping,
        rng: np.random.Generator,
    ) -> None:
        if self.optimiser == "adamw":
            noise, blend = np.asarray(self.input_noise), self.input_blend
            batches = minibatches(
                learn, picked, size=self.batch_size, noise=noise, blend=blend, rng=rng
            )
            adamw(loss, batches, steps=steps, rate=self.rate, decay=self.weight_decay, watch=watch)
            return
        objective = partial(loss, learn.whole(picked))
        if self.optimiser in ("conjugate", "lbfgs"):
            line_search(loss.network, objective, self.optimiser, steps=steps, watch=watch)
            return
        rule = self.rate, self.momentum, self.optimiser == "adaptive"
        descend(loss.network, objective, *rule, steps=steps, watch=watch)


def _by_class(classes: Classes) -> list[Classes]:
    return [np.flatnonzero(classes == number) for number in np.unique(classes)]
