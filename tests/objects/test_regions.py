import json

import numpy as np
import pytest
from object_scenes import WHOLE, blobs, measured
from rasterio.features import rasterize
from skimage import measure, morphology, segmentation

from imgfeat.images import Geometry, Georeference
from imgfeat.legend import LabelClass, Legend
from imgfeat.objects import blocks
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.components import connected_regions, find_basins, spanning_kinds
from imgfeat.objects.geojson import writing_outlines
from imgfeat.objects.small_objects import drop_specks

LEGEND = Legend(tuple(LabelClass(n, name, (n, 0, 0)) for n, name in enumerate(["a", "=b", "c"], 1)))


def outlined(folder, labels, geometry=None):
    objects = connected_regions(labels, Scratch())
    geometry = geometry or Geometry(labels.shape[1:])
    with writing_outlines(folder / "o.geojson", LEGEND, geometry) as writer:
        for plane in range(len(labels)):
            writer.add(objects, plane, dict.fromkeys(geometry.stack, plane), 0)
    return objects[WHOLE], json.loads((folder / "o.geojson").read_text())


def signed_area(ring):
    x, y = (np.array(ring, float) - ring[0]).T
    return (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2


@pytest.mark.parametrize("shape", [(1, 41, 53), (9, 20, 25)])
@pytest.mark.parametrize("sigma", [0, 1.5])
def test_regions_are_scikit_images_whatever_the_blocks(any_blocks, sigma, shape):
    labels = blobs(1, sigma, shape)
    regions = connected_regions(labels, Scratch())
    expected = measure.label(labels, connectivity=1)
    assert np.array_equal(regions[WHOLE], expected)
    assert np.array_equal(regions.kinds[expected], labels)
    assert np.array_equal(regions.sizes[1:], np.bincount(expected.ravel())[1:])


@pytest.mark.parametrize("shape", [(1, 41, 53), (9, 20, 25)])
def test_basins_are_scikit_images_watershed_whatever_the_blocks(any_blocks, shape):
    inside = blobs(1, 1.5, shape) == 1
    heights = (np.random.default_rng(0).permutation(inside.size).reshape(shape) + 1) * inside
    basins = find_basins(lambda box: (inside[box], heights[box]), shape, Scratch())
    peaks = measure.label(morphology.local_maxima(heights, connectivity=1), connectivity=1)
    expected = segmentation.watershed(-heights, peaks, mask=inside)
    assert np.array_equal(basins[WHOLE], measure.label(expected, connectivity=1))


def test_a_large_map_waits_on_disk_and_leaves_nothing(tmp_path, monkeypatch):
    labels = blobs(1, 1, (3, 20, 25))
    expected = connected_regions(labels, Scratch())[WHOLE]
    monkeypatch.setattr(blocks, "HELD_BYTES", 0)
    with Scratch(tmp_path) as scratch:
        assert np.array_equal(connected_regions(labels, scratch)[WHOLE], expected)
        assert any(tmp_path.iterdir())
    assert not any(tmp_path.iterdir())


def test_a_class_spans_an_axis_only_if_one_region_reaches_both_faces(any_blocks):
    labels = np.ones((9, 10, 11), np.uint8)
    labels[:, 5, :] = 2  # a wall, which also stops class 1
    labels[:4, 2, 2] = labels[4:, 2, 3] = 3  # two rods that meet at an edge only
    assert spanning_kinds(labels) == [{1, 2}, set(), {1, 2}]


@pytest.mark.parametrize("shape", [(1, 41, 53), (3, 20, 25)])
def test_outlines_cover_each_objects_pixels_in_each_plane(tmp_path, any_blocks, shape):
    labels = blobs(1, 0.8, shape)
    numbers, collection = outlined(tmp_path, labels, Geometry(shape[1:], {"Z": shape[0]}))
    drawn = np.zeros(shape, int)
    for feature in collection["features"]:
        inside, facts = rasterize([feature["geometry"]], shape[1:]) > 0, feature["properties"]
        drawn[feature["geometry"]["plane"]["z"]] += inside * facts["object"]
        assert facts["area_px"] == inside.sum()
        assert {facts["class"]} == {LEGEND.names[n - 1] for n in labels[facts["Z"]][inside]}
    assert np.array_equal(drawn, numbers)


def test_rings_are_closed_simple_and_wound_as_geojson_asks(tmp_path, any_blocks):
    labels = blobs(2, 0)
    _, collection = outlined(tmp_path, labels)
    holes_measured = measured(labels)[1]["holes"]
    assert holes_measured.max() > 10
    for feature in collection["features"]:
        outer, *holes = rings = feature["geometry"]["coordinates"]
        assert len(holes) == holes_measured[feature["properties"]["object"] - 1]
        assert signed_area(outer) > 0
        assert all(signed_area(hole) < 0 for hole in holes)
        for ring in rings:
            assert ring[0] == ring[-1]
            assert len(set(map(tuple, ring))) == len(ring) - 1


def test_objects_on_a_map_are_in_its_coordinates_and_in_metres(tmp_path):
    labels = np.zeros((1, 8, 8), np.uint8)
    labels[0, 2:4, 1:5] = 2
    geometry = Geometry(
        (8, 8), {}, {"X": 0.5e6}, Georeference((0.5, 0, 1000, 0, -0.5, 2000), 32631)
    )
    row = {name: column.item() for name, column in measured(labels, geometry=geometry)[1].items()}
    assert (row["area_m2"], row["map_x"], row["map_y"]) == (2, 1001.5, 1998.5)
    _, collection = outlined(tmp_path, labels, geometry)
    (feature,) = collection["features"]
    (ring,) = feature["geometry"]["coordinates"]
    assert {*map(tuple, ring)} == {(x, y) for x in (1000.5, 1002.5) for y in (1998, 1999)}
    assert signed_area(ring) == 2
    assert feature["properties"]["class"] == "=b"
    assert collection["crs"]["properties"]["name"] == "EPSG:32631"


def test_a_map_of_no_data_has_no_objects(tmp_path, any_blocks):
    labels = np.zeros((1, 9, 9), np.uint8)
    assert outlined(tmp_path, labels)[1]["features"] == []
    assert {len(column) for column in measured(labels, ring=2, skeleton=True)[1].values()} == {0}


def slowly_without_specks(labels, min_area):
    regions = measure.label(labels, connectivity=1)
    result = np.where(np.bincount(regions.ravel())[regions] >= min_area, labels, 0)
    while True:
        known = np.pad(result, 1)
        sides = [known[:-2, 1:-1], known[2:, 1:-1], known[1:-1, :-2], known[1:-1, 2:]]
        for speck in np.unique(regions[(result == 0) & (labels > 0)]):
            touched = np.concatenate([side[regions == speck] for side in sides])
            if touched.any():
                result[regions == speck] = np.bincount(touched[touched > 0]).argmax()
        if np.array_equal(result, known[1:-1, 1:-1]):
            return np.where(result > 0, result, labels)


@pytest.mark.parametrize(("sigma", "min_area"), [(0, 3), (0, 40), (1, 25), (3, 60), (1, 10**6)])
def test_specks_take_the_class_around_them_whatever_the_bands(sigma, min_area, any_blocks):
    labels = blobs(3, sigma)
    expected = slowly_without_specks(labels[0], min_area)
    drop_specks(labels, min_area_px=min_area)
    assert np.array_equal(labels[0], expected)
