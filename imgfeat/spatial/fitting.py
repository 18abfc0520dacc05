"""Fitting the spatial stage's network, in parts that can run as separate tasks.

Its scores are those for equal class shares: the loss adds each class's log-frequency to them
(the logit adjustment of Menon et al., 2021).
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from imgfeat.extractors.neural.devices import Device, keep_to_one_thread, one_thread
from imgfeat.extractors.neural.optimisers import AdamW, Muon
from imgfeat.spatial.network import MARGIN, BatchStatistics, HeadPixels, StageLayers, UNet
from imgfeat.spatial.patches import SIDE, UNKNOWN_INTERIOR, Patches, PatchSampler

_PATCHES = 12
_MUON_RATE, _ADAM_RATE, _DECAY = 0.035, 0.008, 0.05
_RISING_SHARE, _FALLING_SHARE, _LATE_SHARE = 0.08, 0.7, 0.4
_FROZEN_SHARE = 0.25  # in the end, a patch must not depend on the others in its batch
_MOST_PIXELS = 6144, 2048  # of labels and of pseudo-labels, in a batch
_WEIGHTS, _BALANCE = (1.0, 0.3), (0.0, 0.5)  # likewise; 1 would weight the classes equally
_LABEL_SMOOTHING = 0.03  # bounds the scores, so that class shares can still move a border
_INTERIOR_WEIGHT = 3.0
_AVERAGED_STEPS, _BATCHES_FOR_STATISTICS = 30, 12


@dataclass
class SpatialFit:
    """The state of training. `start` makes one, and `advance` gives a later one."""

    network: UNet
    classes: int
    has_interior: bool
    steps: int
    seed: int
    device: Device
    weights: Tensor
    average: Tensor  # of the latest weights, which is steadier until the rate has fallen
    optimisers: tuple[Muon, AdamW]
    frequencies: NDArray[np.float64]  # (labels or pseudo-labels, class), of late
    step: int = 0
    frozen: BatchStatistics | None = None

    @classmethod
    def start(
        cls, planes: int, classes: int, has_interior: bool, steps: int, seed: int, device: str
    ) -> Self:
        network, on = UNet(planes, classes + has_interior), Device(device)
        weights = on.put(network.initial_weights(np.random.default_rng(seed)))
        hidden = sum(map(math.prod, network.matrices))
        optimisers = Muon(weights[:hidden], network.matrices), AdamW(weights[hidden:])
        counts = np.full((2, classes), 10.0)
        return cls(
            network,
            classes,
            has_interior,
            steps,
            seed,
            on,
            weights,
            weights.clone(),
            optimisers,
            counts,
        )

    def advance(self, sampler: PatchSampler, until: float, threads: int) -> Self:
        """Train until a share of the steps is done.

        Each gradient is applied one step late, so that a second thread can work it out while the
        next batch goes forward. One thread does the same sums, and gives the same bits.
        """
        self = deepcopy(self)
        copies = self.weights.clone(), self.weights.clone()  # one for each batch in flight
        leaves = [
            [each.detach().requires_grad_() for each in self.network.split(c)] for c in copies
        ]
        waiting: Callable[[], Tensor] | None = None
        with one_thread(), ThreadPoolExecutor(1, initializer=keep_to_one_thread) as pool:
            for step in range(self.step, round(until * self.steps)):
                if self.frozen is None and step >= (1 - _FROZEN_SHARE) * self.steps:
                    self.frozen = self._statistics(self.weights, sampler)
                copies[step % 2].copy_(self.weights)
                work = partial(
                    _gradient, self._loss(leaves[step % 2], sampler, step), leaves[step % 2]
                )
                earlier = waiting() if waiting else None
                waiting = pool.submit(work).result if threads > 1 else work
                if earlier is not None:
                    self._update(earlier)
            if waiting:
                self._update(waiting())
        return self

    def export(self, sampler: PatchSampler) -> StageLayers:
        """The layers of a `SpatialStage`."""
        with one_thread():
            statistics = self.frozen or self._statistics(self.average, sampler)
            return self.network.export(self.average, statistics)

    def _statistics(self, weights: Tensor, sampler: PatchSampler) -> BatchStatistics:
        rng, parts = np.random.default_rng(self.seed), self.network.split(weights)
        statistics = self.network.new_statistics(weights)
        for done in range(min(_BATCHES_FOR_STATISTICS, self.steps // 20 + 1)):
            patches = self.device.put(sampler.draw(_PATCHES, rng, is_late=self._is_late).planes)
            self.network.context(parts, patches, statistics, 1 / (done + 1))
        return statistics

    @property
    def _is_late(self) -> bool:
        return self.step > (1 - _LATE_SHARE) * self.steps

    def _update(self, gradient: Tensor) -> None:
        progress, (muon, adam) = (self.step + 0.5) / self.steps, self.optimisers
        rate = min(progress / _RISING_SHARE, 1, (1 - progress) / _FALLING_SHARE)
        hidden = sum(map(math.prod, self.network.matrices))
        muon.step(self.weights[:hidden], gradient[:hidden], rate * _MUON_RATE)
        adam.step(self.weights[hidden:], gradient[hidden:], rate * _ADAM_RATE, _DECAY)
        self.step += 1
        self.average.lerp_(self.weights, 1 / min(1 + self.step / 10, _AVERAGED_STEPS))

    def _loss(self, parts: list[Tensor], sampler: PatchSampler, step: int) -> Tensor:
        rng, put = np.random.default_rng((self.seed, step)), self.device.put
        patches = sampler.draw(_PATCHES, rng, is_late=self._is_late)
        places, offsets, targets = self._targets(patches, rng)
        with torch.enable_grad():
            context = self.network.context(parts, put(patches.planes), self.frozen)
            outputs = self.network.head(parts, context, _head_pixels(patches, places, self.device))
            scores = outputs.T[: self.classes] + put(offsets)
            loss = -(scores.log_softmax(0) * put(targets)).sum()
            if self.has_interior:
                loss = loss + self._interior_loss(outputs[:, -1], patches.interior.ravel()[places])
            return loss

    def _targets(
        self, patches: Patches, rng: np.random.Generator
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Some labelled pixels, with (class, pixel) log-frequencies and weighted targets."""
        maps = patches.labels.ravel(), patches.pseudo_labels.ravel() * (patches.labels.ravel() == 0)
        places, offsets, targets = [], [], []
        for kind, labels in enumerate(maps):
            found = np.flatnonzero(labels != 0)
            if len(found) > _MOST_PIXELS[kind]:
                found = found[rng.integers(len(found), size=_MOST_PIXELS[kind])]
            classes, seen = labels[found] - 1, self.frequencies[kind]
            if len(found):
                seen += (np.bincount(classes, minlength=self.classes) - seen) / 50
            shares = seen / seen.sum() + 1e-4
            priors = shares ** (1 - _BALANCE[kind])
            priors /= priors.sum()
            table = (1 - _LABEL_SMOOTHING) * np.eye(self.classes) + _LABEL_SMOOTHING * priors[
                :, None
            ]
            weights = shares ** -_BALANCE[kind]
            table *= weights * _WEIGHTS[kind] / (weights[classes].sum() + 1)
            places.append(found)
            offsets.append(np.log(priors, dtype=np.float32)[:, None].repeat(len(found), axis=1))
            targets.append(table.astype(np.float32).take(classes, axis=1))
        return np.concatenate(places), np.hstack(offsets), np.hstack(targets)

    def _interior_loss(self, found: Tensor, stored: NDArray[np.uint8]) -> Tensor:
        known = stored != UNKNOWN_INTERIOR
        wanted = self.device.put(stored / np.float32(UNKNOWN_INTERIOR - 1))
        errors = torch.where(wanted > 0, found, found.relu()) - wanted
        weights = self.device.put(known * np.float32(_INTERIOR_WEIGHT / (known.sum() + 1)))
        return (errors.abs() * weights).sum()


def _gradient(loss: Tensor, parts: list[Tensor]) -> Tensor:
    return torch.cat(torch.autograd.grad(loss, parts))


def _head_pixels(patches: Patches, places: NDArray[Any], device: Device) -> HeadPixels:
    patch, row, col = places // SIDE**2, places // SIDE % SIDE, places % SIDE
    half, side, depth = SIDE // 2, *patches.planes.shape[2:]
    rows, cols = (np.minimum([at >> 1, at + 1 >> 1], half - 1) for at in (row, col))
    corners = ((patch * half + rows) * half)[:, None] + cols
    middles = (patch * side + row + MARGIN) * side + col + MARGIN
    around = (np.arange(-1, 2)[:, None] * side + np.arange(-1, 2)).ravel()
    windows = patches.planes.reshape(-1, depth).take(middles[:, None] + around, axis=0)
    return HeadPixels(
        device.put(corners.reshape(4, -1)), device.put(windows.reshape(len(places), 9 * depth))
    )
