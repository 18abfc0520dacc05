"""Segment images, build region datasets and search collections from a few strokes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from imgfeat.errors import ImgfeatError as ImgfeatError

__version__ = "0.1.0"

# Loaded on first use, so that segmenting never pays for importing torch.
_HOMES = {
    "ImgfeatError": "imgfeat.errors",
    "Index": "imgfeat.pipelines.indexing",
    "Model": "imgfeat.model",
    "build_dataset": "imgfeat.pipelines.dataset",
    "evaluate": "imgfeat.pipelines.evaluation",
    "load": "imgfeat.model_file",
    "segment": "imgfeat.pipelines.segmenting",
    "train": "imgfeat.pipelines.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'imgfeat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
