"""Find a region in a whole collection of images."""

from imgfeat.index.query import Hit, Region
from imgfeat.index.source_files import Changes
from imgfeat.pipelines.indexing.index import Index

__all__ = ["Changes", "Hit", "Index", "Region"]
