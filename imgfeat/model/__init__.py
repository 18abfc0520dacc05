"""A trained model: everything that turns an image into a map."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.describing import Describer
from imgfeat.engine.argmax import decide
from imgfeat.engine.scoring import PixelScorer, Scorer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.spatial import SpatialScorer, SpatialStage
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.filters.simd.buffers import PlaneStack
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.images.raster import Raster
from imgfeat.images.slabs import plane_step_of
from imgfeat.layers import Affine, Layers, Table, output_width
from imgfeat.legend import Labels, Legend
from imgfeat.model import file
from imgfeat.model.channel_choice import ChannelChoice
from imgfeat.model.image_summaries import ImageSummaries
from imgfeat.model.intensities import IntensityScale, scaled_sample
from imgfeat.model.neighbours import PlaneScores, smooth_along_z
from imgfeat.model.novelty import FeatureStatistics, Looks, look_of
from imgfeat.model.prepared import PreparedImage, working_scale
from imgfeat.model.whole_image import WholeImageMap
from imgfeat.objects.separation import Separation
from imgfeat.options import ReadOptions
from imgfeat.windows import Window


class Prediction(NamedTuple):
    """A model's reading of one window; everything is 0 where there is no data."""

    labels: Labels
    counts: NDArray[np.int64]  # pixels by label, shape (256,)
    probabilities: NDArray[np.float32] | None  # (class, row, col), in the legend's order
    uncertainty: NDArray[np.float32] | None  # 1 minus the best class's lead over the second
    uncertainty_sum: float  # uncertainty, summed over the pixels
    novelty: float  # summed over the pixels; its mean is about 1 on the training images
    interior: NDArray[np.float32] | None = None  # 0 at an outlined object's rim, 1 at its core


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `imgfeat.train` or `imgfeat.load`; any number of threads can use one."""

    legend: Legend
    describer: Describer
    encoder: Layers  # features to embedding
    classifier: Layers  # embedding to each class's log-probability, up to a constant
    smoothing: Smoothing
    typical: FeatureStatistics
    pixel_size_um: float | None = None
    training: Mapping[str, Any] = field(default_factory=dict)  # what was chosen, and the scores
    separation: Separation | None = None
    spatial: SpatialStage | None = None
    summaries: ImageSummaries | None = None  # of the training images
    channels: ChannelChoice | None = None  # what was picked from the training files
    favoured: Mapping[str, float] = field(default_factory=dict)  # by `favour`
    gain: float | None = None  # by `with_gain`
    neighbour_weight: float = 0.0  # of the next planes' probabilities, in a volume

    def __post_init__(self) -> None:
        features = len(self.describer.names)
        scores = output_width(self.encoder + self.classifier, features)
        if not self.encoder or scores != len(self.legend.classes):
            raise ImgfeatError(f"The layers give {scores} scores for {self.legend.names}.")
        if not self.typical.means.shape == self.typical.deviations.shape == (features,):
            raise ImgfeatError(f"The statistics are not those of {features} features.")
        planes = len(self.describer.bank.planes)
        if self.spatial and not (
            self.spatial.inputs <= planes and 0 <= self.spatial.outputs - scores <= 1
        ):
            raise ImgfeatError("The spatial stage does not fit the channels and classes.")
        has_interior = self.spatial and self.spatial.outputs > scores
        if self.separation and (
            not set(self.separation.classes) <= set(self.legend.numbers)
            or (self.separation.needs_interior and not has_interior)
        ):
            raise ImgfeatError("The countable things do not fit the classes and the spatial stage.")
        if self.summaries and not self.summaries.fits(self.describer.scaling):
            raise ImgfeatError("The summaries of the training images do not fit the channels.")

    def favour(self, odds: Mapping[str, float]) -> "Model":
        """A model that gives some classes more of the doubtful pixels, or fewer.

        Parameters
        ----------
        odds
            A factor from 1e-6 to 1e6 for each class name. With 2, the class wins where it was
            half as likely as the best other.
        """
        names = [name.casefold() for name in self.legend.names]
        bias, favoured = np.zeros(len(names)), dict(self.favoured)
        for name, factor in odds.items():
            if name.casefold() not in names:
                raise ImgfeatError(
                    f"No class is named {name!r}. Favour one of {self.legend.names}."
                )
            if not 1e-6 <= factor <= 1e6:
                raise ImgfeatError(f"Favour {name} by a factor from 1e-6 to 1e6, not {factor}.")
            bias[at := names.index(name.casefold())] += np.log(factor)
            own = self.legend.names[at]
            favoured[own] = favoured.get(own, 1.0) * factor
        return replace(self.with_bias(bias), favoured=favoured) if odds else self

    def with_gain(self, gain: float) -> "Model":
        """A model for images on another intensity scale, or of another bit depth.

        Parameters
        ----------
        gain
            The factor that brings their values to the training images' scale, from 1e-9 to 1e9.
            With 1, every image is taken as it is, whatever its scale.
        """
        if not 1e-9 <= gain <= 1e9:
            raise ImgfeatError(f"Give --gain a factor from 1e-9 to 1e9, not {gain}.")
        if gain == 1:
            return replace(self, gain=1.0)
        return replace(
            self,
            describer=replace(self.describer, scaling=self.describer.scaling.with_gain(gain)),
            summaries=self.summaries and self.summaries.with_gain(gain),
            gain=gain * (self.gain or 1.0),
        )

    @property
    def adjustments(self) -> dict[str, object]:
        """What `favour` and `with_gain` have changed, by caption, for reports."""
        favoured = ", ".join(f"{name}, by a factor of {by:g}" for name, by in self.favoured.items())
        facts = {"Favoured": favoured, "Gain": self.gain and f"{self.gain:g}"}
        return {caption: text for caption, text in facts.items() if text}

    @property
    def needs_volume(self) -> bool:
        """Whether it reads the planes above and below, and so refuses a single image."""
        return self.describer.bank.slabs is not None

    def read_options(self, given: ReadOptions) -> ReadOptions:
        """How files are opened for this model."""
        return self.channels.options(given) if self.channels else given

    def with_bias(self, bias: Table) -> "Model":
        """With ``bias``, of shape (class,), added to the log-probabilities before any smoothing."""
        if self.spatial is None:
            shift = Affine(np.eye(len(bias)), bias / self.smoothing.power)
            return replace(self, classifier=(*self.classifier, shift))
        *layers, last = self.spatial.head
        last = replace(last, bias=last.bias + np.pad(bias, (0, last.outputs - len(bias))))
        return replace(self, spatial=replace(self.spatial, head=(*layers, last)))

    def segment(
        self, image: Any, *, channel_axis: int = -1, workers: int | None = None, **reading: Any
    ) -> Any:
        """Label every pixel of an image.

        Parameters
        ----------
        image
            A path, or a NumPy, Dask or Zarr array of shape (row, col) or (row, col, channel).
            A volume has an axis of planes before its rows.
        channel_axis
            Where an array has its channels.
        workers
            Threads; by default, one for each core.
        **reading
            Fields of `ReadOptions`, such as ``pixel_size=(2, 0.5, 0.5)`` for a volume's voxels in
            micrometres, or ``axes="TYX"``.

        Returns
        -------
        uint8 label numbers of shape (row, col), 0 where there is no data. A Dask array gives a
        lazy Dask array, and a stack keeps its leading axes.
        """
        mapper = WholeImageMap(self, lambda at, box: at.predict(box).labels, np.uint8(0))
        return mapper(image, channel_axis, workers, **reading)

    def probabilities(
        self, image: Any, *, channel_axis: int = -1, workers: int | None = None, **reading: Any
    ) -> Any:
        """As `segment`, but float32 of shape (row, col, class), in the legend's order."""
        return WholeImageMap(
            self,
            lambda at, box: at.predict(box, probabilities=True).probabilities,
            np.float32(0),
            (len(self.legend.classes),),
        )(image, channel_axis, workers, **reading)

    def uncertainty(
        self, image: Any, *, channel_axis: int = -1, workers: int | None = None, **reading: Any
    ) -> Any:
        """As `segment`, but float32: 0 where one class is certain, 1 where two are level."""
        return WholeImageMap(
            self,
            lambda at, box: at.predict(box, uncertainty=True).uncertainty,
            np.float32(0),
        )(image, channel_axis, workers, **reading)

    def embed(
        self, image: Any, *, channel_axis: int = -1, workers: int | None = None, **reading: Any
    ) -> Any:
        """As `segment`, but the extractor's float32 (row, col, feature); NaN at no data."""
        return WholeImageMap(
            self,
            lambda at, box: at.features(box, self.encoder),
            np.float32(np.nan),
            (self.encoder[-1].outputs,),
        )(image, channel_axis, workers, **reading)

    def save(self, path: Path | str) -> None:
        """Write the model file, whole or not at all. Only an earlier model is ever replaced."""
        file.check_target(Path(path))
        with replacing(Path(path)) as draft:
            draft.write_bytes(file.to_bytes(self))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that are saved as the same bytes."""
        return sha256(file.to_bytes(self)).hexdigest()

    def prepare(self, raster: Raster, scale: float | None = None) -> "ModelInput":
        """Check an image, and bring it to the model's pixel size or by the factor ``scale``."""
        scale = working_scale(raster, self.pixel_size_um, scale)
        raster = self.channels.apply(raster) if self.channels else raster
        image = ModelInput.of(self.describer, raster, scale, self)
        if not (sample := scaled_sample(image.source, image.normalisation)).size:
            return image
        if self.gain != 1:
            gain = self._scale.exposure(image.source, image.normalisation, sample)
            if gain != 1:
                image = replace(image, normalisation=image.normalisation.with_gain(gain))
                sample = scaled_sample(image.source, image.normalisation)
        return replace(image, novelty=self._looks.novelty(look_of(sample, self.describer.scaling)))

    def normalisation_for(self, raster: Raster) -> ImageNormalisation:
        return self.describer.normalisation_for(raster)

    def predict(
        self,
        raster: Raster,
        window: Window,
        normalisation: ImageNormalisation,
        *,
        probabilities: bool = False,
        uncertainty: bool = False,
    ) -> Prediction:
        """Read a window with the surroundings it needs; the result is the same in any tiling."""
        window.require_inside(raster.shape, raster.name)
        if not (self.neighbour_weight and (slabs := self.describer.bank.slabs)):
            return self._predict_plane(raster, window, normalisation, probabilities, uncertainty)
        by_plane = self.describer.scaling.per_image

        def score(plane: Raster) -> PlaneScores:
            own = self.normalisation_for(plane) if by_plane else normalisation
            found = self._predict_plane(plane, window, own, True, False)
            assert found.probabilities is not None
            if found.interior is None:
                return PlaneScores(found.probabilities, found.novelty)
            return PlaneScores(np.r_[found.probabilities, found.interior[None]], found.novelty)

        key = self.fingerprint, by_plane or np.concatenate(normalisation).tobytes()
        classes, step = len(self.legend.classes), plane_step_of(raster, slabs)
        scores, interior, valid, novelty = smooth_along_z(
            score, key, raster, window, classes, self.neighbour_weight, step
        )
        whole = Window.whole(window.shape)
        return self._decide(scores, 0, whole, interior, valid, novelty, probabilities, uncertainty)

    def _predict_plane(
        self,
        raster: Raster,
        window: Window,
        normalisation: ImageNormalisation,
        probabilities: bool,
        uncertainty: bool,
    ) -> Prediction:
        spread = self._scorer.spread
        wanted = window.with_margin(spread, raster.shape)
        tile = self.describer.tile(raster, wanted, normalisation, spread=spread)
        scores, grid, region, interior = self._scorer.scores(tile, window)
        inside = window.relative_to(tile.window)
        valid = None if tile.valid is None else tile.valid[inside.slices]
        on_grid = inside.relative_to(Window(*(side << grid for side in region)))
        novelty = self.typical.novelty(tile, window, raster.shape)
        return self._decide(
            scores, grid, on_grid, interior, valid, novelty, probabilities, uncertainty
        )

    def _decide(
        self,
        scores: PlaneStack,
        grid: int,
        window: Window,
        interior: NDArray[np.float32] | None,
        valid: NDArray[np.bool_] | None,
        novelty: float,
        probabilities: bool,
        uncertainty: bool,
    ) -> Prediction:
        """``window`` is in pixels from the first sample of ``scores``."""
        labels, by_class, uncertainty_sum, by_pixel, uncertainties = decide(
            scores,
            grid,
            window,
            np.array(self.legend.numbers, np.float32),
            probabilities=probabilities,
            uncertainty=uncertainty or valid is not None,
        )
        counts = np.zeros(256, np.int64)
        if valid is None:
            counts[list(self.legend.numbers)] = by_class
        else:
            for result in (labels, by_pixel, uncertainties, interior):
                if result is not None:
                    np.copyto(result, 0, where=~valid)
            counts[:] = np.bincount(labels.ravel(), minlength=256)
            uncertainty_sum = float(uncertainties.sum())
        return Prediction(
            labels,
            counts,
            by_pixel if probabilities else None,
            uncertainties if uncertainty else None,
            uncertainty_sum,
            novelty,
            interior,
        )

    @cached_property
    def _scale(self) -> IntensityScale:
        if self.summaries:
            return IntensityScale(self.describer.scaling, self.summaries.levels)
        return IntensityScale.from_scaling(self.describer.scaling)

    @cached_property
    def _looks(self) -> Looks:
        if self.summaries:
            return Looks(self.summaries.looks)
        return Looks.from_scaling(self.describer.scaling, self.describer.names, self.typical)

    @cached_property
    def _scorer(self) -> Scorer:
        pixels = PixelScorer(self.describer.bank, self.encoder + self.classifier, self.smoothing)
        return SpatialScorer(pixels, self.spatial) if self.spatial else pixels


@dataclass(frozen=True)
class ModelInput(PreparedImage):
    """Made by `Model.prepare`."""

    model: Model
    novelty: float = 0.0  # of its look as a whole, which adds to that of each pixel

    def predict(
        self, window: Window, *, probabilities: bool = False, uncertainty: bool = False
    ) -> Prediction:
        """The maps are in the source's pixels; the counts and sums are in the working image's."""
        found = self.model.predict(
            self.working,
            self._working_window(window),
            self.normalisation,
            probabilities=probabilities,
            uncertainty=uncertainty,
        )
        maps = {key: at for key, at in found._asdict().items() if key != "counts" and np.ndim(at)}
        restored: dict[str, Any] = {key: self._restore(at, window) for key, at in maps.items()}
        novelty = found.novelty + self.novelty * int(found.counts[1:].sum())
        return found._replace(**restored, novelty=novelty)


def load(path: Path | str, *, device: str = "cpu") -> Model:
    """Open a model that `Model.save` or ``imgfeat train`` wrote.

    Parameters
    ----------
    path
        The model file, of this release or an earlier one.
    device
        Where pretrained features are computed, such as ``cuda``.
    """
    with file.reading(Path(path), device) as fields:
        return Model(**fields)
