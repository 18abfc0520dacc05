"""What training tells the user, which the model also keeps."""

from dataclasses import asdict
from typing import Any

from imgfeat.pipelines.training.graph import TrainingResult
from imgfeat.pipelines.training.inputs import TrainingInputs


def record(trained: TrainingResult, material: TrainingInputs) -> dict[str, Any]:
    """Plain values for `Model.training`. It names no file, as models get shared."""
    sample, method = material.sample, material.fitter.method
    lines = ["Chosen:", *(f"  {what:<20}{how}" for what, how in _choices(trained)), ""]
    lines.append(sample.description)
    if trained.held_out:
        lines += ["Held-out score, before the refit on all labels:", trained.held_out.table()]
    else:
        lines.append("There is no held-out score. Label each class in more places to get one.")
    return {
        "report": "\n".join([*lines, *sample.notes]),
        "method": {name: value for name, value in asdict(method).items() if name != "device"},
        "seen": material.seen,
        "recipe": asdict(trained.recipe),
        "held_out": trained.held_out and asdict(trained.held_out),
    }


def _choices(trained: TrainingResult) -> list[tuple[str, str]]:
    recipe, model = trained.recipe, trained.model
    bank, smoothing = model.describer.bank, model.smoothing
    sizes = [len(bank.names), *(layer.outputs for layer in model.encoder)]
    levels = max(entry.level for entry in bank.entries) + 1
    return [
        ("pyramid levels", str(levels)),
        ("extractor", f"{'-'.join(map(str, sizes))}, run every {2**bank.finest_grid} px"),
        ("distorted copies", "upright" if recipe.upright else "turned and mirrored"),
        ("input noise", f"{recipe.noise:g}"),
        ("pseudo-labels", "yes" if recipe.self_training else "no"),
        ("class priors", f"shares to the power {recipe.prior:g}"),
        ("intensity scale", "normalised for each image" if recipe.per_image else "fixed"),
        ("row as a feature", "yes" if recipe.row else "no"),
        ("smoothing", f"edge-aware, sigma {smoothing.sigma(bank.finest_grid):.1f} px"),
        ("calibration", f"probabilities to the power {smoothing.power:g}"),
    ]
