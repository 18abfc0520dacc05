"""What a diabolo network should put out for a labelled row (thesis 2.2.3, 5.2.8 and 6.2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from imgfeat.extractors.base import Classes, subsample
from imgfeat.extractors.scatter import Criterion, Scatter
from imgfeat.layers import Table
from imgfeat.regions.centres import k_centres

Strategy = Literal[
    "means", "J1", "J2", "J3", "k-means", "k-centres", "random", "inputs", "classes", "none"
]

_MOST_STRETCH = 100.0  # the optimum runs to infinity as class means coincide
_MOST_CLUSTERED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Targets:
    """Target points and the class that owns each."""

    points: Table  # (target, output)
    owners: Classes
    at_random: bool = False

    def assign(self, rows: Table, classes: Classes, rng: np.random.Generator) -> Classes:
        """For each row a target of its class: the nearest, or any. Unlabelled rows get 0."""
        chosen = np.zeros(len(rows), np.intp)
        for number in np.unique(self.owners):
            members, own = np.flatnonzero(classes == number), np.flatnonzero(self.owners == number)
            if self.at_random or len(own) == 1:
                chosen[members] = rng.choice(own, len(members))
            else:
                points = self.points[own]
                nearness = rows[members] @ points.T - np.square(points).sum(axis=1) / 2
                chosen[members] = own[nearness.argmax(axis=1)]
        return chosen


def class_targets(
    strategy: Strategy,
    rows: Table,
    classes: Classes,
    scatter: Scatter,
    *,
    per_class: int,
    rng: np.random.Generator,
) -> Targets | None:
    """``None`` where the rows are their own targets."""
    numbers = np.arange(len(scatter.means))
    match strategy:
        case "inputs":
            return None
        case "means":
            return Targets(scatter.means, numbers)
        case "J1" | "J2" | "J3":
            return Targets(separating_targets(scatter, strategy), numbers)
        case "classes" | "none":
            return Targets(np.eye(len(numbers)), numbers)
        case "random":
            return Targets(rows[classes >= 0], classes[classes >= 0], at_random=True)
    return cluster_targets(rows, classes, strategy, per_class=per_class, rng=rng)


def separating_targets(scatter: Scatter, criterion: Criterion) -> Table:
    """One target per class that maximises a criterion of scatters (14) and (13).

    Along a discriminant with eigenvalue l, stretching the centred means by c gives the ratio
    c²l / (1 + (c - 1)²l), which peaks at c = 1 + 1/l. J1 sums these ratios and J2 multiplies
    them, so both have the same optimum. J3 is the same ratio of traces, with one c for all.
    """
    offsets = scatter.means - scatter.centre
    if criterion == "J3":
        within, between = np.trace(scatter.within), np.trace(scatter.between)
        beyond = offsets * within / max(between, within / _MOST_STRETCH)
    else:
        values, vectors = scatter.discriminants()
        stretch = np.minimum(1 / values, _MOST_STRETCH)
        beyond = (offsets @ vectors * stretch) @ (scatter.within @ vectors).T
    targets: Table = scatter.means + beyond
    return targets


def cluster_targets(
    rows: Table, classes: Classes, method: str, *, per_class: int, rng: np.random.Generator
) -> Targets:
    """Up to ``per_class`` centres for each class, by ``k-means`` or ``k-centres``."""
    from sklearn.cluster import KMeans  # slow to import, and most fits do without

    groups = []
    for number in range(classes.max() + 1):
        members = rows[subsample(np.flatnonzero(classes == number), _MOST_CLUSTERED_ROWS, rng)]
        seed = int(rng.integers(2**31))
        distinct = np.unique(members, axis=0)
        if len(distinct) <= per_class:
            groups.append(distinct)
        elif method == "k-centres":
            groups.append(members[k_centres(members, per_class, seed)])
        else:
            groups.append(KMeans(per_class, random_state=seed).fit(members).cluster_centers_)
    return Targets(np.vstack(groups), np.repeat(np.arange(len(groups)), list(map(len, groups))))
