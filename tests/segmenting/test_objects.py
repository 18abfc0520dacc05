import csv
import json

import numpy as np
import pytest
from rasterio.features import rasterize
from scipy import ndimage
from skimage import measure

from imgfeat.images import Geometry, Georeference
from imgfeat.legend import LabelClass, Legend
from imgfeat.objects.small_objects import drop_specks
from imgfeat.objects.writing import writing_objects

LEGEND = Legend(tuple(LabelClass(n, name, (n, 0, 0)) for n, name in enumerate(["a", "=b", "c"], 1)))
BANDS = [None, 1, 7]


def blobs(seed, sigma, shape=(41, 53)):
    noise = np.random.default_rng(seed).normal(size=(4, *shape))
    scores = ndimage.gaussian_filter(noise, (0, sigma, sigma))
    scores[0] -= scores.std()
    scores[1] += scores.std()
    return scores.argmax(axis=0).astype(np.uint8)


def written(folder, labels, band_rows=None, geometry=None):
    table, outlines = folder / "o.csv", folder / "o.geojson"
    with writing_objects(table, outlines, LEGEND, geometry or Geometry(labels.shape)) as writer:
        writer.add(labels, {}, band_rows=band_rows)
    with table.open(newline="") as file:
        return list(csv.DictReader(file)), json.loads(outlines.read_text())


def signed_area(ring):
    x, y = (np.array(ring, float) - ring[0]).T
    return (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2


@pytest.mark.parametrize("band_rows", BANDS)
@pytest.mark.parametrize("sigma", [0, 0.8, 3])
def test_objects_match_scikit_image_whatever_the_bands(tmp_path, sigma, band_rows):
    labels = blobs(1, sigma)
    rows, collection = written(tmp_path, labels, band_rows)
    regions = measure.label(labels, connectivity=1)
    expected = {region.label: region for region in measure.regionprops(regions)}
    for row, feature in zip(rows, collection["features"], strict=True):
        inside = rasterize([feature["geometry"]], labels.shape) > 0
        region = expected.pop(regions[inside][0])
        assert np.array_equal(inside, regions == region.label)
        assert int(row["label"]) == labels[inside][0]
        assert int(row["area_px"]) == region.area
        centre = float(row["centroid_y"]) - 0.5, float(row["centroid_x"]) - 0.5
        assert centre == pytest.approx(region.centroid, abs=1e-3)
        top, left = int(row["top"]), int(row["left"])
        assert (top, left, top + int(row["height"]), left + int(row["width"])) == region.bbox
        assert float(row["perimeter_px"]) == pytest.approx(region.perimeter_crofton, abs=1e-3)
        assert float(row["major_axis_px"]) == pytest.approx(region.axis_major_length, abs=1e-3)
        assert float(row["minor_axis_px"]) == pytest.approx(region.axis_minor_length, abs=1e-3)
        if region.eccentricity > 0.1:
            turn = np.radians(float(row["orientation_deg"]) - 90) - region.orientation
            assert np.sin(turn) == pytest.approx(0, abs=1e-3)
    assert not expected


@pytest.mark.parametrize("band_rows", BANDS)
def test_rings_are_closed_simple_and_wound_as_geojson_asks(tmp_path, band_rows):
    rows, collection = written(tmp_path, blobs(2, 0), band_rows)
    assert max(int(row["holes"]) for row in rows) > 10
    for row, feature in zip(rows, collection["features"], strict=True):
        outer, *holes = rings = feature["geometry"]["coordinates"]
        assert len(holes) == int(row["holes"])
        assert signed_area(outer) > 0
        assert all(signed_area(hole) < 0 for hole in holes)
        for ring in rings:
            assert ring[0] == ring[-1]
            assert len(set(map(tuple, ring))) == len(ring) - 1


def test_objects_on_a_map_are_in_its_coordinates_and_in_metres(tmp_path):
    labels = np.zeros((8, 8), np.uint8)
    labels[2:4, 1:5] = 2
    geometry = Geometry(
        (8, 8), {}, {"X": 0.5e6}, Georeference((0.5, 0, 1000, 0, -0.5, 2000), 32631)
    )
    (row,), collection = written(tmp_path, labels, geometry=geometry)
    assert (row["class"], row["area_m2"]) == ("'=b", "2.0")
    assert (row["map_x"], row["map_y"]) == ("1001.5", "1998.5")
    (feature,) = collection["features"]
    (ring,) = feature["geometry"]["coordinates"]
    assert {*map(tuple, ring)} == {(x, y) for x in (1000.5, 1002.5) for y in (1998, 1999)}
    assert signed_area(ring) == 2
    assert feature["properties"]["class"] == "=b"
    assert collection["crs"]["properties"]["name"] == "EPSG:32631"


@pytest.mark.parametrize("band_rows", BANDS)
def test_a_map_of_no_data_has_no_objects(tmp_path, band_rows):
    rows, collection = written(tmp_path, np.zeros((9, 9), np.uint8), band_rows)
    assert rows == collection["features"] == []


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


@pytest.mark.parametrize("band_rows", BANDS)
@pytest.mark.parametrize(("sigma", "min_area"), [(0, 3), (0, 40), (1, 25), (3, 60), (1, 10**6)])
def test_specks_take_the_class_around_them_whatever_the_bands(sigma, min_area, band_rows):
    labels = blobs(3, sigma)
    expected = slowly_without_specks(labels, min_area)
    drop_specks(labels, min_area_px=min_area, band_rows=band_rows)
    assert np.array_equal(labels, expected)
