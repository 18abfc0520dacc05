"""From labelled images to a model."""

from imgfeat.pipelines.training.job import train

__all__ = ["train"]
