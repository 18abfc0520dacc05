"""Thesis 5.1: nine problems in the plane, each mapped to one feature."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from imgfeat.extractors import PCA, Extractor, Fisher
from imgfeat.extractors.base import map_rows
from imgfeat.layers import Table
from imgfeat.pipelines.comparing.trials import TableSplit, errors
from imgfeat.pipelines.experiments.harness import THESIS, Experiment, Part, repeat_trials
from imgfeat.reports import plots
from imgfeat.reports.text import count_noun

Draw = Callable[[int, np.random.Generator], Table]  # so many points per class: (class, point, 2)

_LEARN_POINTS, _TEST_POINTS = 100, 500
_LEEWAY = 5.0  # points of error around a published figure
_METHODS = "NLPCA", "NLFLD"
_NLPCA = "NLPCA 2-8-1-8-2"
_TRIANGLE = {"NLFLD 2-1-2-2": 14, "NLPCA 2-2-1-2-2": 5, "NLFLD 2-2-1-2-2": 3}


class _Problem(NamedTuple):
    title: str
    text: str
    draw: Draw
    networks: Mapping[str, object]  # by name, the published error or ""
    linear: tuple[object, object] = ("", "")  # the published errors of PCA and FLD
    near: Sequence[tuple[str, str, float, float]] = ()  # claims that a mapping errs so much
    alike: Sequence[tuple[str, str, str]] = ()  # that two mappings err alike
    lower: Sequence[tuple[str, str, str]] = ()  # that the first mapping errs less


def normal_classes(means: object, deviations: object) -> Draw:
    """A function that draws points of shape (class, count, 2) from normal classes in the plane."""
    centres, sizes = np.array(means, float)[:, None], np.reshape(np.array(deviations), (-1, 1, 2))
    return lambda count, rng: centres + sizes * rng.standard_normal((len(centres), count, 2))


def bananas(count: int, rng: np.random.Generator) -> Table:
    """Points of two interlocking arcs, shape (class, count, 2)."""
    angles = np.pi / 8 * (rng.uniform(0, 10, (2, count)) + np.array([[1], [-7]]))
    arcs = 5 * np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    arcs[1] -= 3.75
    points: Table = arcs + rng.normal(0, 0.7, arcs.shape)
    return points


def on_circle(classes: int) -> Draw:
    """Round normal classes, 45 degrees apart on a circle."""
    angles = np.radians(22.5 + 45 * np.arange(classes))
    return normal_classes(5 * np.column_stack([np.cos(angles), np.sin(angles)]), (0.6, 0.6))


def _about(name: str, figure: int) -> tuple[str, str, float, float]:
    return f"{name} errs on about {figure}%.", name, figure - _LEEWAY, figure + _LEEWAY


def _both(*layouts: str) -> dict[str, object]:
    return {f"{method} {layout}": "" for layout in layouts for method in _METHODS}


PROBLEMS = {
    "two-classes": _Problem(
        "5.1.1 Two linearly separable classes",
        "Normal classes at (0, -1) and (0, 1), with standard deviations 3 and 0.3.",
        normal_classes([(0, -1), (0, 1)], (3, 0.3)),
        {_NLPCA: "", f"{_NLPCA} minor start": ""},
        lower=[
            ("FLD separates the classes where PCA fails.", "FLD", "PCA"),
            ("NLPCA stays worse than FLD.", "FLD", _NLPCA),
            ("PCA is not the best start for NLPCA here.", f"{_NLPCA} minor start", _NLPCA),
        ],
    ),
    "highleyman": _Problem(
        "5.1.2 Highleyman classes",
        "Normal classes at (1, 1) and (2, 0), with variances (1, 0.25) and (0.01, 4), as a later "
        "release of PRTools makes them.",
        normal_classes([(1, 1), (2, 0)], [(1, 0.5), (0.1, 2)]),
        {"NLFLD 2-1-8-2": "", _NLPCA: "11-20", "NLFLD 2-8-1-8-2": 7},
        (24, 24),
        near=[
            _about("PCA", 24),
            _about("FLD", 24),
            ("NLPCA errs on 11 to 20%.", _NLPCA, 11, 20),
            _about("NLFLD 2-8-1-8-2", 7),
        ],
        lower=[("Non-linear reconstruction improves on FLD.", "NLFLD 2-1-8-2", "FLD")],
    ),
    "bananas": _Problem(
        "5.1.3 Banana classes",
        "The arcs of radius 5 that a later release of PRTools makes, with noise of 0.7.",
        bananas,
        {_NLPCA: "", "NLFLD 2-2-1-2": "", "NLFLD 2-4-1-2": "", "NLFLD 2-8-1-2": "near 0"},
        (30, 30),
        near=[
            _about("PCA", 30),
            _about("FLD", 30),
            ("NLFLD errs on next to none.", "NLFLD 2-8-1-2", 0, _LEEWAY),
        ],
        lower=[
            ("More neurons do better.", "NLFLD 2-8-1-2", "NLFLD 2-2-1-2"),
            ("NLFLD does better than NLPCA.", "NLFLD 2-8-1-2", _NLPCA),
        ],
    ),
    "three-classes": _Problem(
        "5.1.4 Three linearly separable classes",
        "Normal classes at (-1, -2), (0, 0) and (1, 2), with standard deviations 3 and 0.3.",
        normal_classes([(-1, -2), (0, 0), (1, 2)], (3, 0.3)),
        {"NLFLD 2-1-2": ""},
        alike=[("A linear diabolo does as well as FLD.", "FLD", "NLFLD 2-1-2")],
        lower=[("FLD does better than PCA.", "FLD", "PCA")],
    ),
    "shifted-class": _Problem(
        "5.1.5 Three classes, one of them shifted",
        "The same, with the middle class moved to (-8, 0).",
        normal_classes([(-1, -2), (-8, 0), (1, 2)], (3, 0.3)),
        {"NLFLD 2-1-2": "", "NLFLD 2-1-2-2": ""},
        lower=[
            ("A linear diabolo falls short of FLD.", "FLD", "NLFLD 2-1-2"),
            ("Non-linear reconstruction mends that.", "NLFLD 2-1-2-2", "NLFLD 2-1-2"),
        ],
    ),
    "high-triangle": _Problem(
        "5.1.6 High triangle",
        "Round normal classes of unit variance at (-2, 0), (2, 0) and (0, 12).",
        normal_classes([(-2, 0), (2, 0), (0, 12)], (1, 1)),
        _TRIANGLE,
        ("", 34),
        near=[_about(*published) for published in {"FLD": 34, **_TRIANGLE}.items()],
    ),
    "half-circle": _Problem(
        "5.1.7 Half circle",
        "Four normal classes of standard deviation 0.6, 45 degrees apart at radius 5.",
        on_circle(4),
        _both("2-2-1-2-2", "2-4-1-4-2", "2-8-1-8-2"),
    ),
    "three-quarter-circle": _Problem(
        "5.1.8 Three quarters of a circle",
        "Six classes of standard deviation 0.6, 45 degrees apart at radius 5.",
        on_circle(6),
        _both("2-2-1-2-2", "2-8-1-8-2"),
        lower=[(f"More neurons help {n}.", f"{n} 2-8-1-8-2", f"{n} 2-2-1-2-2") for n in _METHODS],
    ),
    "full-circle": _Problem(
        "5.1.9 Full circle",
        "Eight such classes close the circle, so a continuous mapping has to jump somewhere.",
        on_circle(8),
        _both("2-4-1-4-2", "2-8-8-1-8-8-2"),
    ),
}


def _network(part: Part, name: str) -> Extractor:
    """A name holds the method, the layers' sizes and perhaps the start."""
    method, layout, *start = name.split()
    hidden = [int(size) for size in layout.split("-")[1:-1]]
    middle = hidden.index(1)
    options = {"start": start[0]} if start else {}
    targets = "inputs" if method == "NLPCA" else "means"
    return part.diabolo(1, hidden[:middle], hidden[middle + 1 :], targets=targets, **options)


