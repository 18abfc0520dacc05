"""Segment images, build region datasets and search collections from a few strokes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from imgfeat.version import __version__ as __version__

if TYPE_CHECKING:
    from imgfeat.errors import ImgfeatError as ImgfeatError
    from imgfeat.model import Model as Model
    from imgfeat.model import load as load
    from imgfeat.pipelines.checking.sampling import sample_points as sample_points
    from imgfeat.pipelines.checking.scoring import score_points as score_points
    from imgfeat.pipelines.dataset import build_dataset as build_dataset
    from imgfeat.pipelines.dataset.exporting import export_dataset as export_dataset
    from imgfeat.pipelines.dataset.tensors import TorchDataset as TorchDataset
    from imgfeat.pipelines.evaluation import evaluate as evaluate
    from imgfeat.pipelines.indexing import Index as Index
    from imgfeat.pipelines.segmenting import segment as segment
    from imgfeat.pipelines.segmenting.features import write_features as write_features
    from imgfeat.pipelines.training import train as train

# Loaded on first use, so that segmenting never pays for importing torch.
_HOMES = {
    "ImgfeatError": "imgfeat.errors",
    "Index": "imgfeat.pipelines.indexing",
    "Model": "imgfeat.model",
    "TorchDataset": "imgfeat.pipelines.dataset.tensors",
    "build_dataset": "imgfeat.pipelines.dataset",
    "evaluate": "imgfeat.pipelines.evaluation",
    "export_dataset": "imgfeat.pipelines.dataset.exporting",
    "load": "imgfeat.model",
    "sample_points": "imgfeat.pipelines.checking.sampling",
    "score_points": "imgfeat.pipelines.checking.scoring",
    "segment": "imgfeat.pipelines.segmenting",
    "train": "imgfeat.pipelines.training",
    "write_features": "imgfeat.pipelines.segmenting.features",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'imgfeat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
