import numpy as np
import pytest

from imgfeat.images.label_pictures import miniature, piece_of
from imgfeat.windows import tiles


@pytest.mark.parametrize("side", [333, 5000])
def test_thin_strokes_stay_in_sight_and_in_place_in_any_tiling(side):
    labels, expected = np.zeros((2000, 1500), np.uint8), np.zeros((400, 300), np.uint8)
    labels[1001, 200:900], labels[:500, :100] = 3, 1
    expected[200, 40:180], expected[:100, :20] = 3, 1
    pieces = [piece_of(labels[w.slices], w, labels.shape) for w in tiles(labels.shape, side)]
    assert (miniature(pieces, labels.shape, expected.shape) == expected).all()