def _split(draw: Draw, seed: int) -> TableSplit:
    points = draw(_LEARN_POINTS + _TEST_POINTS, np.random.default_rng(seed))
    labels, order = np.indices(points.shape[:2]).reshape(2, -1)
    return TableSplit.of(
        points.reshape(-1, 2), labels, order < _LEARN_POINTS, order >= _LEARN_POINTS
    )


def _section(key: str, part: Part) -> None:
    problem = PROBLEMS[key]
    splits = {seed: _split(problem.draw, seed) for seed in part.seeds(6, 25)}
    extractors: dict[str, Extractor] = {"PCA": PCA(1), "FLD": Fisher(1)}
    extractors |= {name: _network(part, name) for name in problem.networks}
    results = part.run({name: repeat_trials(each, splits) for name, each in extractors.items()})
    published = [*problem.linear, *problem.networks.values()]
    cells = dict(zip(results, map(errors, results.values(), published), strict=True))
    first = next(iter(splits.values()))
    panels = {
        f"{name}: {outcomes[0].error():.1f}%": partial(map_rows, outcomes[0].layers)
        for name, outcomes in results.items()
    }
    part.describe(problem.title, f"{problem.text} {count_noun(len(splits), 'repeat')}.")
    part.column("1-NN error %", "mapping", cells)
    caption = "The first repeat: its learn points, lines of equal feature, and its error."
    part.plot(caption, plots.contours(panels, first.learn, first.learn_labels))
    for statement, name, low, high in problem.near:
        part.claim_near(statement, cells[name], low, high)
    for statement, name, other in problem.alike:
        part.claim_alike(statement, [cells[name], cells[other]], 1)
    for statement, name, other in problem.lower:
        part.claim_lower(statement, cells[name], cells[other])


EXPERIMENT = Experiment(
    "Nine problems in the plane",
    f"Section 5.1 of {THESIS}. The thesis gives no parameters for its classes, so ours differ "
    "from them, and its errors can be matched only roughly. Each repeat draws "
    f"{_LEARN_POINTS} learn and {_TEST_POINTS} test points per class. A name such as 2-8-1-4-2 "
    "gives the layers' sizes, so 2-1-2 is the linear diabolo and 2-1-8-2 is linear extraction "
    "with non-linear reconstruction. NLFLD has the class means as targets. Networks start from "
    "the linear mapping and take 5000 steps of the thesis's adaptive descent.",
    {key: partial(_section, key) for key in PROBLEMS},
)
