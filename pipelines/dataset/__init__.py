"""Labelled region datasets: folders that fix a split, and that open without imgfeat."""

from imgfeat.files.own_folders import is_dataset
from imgfeat.pipelines.dataset.building import Built, build_dataset
from imgfeat.pipelines.dataset.opening import Dataset, open_dataset

__all__ = ["Built", "Dataset", "build_dataset", "is_dataset", "open_dataset"]
