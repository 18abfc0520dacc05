"""Files from instruments and other programs, against the readings that came with them."""

import numpy as np
import pytest
from image_reading import read, whole
from numpy.testing import assert_array_equal

from imgfeat.images import find_images, open_image


@pytest.mark.parametrize(
    ("name", "sizes_um"),
    [
        ("b2r.zarr", [0.5] * 4),
        ("label_first.ome.tif", [None, None]),
        ("multi_zoom.ome.tif", [0.5, 0.125]),
        ("plate.zarr", [0.5]),
        ("s_c1.ome.tif", [0.3]),
        ("unit_angstrom.tif", [0.25e-4]),
    ],
)
def test_each_image_has_its_pixel_size(data, name, sizes_um):
    images = map(open_image, find_images(data / "faults" / name))
    assert [image.geometry.pixel_size_um for image in images] == pytest.approx(sizes_um)


@pytest.mark.parametrize(
    ("name", "epsg"),
    [
        ("esriflavour3857.tif", 3857),
        ("w4547.png", 4547),
        ("stats.jpg", 32631),
        ("pamcrs.tif", 32631),
    ],
)
def test_each_map_covers_its_area(data, name, epsg):
    pytest.importorskip("rasterio")
    image = open_image(data / "faults" / name)
    assert image.georeference.epsg == epsg
    assert 200 * 300 * (image.geometry.pixel_size_um / 1e6) ** 2 == pytest.approx(15_000, rel=1e-3)


def test_lookup_tables_and_a_mask(data):
    plain, inverted = (read(data / f"faults/lut16_{kind}.tif") for kind in ("plain", "inverted"))
    assert_array_equal(inverted.values, plain.values)
    assert read(data / "faults/lut_hilo.tif").values.shape == (64, 64, 1)
    assert read(data / "faults/msk.tif").valid.all(axis=0).tolist() == [False] * 150 + [True] * 150


@pytest.mark.parametrize(
    ("name", "module", "series", "stack", "shape", "mean", "size_um"),
    [
        ("cluster.nd2", "nd2", 0, {"T": 3, "Z": 10}, (31, 38, 2), 68.38, 0.1678),
        ("one-plane.czi", "pylibCZIrw", 0, {}, (325, 475, 1), 3651.56, 1.0833),
        ("wavelength-sweep.lif", "liffile", 0, {}, (64, 64, 20), 6.68, 0.1048),
        ("wavelength-sweep.lif", "liffile", 1, {}, (64, 64, 15), 24.18, 0.1048),
        ("wavelength-sweep.lif", "liffile", 2, {"T": 2, "Z": 11}, (64, 64, 10), 5.38, 0.1048),
    ],
)
def test_makers_files(data, name, module, series, stack, shape, mean, size_um):
    library = pytest.importorskip(module)
    image = open_image(find_images(data / "vendor" / name)[series])
    values = np.array([whole(plane).values for plane in image.planes])
    assert (image.stack, values.shape[1:]) == (stack, shape)
    assert values.mean() == pytest.approx(mean, abs=0.005)
    assert image.geometry.pixel_size_um == pytest.approx(size_um, abs=5e-5)
    if module == "nd2":
        assert_array_equal(
            values[13].transpose(2, 0, 1), library.imread(data / "vendor" / name)[1, 3]
        )
    elif series == 2:
        stored = library.imread(data / "vendor" / name, image=2)
        assert_array_equal(values[13].transpose(2, 0, 1), stored[1, :, 2])
