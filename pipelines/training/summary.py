"""What training tells the user, which the model also keeps."""

from dataclasses import asdict
from typing import Any

from imgfeat.pipelines.training.graph import TrainingResult
from imgfeat.pipelines.training.inputs import TrainingInputs


def record(
    trained: TrainingResult, inputs: TrainingInputs, notes: tuple[str, ...]
) -> dict[str, Any]:
    """Plain values for `Model.training`. It names no file, as models get shared."""
    sample, method = inputs.sample, inputs.fitter.method
    lines = ["Chosen:", *(f"  {what:<20}{how}" for what, how in _choices(trained)), ""]
    lines.append(sample.description)
    held_out = trained.held_out and trained.held_out.scores(trained.model.legend)
    if held_out:
        lines += ["Held-out score, before the refit on all labels:", held_out.table()]
    else:
        lines.append("There is no held-out score. Label each class in more places to get one.")
    return {
        "report": "\n".join([*lines, *notes, *sample.notes]),
        "method": {name: value for name, value in asdict(method).items() if name != "device"},
        "seen": inputs.seen,
        "recipe": asdict(trained.mixture.recipe),
        "held_out": held_out and asdict(held_out),
    }


def _choices(trained: TrainingResult) -> list[tuple[str, str]]:
    mixture, model = trained.mixture, trained.model
    bank, recipe = model.describer.bank, mixture.recipe
    sizes = [len(bank.names), *(layer.outputs for layer in model.encoder)]
    levels = max(entry.level for entry in bank.entries) + 1
    weight = f"weight {1 - mixture.diabolo_weight:.2f} beside the extractor"
    return [
        ("pyramid levels", str(levels)),
        ("extractor", f"{'-'.join(map(str, sizes))}, run every {2**bank.finest_grid} px"),
        ("smoothing", f"edge-aware, sigma {model.smoothing.sigma(bank.finest_grid):.1f} px"),
        ("spatial stage", weight if model.spatial else "none"),
        ("distorted copies", "upright" if recipe.upright else "turned and mirrored"),
        ("row as a feature", "yes" if recipe.row else "no"),
        (
            "intensity scale",
            "normalised for each image" if model.describer.scaling.per_image else "fixed",
        ),
        ("calibration", f"probabilities to the power {mixture.power:g}"),
    ]
