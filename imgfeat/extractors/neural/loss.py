"""A diabolo's training rows, and its loss on a batch of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from imgfeat.extractors.base import Classes
from imgfeat.extractors.neural.backprop import DiaboloNetwork
from imgfeat.extractors.neural.devices import Device
from imgfeat.layers import Table


class Batch(NamedTuple):
    """Labelled rows come first."""

    inputs: Tensor  # (row, feature + 1)
    goals: Tensor  # (row, output)
    classes: Tensor  # of the labelled rows
    shares: Tensor | None = None  # of the loss, by row; None where all are equal


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Rows to learn from or to validate on."""

    device: Device
    inputs: Tensor  # (row, feature + 1)
    classes: Classes
    goals: Tensor | None  # (target, output); None where every row is its own goal
    goal_of: Classes
    balanced: bool
    unlabelled_share: float | None  # None for their share of the rows

    def batch(self, picked: Tensor, classes: Tensor, goal_of: Tensor) -> Batch:
        """``classes`` and ``goal_of`` cover the labelled rows, with which ``picked`` starts."""
        inputs = self.inputs.index_select(0, picked)
        labelled = 0 if self.goals is None else len(classes)
        goals = inputs[labelled:, :-1].clone()  # since the inputs may get noise
        if self.goals is not None:
            targets = self.goals.index_select(0, goal_of)
            goals = torch.cat([targets, goals]) if len(goals) else targets
        return Batch(inputs, goals, classes)

    def whole(self, picked: Classes) -> Batch:
        """The picked rows as one batch, weighted as minibatches would draw them."""
        labelled, unlabelled = self.parts(picked)
        share = self.share_unlabelled(len(labelled), len(unlabelled))
        shares = np.append(
            self.loss_shares(labelled) * (1 - share),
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

    def loss_shares(self, labelled: Classes) -> Table:
        """Each labelled row's share of the labelled loss."""
        classes = self.classes[labelled]
        weights = 1 / np.bincount(classes)[classes] if self.balanced else np.ones(len(classes))
        shares: Table = weights / weights.sum()
        return shares


@dataclass(frozen=True, eq=False)
class Loss:
    """Mean square error at the decoder's output, plus cross-entropy at the head."""

    network: DiaboloNetwork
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
            term, errors = self._cross_entropy(codes[:, : len(batch.classes)], batch, value)
            loss += term
            if gradient and slopes is not None:
                slopes[:, : len(batch.classes)].add_(network.head.backward(errors))
            elif gradient:
                slopes = network.head.backward(errors)
        if slopes is not None:
            network.encoder.backward(slopes, to_inputs=False)
        return loss

    def _square_error(self, codes: Tensor, batch: Batch, value: bool) -> tuple[float, Tensor]:
        errors = self.network.decoder.forward(codes).T
        errors -= batch.goals
        if batch.shares is None:
            flat = errors.reshape(-1)
            loss = float(flat @ flat) / len(errors) if value else 0.0
            errors *= 2 / (self.outputs * len(errors))
        else:
            loss = float(errors.square().sum(dim=1) @ batch.shares)
            errors *= batch.shares[:, None] * (2 / self.outputs)
        return loss / self.outputs, errors.T

    def _cross_entropy(self, codes: Tensor, batch: Batch, value: bool) -> tuple[float, Tensor]:
        count = len(batch.classes)
        shares: Tensor | float = 1 / count
        if batch.shares is not None:
            shares = batch.shares[:count] / batch.shares[:count].sum()
        logs, truth = self.network.head.forward(codes)[:-1].log_softmax(0), batch.classes[None]
        loss = -float((logs.gather(0, truth) * shares).sum()) if value else 0.0
        errors = logs.clamp_(min=-40).softmax(0)  # smaller ones would be slow subnormals
        errors.scatter_(0, truth, errors.gather(0, truth) - 1)
        errors *= shares * self.cross_entropy
        return loss * self.cross_entropy, errors
