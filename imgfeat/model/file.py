"""The model file: safetensors arrays and one JSON header, with no code in it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from math import isfinite
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from imgfeat import limits
from imgfeat.describing import DAMAGE, Describer
from imgfeat.engine.smoothing import Smoothing
from imgfeat.engine.spatial import SpatialStage
from imgfeat.errors import ImgfeatError
from imgfeat.filters.sources import FilterError
from imgfeat.layers import Affine, Convolution, Layer, Layers, Prototypes
from imgfeat.legend import LabelClass, Legend
from imgfeat.model.channel_choice import ChannelChoice
from imgfeat.model.image_summaries import ImageSummaries
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.objects.separation import Separation

FORMAT_VERSION = 2
_KEY = "imgfeat"
_STAGE_PARTS = "down", "up", "head"

Arrays = dict[str, NDArray[Any]]


def check_target(path: Path) -> None:
    """Only an earlier model is ever replaced, so that a slip cannot destroy an image or labels."""
    if path.is_dir():
        raise ImgfeatError(f"{path} is a folder. Name a file for the model.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if f'"__metadata__":{{"{_KEY}"'.encode() not in file.read(64):
                raise ImgfeatError(f"{path} exists and is not a model. Choose another name.")


def to_bytes(model: Any) -> bytes:
    """The file's content for a `Model`, which this module cannot import."""
    arrays: Arrays = asdict(model.typical)
    header = {
        "version": FORMAT_VERSION,
        "legend": asdict(model.legend),
        "describer": model.describer.to_fields(),
        "encoder": _stored_layers("encoder", model.encoder, arrays),
        "classifier": _stored_layers("classifier", model.classifier, arrays),
        "smoothing": asdict(model.smoothing),
        "spatial": model.spatial and _stored_stage(model.spatial, arrays),
        "separation": model.separation and model.separation.to_json(),
        "pixel_size_um": model.pixel_size_um,
        "training": dict(model.training),
    }
    further = {
        "channels": model.channels and asdict(model.channels),
        "favoured": dict(model.favoured),
        "gain": model.gain,
        "neighbour_weight": model.neighbour_weight,
    }
    header |= {key: value for key, value in further.items() if value}
    arrays |= asdict(model.summaries) if model.summaries else {}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    header["checksum"] = _checksum(header, arrays)
    return serialise(arrays, {_KEY: json.dumps(header)})


@contextmanager
def reading(path: Path, device: str) -> Iterator[dict[str, Any]]:
    """The fields of a `Model`. What goes wrong with them in the block is blamed on the file."""
    if not path.is_file():
        raise ImgfeatError(f"{path} is not a file. Give the model that `imgfeat train` wrote.")
    try:
        _require(path.stat().st_size <= limits.MOST_MODEL_BYTES, "it is too large")
        with safe_open(path, "numpy") as stored:
            header, names = json.loads(stored.metadata()[_KEY]), stored.keys()
            arrays = {name: stored.get_tensor(name) for name in names}
        if header["version"] <= FORMAT_VERSION:
            _require(header.pop("checksum") == _checksum(header, arrays), "its checksum is wrong")
            yield _fields(header, arrays, device)
            return
    except FilterError as error:
        raise ImgfeatError(f"{path} cannot be used: {error}.") from error
    except (SafetensorError, *DAMAGE) as error:
        raise ImgfeatError(
            f"{path} is damaged or is not an imgfeat model ({error}). Copy it again, or retrain."
        ) from error
    raise ImgfeatError(
        f"{path} has model format {header['version']}, and this imgfeat reads up to "
        f"{FORMAT_VERSION}. Upgrade imgfeat."
    )


def _stored_layers(part: str, layers: Layers, arrays: Arrays) -> list[dict[str, Any]]:
    stored: list[dict[str, Any]] = []
    for index, layer in enumerate(layers):
        if isinstance(layer, Affine):
            arrays |= {f"{part}.{index}.weights": layer.weights, f"{part}.{index}.bias": layer.bias}
            stored.append({"activation": layer.activation})
        else:
            arrays[f"{part}.{index}.points"] = layer.points
            arrays[f"{part}.{index}.values"] = layer.values
            stored.append({"neighbours": int(layer.neighbours)})
    return stored


