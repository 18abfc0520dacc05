"""The slabs around a plane, against plain NumPy; and what the training makes of volumes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from imgfeat.annotations import labelled_arrays
from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.filters.depth import Slabs
from imgfeat.images import ReadOptions, as_image, in_memory, resampled
from imgfeat.images import slabs as reading
from imgfeat.images.normalisation import ImageNormalisation
from imgfeat.pipelines.training import depth
from imgfeat.pipelines.training.crops import interior_of
from imgfeat.windows import Window

AS_IS = ImageNormalisation((0,), np.zeros(1), np.ones(1))
CUBES = Slabs.for_step(1)
NOISE = np.random.default_rng(0).integers(0, 256, (24, 20, 30), np.uint8)


def planes_of(array, axes="ZYX", size=None):
    return as_image(array, ReadOptions(axes, pixel_size=size)).planes


def slabs_of(raster, slabs=CUBES, normalisation=AS_IS):
    return reading.read_slabs(slabs, raster, Window.whole(raster.shape), normalisation)


def plain_slabs(volume, z):
    padded, means = np.pad(volume, [(10, 10), (0, 0), (0, 0)], "reflect"), []
    for distances in np.r_[1:3], np.r_[3:6], np.r_[6:11]:
        sides = [padded[z + 10 + sign * distances].mean(axis=0) for sign in (-1, 1)]
        means += [np.minimum(*sides), np.maximum(*sides)]
    return np.dstack(means)


@pytest.mark.parametrize("cached_bytes", [0, 2**20])
@pytest.mark.parametrize("count", [2, 5, 24])
def test_slabs_are_the_darker_and_brighter_means_of_the_mirrored_volume(
    count, cached_bytes, monkeypatch
):
    monkeypatch.setattr(reading, "_MOST_CACHED_BYTES", cached_bytes)
    window = Window(3, 5, 17, 21)
    for z, plane in enumerate(planes_of(NOISE[:count])):
        found = reading.read_slabs(CUBES, in_memory(plane), window, AS_IS)
        assert_allclose(found, plain_slabs(NOISE[:count], z)[window.slices], atol=1e-3)


def test_slabs_hold_the_mean_of_the_scaled_channels_of_their_own_time_point():
    film = np.random.default_rng(1).normal(1e9, 1, (12, 2, 3, 8, 9))
    scaling = ImageNormalisation((2, 0), np.array([1e9, 1e9 + 1]), np.array([2.0, 4.0]))
    intensity = (film[:, 1, 2] - 1e9) + 2 * (film[:, 1, 0] - 1e9 - 1)
    found = slabs_of(planes_of(film, "ZTCYX")[2 * 5 + 1], normalisation=scaling)
    assert_allclose(found, plain_slabs(intensity, 5), atol=1e-4)


@pytest.mark.parametrize("step", [0.1, 0.5, 1, 2])
def test_slabs_lie_at_the_same_distances_whatever_the_step(step):
    middle = round(12 / step)
    distances = np.abs(np.arange(-middle, middle + 1.0)) * step
    plane = planes_of(np.tile(distances[:, None, None], (6, 6)), size=(step * 3, 3, 3))[middle]
    assert_allclose(slabs_of(plane)[0, 0, ::2], [1.5, 4, 8], atol=0.3)


def test_a_resampled_plane_reaches_as_far_in_its_new_pixels():
    distances = np.abs(np.arange(-24, 25.0))
    plane = planes_of(np.tile(distances[:, None, None], (8, 8)), size=(1, 1, 1))[24]
    assert_allclose(slabs_of(resampled(plane, 0.5))[0, 0, ::2], [3, 8, 16], atol=0.5)


def test_a_plane_s_own_pixel_stands_in_for_a_neighbour_s_hole():
    volume = NOISE.astype(np.float32)
    filled = volume.copy()
    volume[13, :5], filled[13, :5] = np.nan, volume[12, :5]
    assert_allclose(slabs_of(planes_of(volume)[12]), plain_slabs(filled, 12), atol=1e-3)


def test_features_of_slabs_leave_those_of_the_plane_alone_and_hold_no_nan_beside_holes():
    volume = NOISE.astype(np.float32)
    volume[11:13, 4:9, 4:9] = np.nan
    plane, whole = planes_of(volume)[12], Window.whole(NOISE.shape[1:])
    flat = Describer.fitted([plane])
    deep = replace(flat, bank=depth.with_slabs(flat.bank, CUBES))
    found = deep.run(plane, whole)
    assert_allclose(found[flat.bank.columns_in(deep.bank)], flat.run(plane, whole), atol=1e-5)
    assert (np.isnan(found) == np.isnan(volume[12])).all()
    assert Describer.from_json(deep.to_json()) == deep


@pytest.mark.parametrize("edges", [(1,), (2, 1), (0, 1), (1, float("nan")), tuple(range(1, 99))])
def test_damaged_slabs_are_refused(edges):
    with pytest.raises(ValueError, match="out of range"):
        Slabs(edges, 1.0)


def test_time_and_unnamed_pages_are_never_depth():
    for planes in planes_of(NOISE, "TYX"), planes_of(NOISE, None), planes_of(NOISE[:1]):
        assert depth.slabs_for(planes, None) is None
        with pytest.raises(ImgfeatError, match="not part of a volume"):
            slabs_of(planes[0])


def test_the_interior_of_an_outlined_ball_falls_towards_its_poles():
    z, y, x = np.indices((21, 24, 24)) - 10
    ball = (z**2 + y**2 + x**2 < 81).astype(np.int32) * 7
    examples = labelled_arrays(NOISE[:21, :1, :24] + ball, ball, instances="ball").examples
    shares = depth.section_shares(examples)
    peaks = {e.plane: interior_of(ball[e.plane], shares[e.name]).max() for e in examples}
    assert_allclose([peaks[10], peaks[14], peaks[18]], 254 * (1 - np.r_[0, 16, 64] / 81), atol=12)
