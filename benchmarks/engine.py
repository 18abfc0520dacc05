"""Where `segment` spends a pixel's time on one core, beside that core's rate of multiply-adds."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

import imgfeat
from benchmarks.measuring import Workspace, linked, seconds_of
from imgfeat.engine.packed_network import pack
from imgfeat.images import in_memory, open_raster
from imgfeat.images.raster import Raster
from imgfeat.layers import Affine, Layers, fold_layers
from imgfeat.model import Model
from imgfeat.pipelines.segmenting import segment
from imgfeat.windows import Window

_FILES = {"scenes": 1430, "aerial": 120, "membranes": 400}


def run(workspace: Workspace) -> dict[str, float]:
    square = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        per_ns = square.size**1.5 / seconds_of(lambda: square @ square, 7) / 1e9
    figures = {"blas_multiply_adds_per_ns": per_ns}
    for task in _FILES:
        model = imgfeat.load(workspace.model(task))
        found = _nanoseconds(workspace, task, model) | {"multiply_adds": _multiply_adds(model)}
        found["diabolo_at_blas_rate_ns"] = found["multiply_adds"] / per_ns
        figures |= {f"{task}_{name}": value for name, value in found.items()}
    return figures


def _multiply_adds(model: Model) -> float:
    """Of the diabolo, for each pixel."""
    bank, (first, *later) = model.describer.bank, fold_layers(model.encoder + model.classifier)
    sizes = sum(layer.inputs * layer.outputs for layer in later)
    return float(first.outputs * (0.25**bank.feature_grids).sum() + sizes / 4**bank.finest_grid)


def _nanoseconds(workspace: Workspace, task: str, model: Model) -> dict[str, float]:
    """For each pixel; the stages are differences between longer and shorter jobs."""
    bank, files = model.describer.bank, workspace.test_images(task)
    one_sum = (Affine(np.ones((1, len(bank.names))), np.zeros(1)),)
    seconds, pixels = np.zeros(6), 0
    for path in files:
        seconds += _stages(model, open_raster(path), one_sum)
        pixels += np.prod(open_raster(path).shape)
    decoding, pyramid, filters, fused, pixelwise, predicting = seconds / pixels * 1e9
    megapixels = linked(files, _FILES[task], folder := workspace.scratch / task)
    segment(model, files[0], workspace.scratch / f"{task}-warm-up")
    out = workspace.scratch / f"{task}-maps"
    whole = seconds_of(lambda: segment(model, folder, out, workers=1)) / megapixels * 1e3
    return {
        "decoding_ns": decoding,
        "pyramid_and_filters_ns": pyramid + filters,
        "diabolo_ns": fused - filters,
        "smoothing_and_deciding_ns": pixelwise - fused - pyramid,
        "spatial_stage_ns": predicting - pixelwise,
        "writing_and_records_ns": whole - predicting - decoding,
        "whole_ns": whole,
    }


def _stages(model: Model, file: Raster, one_sum: Layers) -> list[float]:
    raster, window, bank = in_memory(file), Window.whole(file.shape), model.describer.bank
    normalisation = model.normalisation_for(raster)
    tile = model.describer.tile(raster, window, normalisation)
    region = tile.covering(window, bank.finest_grid)
    trivial, real = pack(bank, one_sum), pack(bank, model.encoder + model.classifier, softmax=True)
    plain = replace(model, spatial=None)
    jobs = (
        lambda: file.read(window),
        lambda: model.describer.tile(raster, window, normalisation),
        lambda: tile.run(trivial, bank.finest_grid, region),
        lambda: tile.run(real, bank.finest_grid, region),
        lambda: plain.predict(raster, window, normalisation),
        lambda: model.predict(raster, window, normalisation),
    )
    return [seconds_of(job, 5) for job in jobs]