def _stored_stage(stage: SpatialStage, arrays: Arrays) -> dict[str, Any]:
    for part in _STAGE_PARTS:
        for index, layer in enumerate(getattr(stage, part)):
            arrays |= {f"spatial.{part}.{index}.{key}": each for key, each in vars(layer).items()}
    counts = {part: len(getattr(stage, part)) for part in _STAGE_PARTS}
    return counts | {"diabolo_weight": stage.diabolo_weight, "smoothing": asdict(stage.smoothing)}


def _checksum(header: dict[str, Any], arrays: Arrays) -> int:
    checksum = crc32(json.dumps(header).encode())
    for name in sorted(arrays):
        checksum = crc32(arrays[name].tobytes(), checksum)
    return checksum


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _whole(numbers: Sequence[Any], lowest: int, highest: int) -> bool:
    return all(type(number) is int and lowest <= number <= highest for number in numbers)


def _fields(header: dict[str, Any], arrays: Arrays, device: str) -> dict[str, Any]:
    _require(
        all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays.values()),
        "some weights are not numbers",
    )
    size, spatial, separation = (
        header["pixel_size_um"],
        header.get("spatial"),
        header.get("separation"),
    )
    _require(size is None or (isfinite(size) and size > 0), "bad pixel size")
    _require(0 <= (weight := header.get("neighbour_weight", 0.0)) <= 1, "bad smoothing along z")
    channels, gain = header.get("channels"), header.get("gain")
    summaries = ImageSummaries(arrays["levels"], arrays["looks"]) if "levels" in arrays else None
    return {
        "summaries": summaries,
        "channels": None if channels is None else ChannelChoice.from_fields(channels),
        "favoured": {name: float(odds) for name, odds in header.get("favoured", {}).items()},
        "gain": None if gain is None else float(gain),
        "legend": _legend(header["legend"]),
        "describer": replace(Describer.from_fields(header["describer"]), device=device),
        "encoder": _layers("encoder", header["encoder"], arrays),
        "classifier": _layers("classifier", header["classifier"], arrays),
        "smoothing": _smoothing(header["smoothing"]),
        "spatial": None if spatial is None else _stage(spatial, arrays),
        "separation": None if separation is None else Separation.from_json(separation),
        "typical": FeatureStatistics(arrays["means"], arrays["deviations"]),
        "pixel_size_um": size,
        "neighbour_weight": weight,
        "training": dict(header["training"]),
    }


def _smoothing(fields: dict[str, Any]) -> Smoothing:
    return Smoothing(tuple(fields["gaps"]), fields["edge"], fields["power"])


def _stage(fields: dict[str, Any], arrays: Arrays) -> SpatialStage:
    down, up, head = (
        tuple(
            Convolution(*(arrays[f"spatial.{part}.{index}.{key}"] for key in ("weights", "bias")))
            for index in range(fields[part])
        )
        for part in _STAGE_PARTS
    )
    return SpatialStage(down, up, head, fields["diabolo_weight"], _smoothing(fields["smoothing"]))


def _legend(fields: dict[str, Any]) -> Legend:
    classes = tuple(LabelClass(n, name, tuple(colour)) for n, name, colour in fields["classes"])
    legend = Legend(classes, fields["background"])
    _require(
        len(classes) > 1
        and _whole(legend.numbers, 1, 255)
        and list(legend.numbers) == sorted(set(legend.numbers))
        and legend.background in (None, *legend.numbers)
        and all(isinstance(name, str) for name in legend.names)
        and all(len(entry.colour) == 3 and _whole(entry.colour, 0, 255) for entry in classes),
        "bad classes",
    )
    return legend


def _layers(part: str, stored: list[dict[str, Any]], arrays: Arrays) -> Layers:
    def layer(name: str, fields: dict[str, Any]) -> Layer:
        if "activation" in fields:
            return Affine(arrays[f"{name}.weights"], arrays[f"{name}.bias"], fields["activation"])
        return Prototypes(arrays[f"{name}.points"], arrays[f"{name}.values"], fields["neighbours"])

    return tuple(layer(f"{part}.{index}", fields) for index, fields in enumerate(stored))
