"""Splitting labelled pixels into learn, validation and test regions that are truly apart."""

from imgfeat.regions.centres import k_centres, nearest_centre
from imgfeat.regions.roles import SETS, Role
from imgfeat.regions.thesis import thesis_split

__all__ = ["SETS", "Role", "k_centres", "nearest_centre", "thesis_split"]
