"""A diabolo's training rows, and its loss on a batch of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgfeat.extractors.base import Classes
from imgfeat.extractors.network import Array, Device, Network
from imgfeat.layers import Table


class Batch(NamedTuple):
    """Labelled rows come first."""

    inputs: Array  # (row, feature + 1)
    goals: Array  # (row, output)
    classes: Array  # of the labelled rows
    shares: Array | None = None  # of the loss, by row; None where all are equal


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to learn from or to validate on."""

    device: Device
    inputs: Array  # (row, feature + 1)
    classes: Classes
    goals: Array | None  # (target, output); None where every row is its own goal
    goal_of: Classes
    balanced: bool
    unlabelled_share: float | None  # None for their share of the rows

    def batch(self, picked: Array, classes: Array, goal_of: Array) -> Batch:
        """``classes`` and ``goal_of`` cover the labelled rows, with which ``picked`` starts."""
        inputs = self.inputs[picked]
        labelled = 0 if self.goals is None else len(classes)
        if self.goals is None or labelled < len(picked):
            goals = inputs[:, :-1] * 1  # a copy, since the inputs may get noise
            if self.goals is not None:
                goals[:labelled] = self.goals[goal_of]
        else:
            goals = self.goals[goal_of]
        return Batch(inputs, goals, classes)

    def whole(self, picked: Classes) -> Batch:
        """The picked rows as one batch, weighted as minibatches would draw them."""
        labelled, unlabelled = self.parts(picked)
        share = self.share_unlabelled(len(labelled), len(unlabelled))
        shares = np.append(
            self.chances(labelled) * (1 - share),
            np.ones(len(unlabelled)) * share / max(len(unlabelled), 1),
        )
        arrays = np.append(labelled, unlabelled), self.classes[labelled], self.goal_of[labelled]
        batch = self.batch(*map(self.device.put, arrays))
        equal = np.allclose(shares, shares[0], atol=0)
        return batch if equal else batch._replace(shares=self.device.put(shares))

    def parts(self, picked: Classes) -> tuple[Classes, Classes]:
        """The labelled and the unlabelled among ``picked``."""
        known = self.classes[picked] >= 0
        return picked[known], picked[~known]

    def share_unlabelled(self, labelled: int, unlabelled: int) -> float:
        if self.unlabelled_share is None or not (labelled and unlabelled):
            return unlabelled / (labelled + unlabelled)
        return self.unlabelled_share

    def chances(self, labelled: Classes) -> Table:
        """Each labelled row's share of the labelled loss."""
        classes = self.classes[labelled]
        weights = 1 / np.bincount(classes)[classes] if self.balanced else np.ones(len(classes))
        chances: Table = weights / weights.sum()
        return chances


@dataclass(frozen=True, eq=False)
class Loss:
    """Mean square error at the decoder's output, plus cross-entropy at the head."""

    network: Network
    outputs: int  # that the mean is taken over
    cross_entropy: float

    def __call__(self, batch: Batch, *, value: bool = True, gradient: bool = True) -> float:
        """Leaves the gradient in the network. Without ``value`` an accelerator never waits."""
        network = self.network
        codes = network.encoder.forward(batch.inputs.T)
        loss, slopes = 0.0, None
        if network.decoder.weights:
            loss, errors = self._square_error(codes, batch, value)
            if gradient:
                slopes = network.decoder.backward(errors)
        if network.head.weights and len(batch.classes):
            term, errors = self._surprise(codes[:, : len(batch.classes)], batch, value)
            loss += term
            if gradient and slopes is not None:
                slopes[:, : len(batch.classes)] += network.head.backward(errors)
            elif gradient:
                slopes = network.head.backward(errors)
        if gradient:
            network.encoder.backward(slopes, to_inputs=False)
        return loss

    def _square_error(self, codes: Array, batch: Batch, value: bool) -> tuple[float, Array]:
        errors = self.network.decoder.forward(codes).T
        errors -= batch.goals
        if batch.shares is None:
            flat = errors.reshape(-1)
            loss = float(flat @ flat) / len(errors) if value else 0.0
            errors *= 2 / (self.outputs * len(errors))
        else:
            loss = float(self.network.device.xp.einsum("ro,ro->r", errors, errors) @ batch.shares)
            errors *= batch.shares[:, None] * (2 / self.outputs)
        return loss / self.outputs, errors.T

    def _surprise(self, codes: Array, batch: Batch, value: bool) -> tuple[float, Array]:
        device, count = self.network.device, len(batch.classes)
        xp = device.xp
        shares = (
            1 / count if batch.shares is None else batch.shares[:count] / batch.shares[:count].sum()
        )
        truth = batch.classes, xp.arange(count, device=device.name)
        scores = self.network.head.forward(codes)[:-1]
        scores -= xp.amax(scores, axis=0)
        errors = xp.exp(xp.clip(scores, -40, None))  # smaller ones would be slow subnormals
        totals = errors.sum(axis=0)
        loss = float(((xp.log(totals) - scores[truth]) * shares).sum()) if value else 0.0
        errors /= totals
        errors[truth] -= 1
        errors *= shares * self.cross_entropy
        return loss * self.cross_entropy, errors
