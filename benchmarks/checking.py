"""How often the intervals of `imgfeat check` hold the true shares, and how wide they are.

The published truth stands in for the user. Each task's quick model maps its test images once.
Random points of one predicted class are then a hypergeometric draw from a row of the confusion
matrix, so thousands of samples cost little. One sample goes through the points file, to show that
it is drawn from the same strata.
"""

from pathlib import Path

import numpy as np
from PIL import Image

import imgfeat
from benchmarks.measuring import Workspace
from imgfeat.pipelines.checking.estimators import ErrorMatrix, allocate
from imgfeat.pipelines.checking.points import write_points

POINTS, SAMPLES = 300, 2000


def run(workspace: Workspace) -> dict[str, float]:
    figures = {}
    for train in sorted(
        [*workspace.data.glob("tasks/**/train"), *workspace.data.glob("objects/*/train")]
    ):
        task, name = train.parent, "_".join(train.parent.relative_to(workspace.data).parts[1:])
        classes = task / "classes.txt"
        model = imgfeat.train(train / "images", train / "labels", classes=classes, quick=True)
        scores = imgfeat.evaluate(
            model, task / "test/images", task / "test/labels", classes=classes
        )
        population = scores.confusion[np.ix_(model.legend.numbers, model.legend.numbers)].T
        _check_one_sample(model, task / "test", population, workspace.scratch / f"{name}.csv")
        figures |= {f"{name}_{key}": value for key, value in simulate(population).items()}
    return figures


def simulate(population: np.ndarray) -> dict[str, float]:
    """``population`` counts pixels by (predicted, true) class. Figures are in percent."""
    rng, pixels = np.random.default_rng(0), population.sum(axis=1)
    truth, quotas = population.sum(axis=0) / pixels.sum(), allocate(pixels, POINTS)
    ours, plain = [], []
    for _ in range(SAMPLES):
        counts = np.array(list(map(rng.multivariate_hypergeometric, population, quotas)))
        ours.append((matrix := ErrorMatrix(counts, pixels)).shares())
        plain.append(abs(ours[-1][:, 0] - truth) <= 1.96 * matrix.share_errors())
    _, low, high = np.moveaxis(np.array(ours)[:, truth > 0], 2, 0)
    plain, truth = np.array(plain)[:, truth > 0], truth[truth > 0]
    held = ((low <= truth) & (truth <= high)).mean(axis=0)
    uniform = rng.multinomial(POINTS, truth, SAMPLES) / POINTS
    figures = {
        "rarest_share": truth.min(),
        "coverage": held.mean(),
        "least_coverage": held.min(),
        "most_coverage": held.max(),
        "least_coverage_of_wald": plain.mean(axis=0).min(),
        "width": (high - low).mean(),
        "uniform_width": 2 * 1.96 * np.sqrt(uniform * (1 - uniform) / POINTS).mean(),
    }
    return {key: 100 * float(value) for key, value in figures.items()}


def _check_one_sample(model: imgfeat.Model, test: Path, population: np.ndarray, path: Path) -> None:
    def truth(name: str) -> np.ndarray:
        return np.asarray(Image.open(test / "labels" / Path(name).with_suffix(".png")))

    (masks := path.with_suffix("")).mkdir()
    for image in (test / "images").iterdir():
        Image.fromarray(truth(image.name) > 0).save(masks / f"{image.stem}.png")
    file = imgfeat.sample_points(model, test / "images", path, points=POINTS, mask=masks).file
    names = dict(zip(model.legend.numbers, model.legend.names, strict=True))
    named = [p._replace(answer=names[truth(p.image)[p.y, p.x]]) for p in file.points]
    write_points(path, file.design, named, [{}] * POINTS)
    matrix = imgfeat.score_points(path).matrix
    assert matrix.pixels.tolist() == population.sum(axis=1).tolist()
    assert matrix.counts.sum(axis=1).tolist() == allocate(matrix.pixels, POINTS).tolist()
