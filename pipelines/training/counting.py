"""Learning the size of countable things, once the model can map them."""

from collections.abc import Sequence
from dataclasses import replace

from imgfeat.errors import ImgfeatError
from imgfeat.legend import Legend
from imgfeat.model import Model
from imgfeat.objects.learning import TrainingMap, learn_separation
from imgfeat.pipelines.training.image_windows import TrainingImage, TrainingWindow, within
from imgfeat.windows import Window

_MOST_PIXELS, _MARGIN = 2**23, 1024


def class_numbers(legend: Legend, names: Sequence[str]) -> tuple[int, ...]:
    numbers = {entry.name.casefold(): entry.number for entry in legend.classes}
    for name in names:
        if name.casefold() not in numbers:
            raise ImgfeatError(
                f"No class is named {name!r}. Separate one of {', '.join(legend.names)}."
            )
    return tuple(dict.fromkeys(numbers[name.casefold()] for name in names))


def with_separation(
    model: Model, sources: Sequence[TrainingImage], separate: Sequence[int], outlined: Sequence[int]
) -> Model:
    """Without a spatial stage, ``outlined`` classes are told apart by their shape too."""
    if model.spatial is None:
        separate, outlined = list(dict.fromkeys([*separate, *outlined])), ()
    sites = []
    for source in sources:
        row, col = (side // 2 for side in source.raster.shape)
        if (points := source.points) is not None:
            row, col = int(points.row[len(points) // 2]), int(points.col[len(points) // 2])
        window = Window(row, col, row + 1, col + 1).with_margin(_MARGIN, source.raster.shape)
        sites.append(TrainingWindow(source, window))
    maps = (_training_map(model, site) for site in within(sites, _MOST_PIXELS))
    return replace(model, separation=learn_separation(maps, separate=separate, outlined=outlined))


def _training_map(model: Model, site: TrainingWindow) -> TrainingMap:
    found = site.predict(model, uncertainty=True)
    assert found.uncertainty is not None
    return TrainingMap(found.labels, found.uncertainty, found.interior)
