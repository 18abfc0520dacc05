"""The model file: safetensors arrays and one JSON header, with no code in it."""

import json
from collections.abc import Sequence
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
from imgfeat.describing import Describer
from imgfeat.engine.smoothing import WIDEST_GAP, Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.files.atomic import replacing
from imgfeat.filters.bank import DINO_WEIGHTS, Bank, BankEntry
from imgfeat.filters.custom import UnknownFilterError
from imgfeat.images.normalisation import FARTHEST, Scaling
from imgfeat.layers import ACTIVATIONS, Affine, Layer, Layers, Prototypes
from imgfeat.legend import LabelClass, Legend
from imgfeat.model import Model
from imgfeat.model.novelty import FeatureStatistics

FORMAT_VERSION = 1
_KEY = "imgfeat"
_MOST_GAPS = 16
_FLOAT32_RANGE = 1e37
_DAMAGE = (SafetensorError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)

Arrays = dict[str, NDArray[Any]]


def check_target(path: Path) -> None:
    """Only an earlier model is ever replaced, so that a slip cannot destroy an image or labels."""
    if path.is_dir():
        raise ImgfeatError(f"{path} is a folder. Name a file for the model.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if f'"__metadata__":{{"{_KEY}"'.encode() not in file.read(64):
                raise ImgfeatError(f"{path} exists and is not a model. Choose another name.")


def save(model: Model, path: Path) -> None:
    check_target(path)
    with replacing(path) as draft:
        draft.write_bytes(to_bytes(model))


def to_bytes(model: Model) -> bytes:
    arrays: Arrays = {"means": model.typical.means, "deviations": model.typical.deviations}
    header = {
        "version": FORMAT_VERSION,
        "legend": asdict(model.legend),
        "describer": _describer_fields(model.describer),
        "encoder": _stored_layers("encoder", model.encoder, arrays),
        "classifier": _stored_layers("classifier", model.classifier, arrays),
        "smoothing": asdict(model.smoothing),
        "pixel_size_um": model.pixel_size_um,
        "training": dict(model.training),
    }
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    header["checksum"] = _checksum(header, arrays)
    return serialise(arrays, {_KEY: json.dumps(header)})


def load(path: Path | str, *, device: str = "cpu") -> Model:
    """Open a model that `Model.save` or ``imgfeat train`` wrote; ``device`` is for DINOv2."""
    path = Path(path)
    if not path.is_file():
        raise ImgfeatError(f"{path} is not a file. Give the model that `imgfeat train` wrote.")
    try:
        _require(path.stat().st_size <= limits.MOST_MODEL_BYTES, "it is too large")
        with safe_open(path, "numpy") as stored:
            header = json.loads(stored.metadata()[_KEY])
            if header["version"] > FORMAT_VERSION:
                raise ImgfeatError(
                    f"{path} has model format {header['version']}, and this imgfeat reads up to "
                    f"{FORMAT_VERSION}. Upgrade imgfeat."
                )
            names = stored.keys()
            arrays = {name: stored.get_tensor(name) for name in names}
        _require(header.pop("checksum") == _checksum(header, arrays), "its checksum is wrong")
        model = _model(header, arrays)
        return replace(model, describer=replace(model.describer, device=device))
    except ImgfeatError:
        raise
    except UnknownFilterError as error:
        raise ImgfeatError(f"{path} cannot be used: {error}.") from error
    except (*_DAMAGE, RecursionError) as error:
        raise ImgfeatError(
            f"{path} is damaged or is not an imgfeat model ({error}). Copy it again, or retrain."
        ) from error


def describer_to_json(describer: Describer) -> str:
    return json.dumps(_describer_fields(describer))


def describer_from_json(text: str) -> Describer:
    try:
        return _describer(json.loads(text))
    except _DAMAGE as error:
        raise ImgfeatError(f"The stored filter bank cannot be used: {error}.") from error


def _describer_fields(describer: Describer) -> dict[str, Any]:
    weights = {"weights": DINO_WEIGHTS} if describer.bank.is_pretrained else {}
    return {"filters": describer.bank.entries, "scaling": asdict(describer.scaling), **weights}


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


def _checksum(header: dict[str, Any], arrays: Arrays) -> int:
    checksum = crc32(json.dumps(header).encode())
    for name in sorted(arrays):
        checksum = crc32(arrays[name].tobytes(), checksum)
    return checksum


# The kernels trust sizes without checking them, so everything below is checked here.


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _whole(numbers: Sequence[Any], lowest: int, highest: int) -> bool:
    return all(type(number) is int and lowest <= number <= highest for number in numbers)


def _model(header: dict[str, Any], arrays: Arrays) -> Model:
    _require(
        all(array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays.values()),
        "some weights are not numbers",
    )
    legend, describer = _legend(header["legend"]), _describer(header["describer"])
    features = len(describer.names)
    encoder = _layers("encoder", header["encoder"], arrays, features)
    classifier = _layers("classifier", header["classifier"], arrays, encoder[-1].outputs)
    _require(classifier[-1].outputs == len(legend.classes), "its classes do not fit its weights")
    typical = FeatureStatistics(arrays["means"], arrays["deviations"])
    _require(typical.means.shape == typical.deviations.shape == (features,), "bad statistics")
    smoothing = Smoothing(**header["smoothing"] | {"gaps": tuple(header["smoothing"]["gaps"])})
    _require(
        _whole(smoothing.gaps, 1, WIDEST_GAP)
        and len(smoothing.gaps) <= _MOST_GAPS
        and 0 <= smoothing.edge <= 1e6
        and 0.1 <= smoothing.power <= 10,
        "bad smoothing",
    )
    size = header["pixel_size_um"]
    _require(size is None or (isfinite(size) and size > 0), "bad pixel size")
    return Model(
        legend, describer, encoder, classifier, smoothing, typical, size, dict(header["training"])
    )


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


def _describer(fields: dict[str, Any]) -> Describer:
    stored = fields["scaling"]
    scaling = Scaling(
        **stored | {name: tuple(stored[name]) for name in ("channels", "means", "deviations")}
    )
    spreads = (*scaling.deviations, scaling.typical_contrast)
    _require(
        1 <= len(scaling.channels) <= limits.MOST_CHANNELS
        and len(scaling.channels) == len(scaling.means) == len(scaling.deviations)
        and all(isinstance(name, str) for name in scaling.channels)
        and scaling.depth in ("8-bit", "16-bit", "32-bit", "64-bit", "float")
        and 1 <= scaling.farthest <= FARTHEST
        and all(abs(mean) < _FLOAT32_RANGE for mean in scaling.means)
        and all(1 / _FLOAT32_RANGE < spread < _FLOAT32_RANGE for spread in spreads),
        "bad scaling",
    )
    bank = Bank(scaling.channels, tuple(BankEntry(*entry) for entry in fields["filters"]))
    _require(not bank.is_pretrained or fields["weights"] == DINO_WEIGHTS, "unknown weights")
    return Describer(bank, scaling)


def _layers(part: str, stored: list[dict[str, Any]], arrays: Arrays, inputs: int) -> Layers:
    layers: list[Layer] = []
    for index, fields in enumerate(stored):
        name = f"{part}.{index}"
        layer: Layer
        if "activation" in fields:
            layer = Affine(arrays[f"{name}.weights"], arrays[f"{name}.bias"], fields["activation"])
            fits = layer.weights.shape == (*layer.bias.shape, inputs) and layer.bias.ndim == 1
            fits = fits and layer.activation in ACTIVATIONS
        else:
            points, values = arrays[f"{name}.points"], arrays[f"{name}.values"]
            layer = Prototypes(points, values, fields["neighbours"])
            fits = points.shape == (len(values), inputs) and values.ndim == 2
            fits = fits and _whole([layer.neighbours], 1, len(points))
        _require(fits and layer.outputs, f"layer {name} does not fit")
        layers.append(layer)
        inputs = layer.outputs
    return tuple(layers)
