"""The map on screen, in the class numbers of the labels, and its objects."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imgfeat.images.raster import Raster
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.viewing import TILE_SIDE
from imgfeat.legend import Labels
from imgfeat.model import Model
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.learning import TrainingMap, learn_separation
from imgfeat.objects.separation import Separation, is_among
from imgfeat.objects.watershed import ObjectMaps, find_objects
from imgfeat.pipelines.studio_session.overlays import Overlays
from imgfeat.windows import Window, tiles

_SIZING_SIDE = 1024


@dataclass(frozen=True)
class ShownMap:
    overlays: Overlays
    model: Model
    place: PlaneId
    shape: tuple[int, int]
    numbers: Mapping[int, int]  # of the labels' classes, by the model's; others stay unlabelled
    countable: frozenset[int]  # among the labels' classes

    def classes(self, window: Window) -> Labels:
        """Read from whole tiles, which are those that the page has asked for already."""
        starts = (edge - edge % TILE_SIDE for edge in window[:2])
        ends = (edge + -edge % TILE_SIDE for edge in window[2:])
        tiled = Window(*starts, *ends).with_margin(0, self.shape)
        own = self.overlays.read(self.model, self.place, "prediction", tiled, 1)
        table = np.array([self.numbers.get(number, 0) for number in range(256)], np.uint8)
        return table[own[window.relative_to(tiled).slices]]

    def objects(self, window: Window) -> NDArray[np.uint32]:
        """The objects of the countable classes, with touching ones parted; 0 elsewhere."""
        counted = tuple(own for own, number in self.numbers.items() if number in self.countable)
        if not counted:
            return np.zeros(window.shape, np.uint32)
        image = self.overlays.model_input(self.model, self.place)
        separation = with_separation(self.model, counted, [image.source]).separation
        assert separation is not None
        labels, cues = np.zeros((2, 1, *window.shape), np.uint8)
        for part in tiles(window.shape, TILE_SIDE):
            found = image.predict(part.shift(*window[:2]), uncertainty=True)
            assert found.uncertainty is not None
            labels[0][part.slices] = found.labels
            cues[0][part.slices] = separation.cues(found.labels, found.uncertainty, found.interior)
        maps = ObjectMaps(labels, cues, scale=image.working.shape[1] / self.shape[1])
        with Scratch() as scratch:
            objects = find_objects(maps, separation.classes, separation, scratch)[:, :, :]
        # Holes that the separation has filled stay open, as they are on screen.
        return np.asarray(objects[0] * is_among(labels[0], counted))


def with_separation(model: Model, counted: Collection[int], samples: Iterable[Raster]) -> Model:
    """The model, able to count these classes too; their size is taken from its maps of samples."""
    own = model.separation or Separation(())
    if not (others := sorted(set(counted) - set(own.classes))):
        return model

    def training_map(raster: Raster) -> TrainingMap:
        working = model.prepare(raster).working
        found = model.prepare(working, 1).predict(
            Window.middle(working.shape, _SIZING_SIDE), uncertainty=True
        )
        assert found.uncertainty is not None
        return TrainingMap(found.labels, found.uncertainty)

    learnt = learn_separation(map(training_map, samples), separate=others)
    return replace(model, separation=Separation(own.countables + learnt.countables))
