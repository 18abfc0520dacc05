"""Array maths only: one module for each filter family, and the banks made of them."""

from imgfeat.filters.sources import Filter, register_filter

__all__ = ["Filter", "register_filter"]
