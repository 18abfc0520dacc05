import numpy as np
import pytest
from object_scenes import balls, blobs, measured
from pytest import approx  # noqa: PT013
from scipy import ndimage
from skimage import measure, segmentation

from imgfeat.images import Geometry


def noise(shape, dtype=np.uint16):
    return np.random.default_rng(0).uniform(60_000, 60_050, (*shape, 2)).astype(dtype)


@pytest.mark.parametrize(("sigma", "dtype"), [(0.8, np.uint16), (3, np.float64)])
def test_an_images_measurements_are_those_of_regionprops(any_blocks, sigma, dtype):
    labels = blobs(1, sigma)
    pixels = noise(labels.shape, dtype)
    numbers, table = measured(labels, pixels)
    regions = measure.regionprops(numbers[0], pixels[0])
    assert table["object"].tolist() == [region.label for region in regions]
    for at, region in enumerate(regions):
        row = {name: column[at] for name, column in table.items()}
        assert (row["label"], row["area_px"]) == (labels[0][tuple(region.coords[0])], region.area)
        assert (row["centroid_y"] - 0.5, row["centroid_x"] - 0.5) == approx(
            region.centroid, abs=1e-3
        )
        top, left = row["top"], row["left"]
        assert (top, left, top + row["height"], left + row["width"]) == region.bbox
        assert row["touches_edge"] == (
            0 in (top, left) or region.bbox[2] == 41 or region.bbox[3] == 53
        )
        assert row["perimeter_px"] == approx(region.perimeter_crofton, abs=1e-3)
        assert row["major_axis_px"] == approx(region.axis_major_length, abs=1e-3)
        assert row["minor_axis_px"] == approx(region.axis_minor_length, abs=1e-3)
        assert row["holes"] == 1 - region.euler_number
        if region.eccentricity > 0.1:
            turn = np.radians(row["orientation_deg"] - 90) - region.orientation
            assert np.sin(turn) == approx(0, abs=1e-3)
        values = pixels[numbers == region.label].astype(float)
        for name in ("mean", "sum", "std", "min", "max"):
            found = [row[f"channel{n}_{name}"] for n in (1, 2)]
            assert found == approx(getattr(values, name)(axis=0), rel=1e-6)


def test_a_volumes_measurements_are_those_of_regionprops(any_blocks):
    labels = blobs(1, 1.5, (9, 20, 25))
    pixels = noise(labels.shape)
    geometry = Geometry((20, 25), {"Z": 9}, {"X": 0.5, "Y": 0.5, "Z": 1.5})
    numbers, table = measured(labels, pixels, geometry=geometry, plane_step=3)
    regions = measure.regionprops(numbers, pixels, spacing=(1.5, 0.5, 0.5))
    assert table["volume_um3"] == approx([region.area for region in regions])
    assert table["major_axis_um"] == approx([r.axis_major_length for r in regions], abs=1e-4)
    assert table["channel2_mean"] == approx([region.intensity_mean[1] for region in regions])
    assert (table["centroid_z"] - 0.5) * 1.5 == approx([r.centroid[0] for r in regions], abs=1e-3)
    assert (table["front"] + table["depth"]).tolist() == [region.bbox[3] for region in regions]


@pytest.mark.parametrize("plane_step", [1, 2.5])
def test_a_balls_surface_and_axes_are_unbiased(plane_step):
    ball = balls((int(40 / plane_step), 40, 40), [(19.3, 19.6, 20.2)], 15, plane_step)
    _, table = measured(ball, plane_step=plane_step)
    assert table["surface_px"] == approx([4 * np.pi * 15**2], rel=0.015)
    assert table["sphericity"] == approx([1], abs=0.015)
    assert [table[f"{n}_axis_px"][0] for n in ("major", "middle", "minor")] == approx(
        [30] * 3, 0.02
    )


def test_pixels_without_data_are_left_out_of_the_values():
    pixels = np.array([[[1.0, np.nan, 3.0, 9.0, np.nan]]])
    _, table = measured(np.array([[[1, 1, 1, 0, 1]]]), pixels)
    assert np.array_equal(table["channel1_mean"], [2, np.nan], equal_nan=True)


def test_a_ring_is_shared_within_a_class_and_lies_over_other_classes(any_blocks):
    nuclei = balls((1, 40, 60), [(0, 9, 20), (0, 14, 34)], 5)
    labels = np.where(nuclei > 0, 2, 3)
    labels[0, :, :14] = 0
    pixels = noise(labels.shape)
    numbers, table = measured(labels, pixels, classes=(2, 3), ring=4)
    rings = (segmentation.expand_labels(numbers * (labels == 2), 4)) * (labels == 3)
    for number in (2, 3):
        assert table["ring_px"][number - 1] == (rings == number).sum()
        assert table["channel1_ring_mean"][number - 1] == approx(
            pixels[rings == number][:, 0].mean()
        )


def bars(shape, ends, radius):
    """Lines with round ends."""
    centre = np.zeros(shape, bool)
    for start, stop in ends:
        centre[tuple(np.linspace(start, stop, 999).round().astype(int).T)] = True
    return ndimage.distance_transform_edt(~centre) <= radius


@pytest.mark.parametrize("degrees", [0, 12, 22.5, 45, 70])
def test_a_lines_length_and_width_are_unbiased_at_any_angle(degrees):
    rows, cols = np.indices((150, 150)) - 74.8
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    bar = (abs(cols * cos + rows * sin) < 60) & (abs(rows * cos - cols * sin) < 2.5)
    _, table = measured(bar[None], skeleton=True)
    assert table["length_px"] == approx([120], rel=0.025)
    assert table["mean_width_px"] == approx([5], rel=0.03)
    assert table["branch_points"] == [0]


@pytest.mark.parametrize("planes", [1, 15])
def test_forks_and_crossings_are_branch_points_and_bumps_are_not(cut_small, planes):
    z = planes // 2
    ends = [(40, 5, 40, 115), (40, 30, 5, 50), (10, 70, 70, 100), (40, 15, 43, 15)]
    network = bars((planes, 80, 120), [((z, *end[:2]), (z, *end[2:])) for end in ends], 2.5)
    _, table = measured(network, skeleton=True)
    assert table["branch_points"] == [2]
    assert table["length_px"] == approx([110 + 40.3 + 67.1 + 5 * 2.5], rel=0.06)
    cut_small(20)
    assert measured(network, skeleton=True)[1]["length_px"] == approx(table["length_px"])
