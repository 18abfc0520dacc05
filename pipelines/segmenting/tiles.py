"""What one task makes of one tile."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.images import Display, overlay
from imgfeat.images.raster import Patch, Raster
from imgfeat.legend import Labels
from imgfeat.model import Model, ModelInput, Prediction
from imgfeat.pipelines.segmenting.masks import PlaneMask
from imgfeat.windows import Window

_EXACT_IN_FLOAT32 = 2**24


class ObjectOptions(NamedTuple):
    """What is measured of objects besides the usual, and whether they are kept to their planes."""

    ring: int = 0
    skeleton: bool = False
    by_plane: bool = False


@dataclass(frozen=True)
class PlaneOptions:
    """What is wanted of each plane of one image."""

    model: Model
    products: tuple[str, ...]
    scale: float
    min_area: int


class PreparedPlane(NamedTuple):
    """What the tiles of one plane share."""

    recipe: PlaneOptions
    image: ModelInput
    mask: PlaneMask | None
    display: Display | None
    preview_step: int  # 0 unless the report's picture is to be gathered from this plane's tiles


class TileResult(NamedTuple):
    window: Window
    arrays: dict[str, NDArray[Any]]  # by product
    counts: NDArray[np.int64] | None = None  # by label, once the labels are final
    uncertainty_sum: float = 0.0
    novelty: float = 0.0
    novelty_pixels: int = 0  # the pixels that novelty is summed over
    preview: NDArray[np.uint8] | None = None


def prepare_plane(
    recipe: PlaneOptions, raster: Raster, mask: PlaneMask | None, preview_step: int
) -> PreparedPlane:
    """Check a plane against the model, and settle what all its tiles share."""
    image = recipe.model.prepare(raster, recipe.scale)
    display = Display.of(image.source) if "overlays" in recipe.products or preview_step else None
    return PreparedPlane(recipe, image, mask, display, preview_step)


def segment_tile(plane: PreparedPlane, window: Window) -> TileResult:
    """Everything for a tile; specks can be dropped only if it is the whole plane."""
    piece = predict_tile(plane, window)
    labels, counts = piece.arrays["labels"], piece.counts
    if plane.recipe.min_area > 1:
        from imgfeat.objects.small_objects import drop_specks

        drop_specks(labels[None], min_area_px=plane.recipe.min_area)
        counts = None
    final = add_products(plane, window, labels, counts)
    return piece._replace(
        arrays=piece.arrays | final.arrays, counts=final.counts, preview=final.preview
    )


def predict_tile(plane: PreparedPlane, window: Window) -> TileResult:
    """The model's reading, at the input's size and within the mask."""
    image, products = plane.image, plane.recipe.products
    kept = None if plane.mask is None else plane.mask.keeps(window)
    if kept is not None and kept.all():
        kept = None
    is_altered = image.is_resampled or kept is not None
    separation = plane.recipe.model.separation if "objects" in products else None
    if kept is not None and not kept.any():
        prediction = _nothing(plane, window.shape)
    else:
        prediction = image.predict(
            window,
            probabilities="probabilities" in products,
            uncertainty="uncertainty" in products or is_altered or separation is not None,
        )
    arrays = {
        product: array
        for product in ("labels", "probabilities", "uncertainty")
        if (array := getattr(prediction, product)) is not None
    }
    counts, uncertainty_sum = prediction.counts, prediction.uncertainty_sum
    if kept is not None:
        for array in arrays.values():
            array *= kept
    if is_altered:
        uncertainty_sum = float(arrays["uncertainty"].sum(dtype=np.float64))
    wanted = {product: array for product, array in arrays.items() if product in products}
    if separation is not None:
        wanted["cues"] = separation.cues(
            arrays["labels"], arrays["uncertainty"], prediction.interior
        )
    novelty_pixels = int(counts[1:].sum())
    return TileResult(
        window,
        wanted,
        None if is_altered else counts,
        uncertainty_sum,
        prediction.novelty,
        novelty_pixels,
    )


def add_products(
    plane: PreparedPlane, window: Window, labels: Labels, counts: NDArray[np.int64] | None = None
) -> TileResult:
    """What follows from a tile's final labels."""
    arrays, preview, legend = {"labels": labels}, None, plane.recipe.model.legend
    if plane.display:
        patch = plane.image.source.read(window)
        if "overlays" in plane.recipe.products:
            arrays["overlays"] = overlay(plane.display(patch), labels, legend)
        if step := plane.preview_step:
            every = np.s_[-window.top % step :: step, -window.left % step :: step]
            few = Patch(patch.values[every], None if patch.valid is None else patch.valid[every])
            preview = (
                overlay(plane.display(few), labels[every], legend) if few.values.size else None
            )
    return TileResult(
        window, arrays, _count_labels(labels) if counts is None else counts, preview=preview
    )


def _count_labels(labels: Labels) -> NDArray[np.int64]:
    """Pixels by label; ``np.bincount`` would first copy them at eight bytes each."""
    parts = np.array_split(labels.ravel(), labels.size // _EXACT_IN_FLOAT32 + 1)
    counts = [cv2.calcHist([part[np.newaxis]], [0], None, [256], [0, 256]) for part in parts]
    return np.asarray(np.sum(counts, axis=0, dtype=np.int64)).ravel()


def _nothing(plane: PreparedPlane, shape: tuple[int, int]) -> Prediction:
    classes = len(plane.recipe.model.legend.classes)
    wants_probabilities = "probabilities" in plane.recipe.products
    return Prediction(
        np.zeros(shape, np.uint8),
        np.zeros(256, np.int64),
        np.zeros((classes, *shape), np.float32) if wants_probabilities else None,
        np.zeros(shape, np.float32),
        uncertainty_sum=0.0,
        novelty=0.0,
    )
