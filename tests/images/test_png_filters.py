"""The quick PNG decoder against libpng."""

import zlib

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_mask
from imgfeat.images.readers import png
from imgfeat.windows import Window


def encode(lines, cols, bits=8, colour=0, rows=None):
    header = png._HEADER.pack(cols, rows or len(lines), bits, colour, 0, 0, 0)
    return png._assemble((b"IHDR", header), (b"IDAT", zlib.compress(lines.tobytes())))


def read(encoded, folder):
    (path := folder / "image.png").write_bytes(encoded)
    image = open_mask(path)
    return image.read(Window.whole(image.shape))


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour", "samples"), [(0, 1), (2, 3), (4, 2), (6, 4)])
@pytest.mark.parametrize(("rows", "cols", "highest"), [(60, 37, 256), (60, 37, 3), (5, 1, 256)])
def test_any_bytes_under_any_filters_give_what_libpng_gives(
    tmp_path, monkeypatch, bits, colour, samples, rows, cols, highest
):
    random = np.random.default_rng(0)
    lines = random.integers(0, highest, (rows, 1 + cols * samples * bits // 8), np.uint8)
    lines[:, 0] = (np.arange(rows) + colour) % 5  # small values make ties for Paeth's predictor
    expected = imagecodecs.png_decode(encoded := encode(lines, cols, bits, colour))
    monkeypatch.setattr(imagecodecs, "png_decode", None)
    assert_array_equal(read(encoded, tmp_path), expected)


def test_surplus_rows_are_ignored_as_viewers_do(tmp_path):
    lines = np.array([[0, 1, 2], [0, 3, 4], [0, 5, 6]], np.uint8)
    assert read(encode(lines, 2, rows=2), tmp_path).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("second_filter", "rows"), [(5, 2), (0, 3)])
def test_an_unknown_filter_or_missing_rows_are_damage(tmp_path, second_filter, rows):
    lines = np.array([[0, 1, 2], [second_filter, 3, 4]], np.uint8)
    with pytest.raises(ImgfeatError, match="damaged"):
        read(encode(lines, 2, rows=rows), tmp_path)
