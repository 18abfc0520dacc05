"""imgfeat train"""

from pathlib import Path

from imgfeat.cli import options


def train(
    images: Path,
    labels: Path,
    /,
    *,
    output: options.Output,
    classes: options.Classes = None,
    quick: options.Flag = False,
    seed: options.Seed = 0,
) -> int:
    """Learn a model from images with a few labelled regions."""
    from imgfeat.pipelines import training

    training.train(images, labels, classes=classes, quick=quick, seed=seed).save(output)
    return 0
