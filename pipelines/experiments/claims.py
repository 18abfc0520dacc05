"""Verdicts on published statements, computed from the measurements and never written in."""

from collections.abc import Iterable

import numpy as np
from scipy import stats

from imgfeat.reports.comparison import Claim, Measurement, Verdict


def lower(statement: str, first: Measurement, second: Measurement) -> Claim:
    """That ``first`` is below ``second``, judged by their difference repeat by repeat."""
    gain = Measurement.of(np.subtract(second.values, first.values))
    verdict: Verdict = "within the spread"
    evidence = f"{first.mean:.1f} against {second.mean:.1f}"
    if gain.deviation is None:
        return Claim(statement, verdict, f"{evidence}; one repeat cannot tell.")
    count = len(gain.values)
    margin = stats.t.ppf(0.975, count - 1) * gain.deviation / np.sqrt(count)
    if abs(gain.mean) > margin:
        verdict = "reproduced" if gain.mean > 0 else "not reproduced"
    interval = f"{gain.mean - margin:.1f} to {gain.mean + margin:.1f}"
    return Claim(statement, verdict, f"{evidence}; the gain is {interval}.")


def near(statement: str, measured: Measurement, low: float, high: float) -> Claim:
    """That the mean lies from ``low`` to ``high``."""
    evidence = f"{measured}, where {max(low, 0):.3g} to {high:.3g} counts as agreeing."
    return holds(statement, low <= measured.mean <= high, evidence)


def alike(statement: str, cells: Iterable[Measurement], within: float) -> Claim:
    means = [cell.mean for cell in cells]
    evidence = (
        f"From {min(means):.1f} to {max(means):.1f}; {within:g} points apart counts as alike."
    )
    return holds(statement, max(means) - min(means) <= within, evidence)


def holds(statement: str, is_true: bool, evidence: str) -> Claim:
    return Claim(statement, "reproduced" if is_true else "not reproduced", evidence)


def average(cells: Iterable[Measurement]) -> Measurement:
    """The mean of several cells in each repeat."""
    return Measurement.of(np.mean([cell.values for cell in cells], axis=0))


def difference(first: Measurement, second: Measurement) -> Measurement:
    return Measurement.of(np.subtract(first.values, second.values))
