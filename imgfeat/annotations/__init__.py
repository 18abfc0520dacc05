"""Labels as users have them, paired with their images and read in one numbering."""

from imgfeat.annotations.arrays import labelled_arrays
from imgfeat.annotations.labelled import Example, LabelledImages, LabelSource, ObjectSource
from imgfeat.annotations.loading import load_labelled

__all__ = [
    "Example",
    "LabelSource",
    "LabelledImages",
    "ObjectSource",
    "labelled_arrays",
    "load_labelled",
]
