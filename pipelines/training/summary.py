"""What training tells the user, which the model also keeps."""

from dataclasses import asdict
from typing import Any

import numpy as np

from imgfeat.filters.depth import Slabs
from imgfeat.layers import Table
from imgfeat.legend import Legend
from imgfeat.pipelines.training.graph import TrainingResult
from imgfeat.pipelines.training.inputs import TrainingInputs
from imgfeat.pipelines.training.validation import ValidationPredictions
from imgfeat.reports.text import count_noun, text_table

_LEAST_PLACES = 3
_UNSEEN_PLACES = 3  # the rule of three: n places that are all right leave room for 3 in n wrong
_SCORED_MODEL = (
    "Held-out score of a part-trained model, which had learned from the learn set alone.\n"
    "The saved model went on to learn from all the labels. Ranges come from resampling:"
)
_CHECK = (
    "This covers labelled pixels only, and whole maps can be much worse or better.\n"
    "For figures to publish, run: imgfeat check sample MODEL IMAGES -o points.csv"
)


def record(
    trained: TrainingResult, inputs: TrainingInputs, notes: tuple[str, ...]
) -> dict[str, Any]:
    """Plain values for `Model.training`. It names no file, as models get shared."""
    sample, method = inputs.sample, inputs.fitter.method
    lines = ["Chosen:", *(f"  {what:<20}{how}" for what, how in _choices(trained)), ""]
    lines.append(sample.description)
    held_out = trained.held_out and trained.held_out.scores(trained.model.legend)
    if trained.held_out:
        lines += [_SCORED_MODEL, score_ranges(trained.held_out, trained.model.legend)]
    else:
        lines.append("There is no held-out score. Label each class in more places to get one.")
    lines += [_CHECK, *_resampling(inputs)]
    return {
        "report": "\n".join([*lines, *notes, *sample.notes]),
        "method": {name: value for name, value in asdict(method).items() if name != "device"},
        "seen": inputs.seen,
        "recipe": asdict(trained.mixture.recipe),
        "held_out": held_out and asdict(held_out),
    }


def score_ranges(held_out: ValidationPredictions, legend: Legend) -> str:
    """A table of each class's 95% ranges, and the mean's; or a word where places are too few."""
    hard = np.eye(len(held_out.numbers))[held_out.probabilities.argmax(axis=1)]
    counts = held_out.resampled_confusions(hard * held_out.points.weight[:, None])
    hits, true, predicted = np.diagonal(counts, axis1=1, axis2=2), counts.sum(2), counts.sum(1)
    places, rows = held_out.places_by_class, [["class", "IoU %", "precision %", "recall %"]]
    with np.errstate(invalid="ignore"):
        shares = np.array([hits / (true + predicted - hits), hits / predicted, hits / true])
    shares[:, true == 0] = np.nan
    is_scored = places >= _LEAST_PLACES
    for at in np.flatnonzero(is_scored).tolist():
        rows.append([legend.names[at], *(_range(each[:, at], places[at]) for each in shares)])
    lines = [text_table(rows)] if is_scored.any() else []
    if is_scored.sum() > 1:
        ious = np.where(np.isnan(shares[0]), shares[0, 0], shares[0])[:, is_scored]
        which = "" if is_scored.all() else " of these classes"
        lines.append(f"mIoU{which} {_range(ious.mean(axis=1), held_out.patch_count)}%")
    if few := [name for name, enough in zip(legend.names, is_scored, strict=True) if not enough]:
        lines.append(f"Too few strokes to score: {', '.join(few)}.")
    return "\n".join(lines)


def _range(shares: Table, places: int) -> str:
    """The first share is that of all points. Resampling alone would make a clean score certain."""
    if np.isnan(share := shares[0]):
        return "-"
    low, high = np.nanquantile(shares, (0.025, 0.975))
    room = _UNSEEN_PLACES / (places + _UNSEEN_PLACES)
    low, high = min(low, share * (1 - room)), max(high, share + (1 - share) * room)
    return f"{np.floor(100 * low):.0f} to {np.ceil(round(100 * high, 6)):.0f}"


def _resampling(inputs: TrainingInputs) -> list[str]:
    count = sum(s.raster.shape != s.example.raster.shape for s in inputs.sources if s.example)
    if not count:
        return []
    size, images = inputs.fitter.pixel_size_um, count_noun(count, "labelled image")
    return [f"Resampled to the model's pixel size, {size:.4g} µm: {images}."]


def describe_depth(slabs: Slabs) -> str:
    """How far a model reads along z, for the report."""
    planes = round(slabs.edges[-1] / (slabs.plane_step or 1) - 0.5)
    return f"reads {count_noun(planes, 'plane')} above and below; for volumes only"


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
        *([("depth", describe_depth(bank.slabs))] if bank.slabs else []),
        ("distorted copies", "upright" if recipe.upright else "turned and mirrored"),
        ("row as a feature", "yes" if recipe.row else "no"),
        (
            "intensity scale",
            "normalised for each image" if model.describer.scaling.per_image else "fixed",
        ),
        ("calibration", f"probabilities to the power {mixture.power:g}"),
    ]
