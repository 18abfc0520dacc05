"""The digit set of thesis 5.2.1: normalised images, split 150/50, as 32 principal components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imgfeat.extractors import PCA
from imgfeat.extractors.base import Classes
from imgfeat.extractors.distortions import with_distorted_copies
from imgfeat.layers import Table
from imgfeat.pipelines.comparing.trials import TableSplit, hold_out, per_class, split_units
from imgfeat.pipelines.experiments.harness import Part
from imgfeat.pipelines.experiments.sources import table_named

_SHAPE = (16, 16)
_COMPONENTS = 32
_TEST_SHARE = 50 / 200


def normalise_digits(images: Table) -> Table:
    """Each image with its darkest and lightest tenth clipped, then standardised."""
    clipped = np.clip(images, *np.percentile(images, [10, 90], axis=1, keepdims=True))
    deviations = clipped.std(axis=1, keepdims=True)
    scaled: Table = clipped - clipped.mean(axis=1, keepdims=True)
    return scaled / np.where(deviations > 0, deviations, 1)


@dataclass(frozen=True, eq=False)
class Digits:
    """One split of the raw images, and the components of its learn rows."""

    images: TableSplit
    components: PCA
    seed: int

    @classmethod
    def of(cls, images: Table, labels: Classes, share: float, seed: int) -> Self:
        is_test = hold_out(labels, split_units(images), share, np.random.default_rng(seed))
        components = PCA(_COMPONENTS).fit(normalise_digits(images[~is_test]))
        return cls(TableSplit.of(images, labels, ~is_test, is_test), components, seed)

    def fewer(self, most_per_class: int) -> Self:
        """With only some of the learn rows; the components stay."""
        images = self.images
        kept = per_class(images.learn_labels, most_per_class, np.random.default_rng(self.seed))
        fewer = replace(images, learn=images.learn[kept], learn_labels=images.learn_labels[kept])
        return replace(self, images=fewer)

    def split(self, copies: int = 0, **distortion: float) -> TableSplit:
        """As components; distorted ``copies`` of the learn images go to the extractor alone."""
        images = self.images
        learn, test = map(self._features, (images.learn, images.test))
        split = replace(images, learn=learn, test=test)
        if not copies:
            return split
        rows, labels = with_distorted_copies(
            images.learn, images.learn_labels, _SHAPE, copies=copies, seed=self.seed, **distortion
        )
        count = len(images.learn)
        return replace(split, extra=(self._features(rows[count:]), labels[count:]))

    def _features(self, images: Table) -> Table:
        features: Table = self.components.transform(normalise_digits(images))
        return features


def digit_sets(part: Part, usual: int, full: int) -> dict[int, Digits]:
    """A split for each repeat, by its seed."""
    table = table_named("nistdigs", part.data)
    table = table[table.labels >= 0]
    seeds = part.seeds(usual, full)
    return {seed: Digits.of(table.rows, table.labels, _TEST_SHARE, seed) for seed in seeds}


def splits_of(
    sets: dict[int, Digits], most_per_class: int | None = None, copies: int = 0
) -> dict[int, TableSplit]:
    """Each seed's split, perhaps with fewer learn digits, or with distorted copies of them."""
    return {
        seed: (digits.fewer(most_per_class) if most_per_class else digits).split(copies)
        for seed, digits in sets.items()
    }
