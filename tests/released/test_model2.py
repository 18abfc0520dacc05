"""Models of format 2 give what they gave when they were written."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

import imgfeat

FOLDER = Path(__file__).parent / "v2/models"


@pytest.mark.parametrize("name", ["cells", "grains"])
def test_the_probabilities_are_the_same(name):
    found = imgfeat.load(FOLDER / f"{name}.imgfeat").probabilities(FOLDER / f"{name}.ome.tif")
    expected = tifffile.imread(FOLDER / f"{name}-probabilities.tif")
    assert np.ptp(expected) > 200
    assert_allclose(255 * found, expected, atol=0.6)


def test_the_objects_are_the_same(tmp_path):
    imgfeat.segment(FOLDER / "cells.imgfeat", FOLDER / "cells.ome.tif", tmp_path, objects=True)
    found, expected = (
        tifffile.imread(path)
        for path in (*tmp_path.glob("instances/*.tif"), FOLDER / "cells-objects.tif")
    )
    assert found.max() == expected.max() > 3
    assert np.mean(found == expected) > 0.995  # a processor's rounding may move a border
