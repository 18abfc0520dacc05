import json
import pickle

import numpy as np
import pytest
from image_reading import noise, read, whole
from numpy.testing import assert_array_equal

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image
from imgfeat.windows import Window

h5py = pytest.importorskip("h5py")


def saved(path, values, keys=None, **options):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(
            f"volume/{len(file.get('volume', ()))}", data=values, **options
        )
        if keys:
            dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in keys]})
    return path


@pytest.mark.parametrize("options", [{}, {"chunks": (1, 7, 64, 2), "compression": "gzip"}])
def test_axes_come_from_ilastiks_tags_and_windows_are_read(tmp_path, options):
    values = noise(3, 20, 300, 2, dtype=np.uint16)
    image = open_image(saved(tmp_path / "a.h5", values, "cxyz", **options))
    assert (image.shape, image.stack) == ((300, 20), {"Z": 2})
    plane, window = pickle.loads(pickle.dumps(image.planes[1])), Window(250, 3, 290, 11)
    assert_array_equal(plane.read(window).values, values[..., 1].T[window.slices], strict=True)


def test_without_tags_a_short_last_axis_holds_channels(tmp_path):
    image = open_image(saved(tmp_path / "a.h5", noise(1, 1, 8, 9, 3)))
    assert_array_equal(whole(*image.planes).values, noise(8, 9, 3))
    path = saved(tmp_path / "b.h5", noise(5, 8, 90))
    assert open_image(path).stack == {"I": 5}
    assert_array_equal(read(path, axes="CYX").values, np.moveaxis(noise(5, 8, 90), 0, 2))


def test_several_images_and_damage_are_named(tmp_path):
    path = saved(saved(tmp_path / "a.h5", noise(8, 9)), noise(8, 9))
    with pytest.raises(ImgfeatError, match="holds 2 arrays"):
        open_image(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ImgfeatError, match="damaged"):
        open_image(path)
