"""Array maths only: one module for each filter family, and the banks made of them."""

from imgfeat.filters.custom import Filter, register_filter

__all__ = ["Filter", "register_filter"]
