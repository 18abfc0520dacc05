"""Find a region in a whole collection of images."""

from imgfeat.index.collection import Changes
from imgfeat.index.examples import Hit, Region
from imgfeat.pipelines.indexing.index import Index

__all__ = ["Changes", "Hit", "Index", "Region"]
