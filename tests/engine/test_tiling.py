"""A pixel's result depends on the image alone: not on tiles, threads, or what was read before."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import described, describer_of, mottled, random_model

from imgfeat.engine.smoothing import Smoothing
from imgfeat.filters.bank import WHOLE_IMAGE_GRID, BankEntry
from imgfeat.images import as_raster
from imgfeat.windows import Window, tiles

SMOOTHING = Smoothing((1, 2, 4), 5.0, 1.2)


def with_holes(pixels, valid):
    return np.where(np.atleast_3d(valid), np.atleast_3d(pixels), np.nan).astype(np.float32)


def for_floats(model, **changes):
    scaling = replace(model.describer.scaling, depth="float", **changes)
    return replace(model, describer=replace(model.describer, scaling=scaling))


def holes(shape):
    random = np.random.default_rng(0)
    valid = random.random(shape) > 0.001
    for top, left, rows, cols in random.integers(0, (*shape, 70, 70), (12, 4)):
        valid[top : top + rows, left : left + cols] = False
    return valid


@pytest.mark.parametrize(
    ("bank", "grid", "side"),
    [("thesis", 0, 37), ("thesis", 2, 50), ("default", 0, 129), ("default", 1, 101)],
)
@pytest.mark.parametrize("has_holes", [False, True])
def test_tiles_add_up_to_the_whole_image(bank, grid, side, has_holes):
    describer = describer_of(3, bank, grid)
    entries = (*describer.bank.entries, BankEntry("row", grid=WHOLE_IMAGE_GRID))
    describer = replace(describer, bank=replace(describer.bank, entries=entries))
    model = for_floats(random_model(describer, 4, SMOOTHING), per_image=True)
    shape = (150, 170) if bank == "thesis" else (330, 590)
    raster = as_raster(with_holes(mottled(shape, 3), holes(shape) | (not has_holes)))

    def predicted(window):
        return model.predict(raster, window, model.normalisation_for(raster), probabilities=True)

    whole, parts = predicted(Window.whole(shape)), {w: predicted(w) for w in tiles(shape, side)}
    assert np.count_nonzero(whole.counts) >= 3
    for window, part in parts.items():
        assert_array_equal(part.probabilities, whole.probabilities[:, *window.slices])
        assert_array_equal(part.labels, whole.labels[window.slices])
    for total in ("counts", "uncertainty_sum", "novelty"):
        summed = sum(getattr(part, total) for part in parts.values())
        assert_allclose(summed, getattr(whole, total), rtol=1e-5)


def test_the_row_feature_is_the_height_in_the_whole_image():
    grey = describer_of(1, "thesis")
    bank = replace(grey.bank, entries=(*grey.bank.entries, BankEntry("row", grid=WHOLE_IMAGE_GRID)))
    found = described(replace(grey, bank=bank), mottled((100, 20)), Window(61, 5, 100, 6))
    assert_allclose(found[:, 0, -1], (np.arange(61, 100) + 0.5) / 100, atol=1e-6)


def test_order_and_threads_change_nothing():
    jobs = [
        (random_model(describer_of(channels, grid=grid), classes, SMOOTHING), image)
        for channels, grid, classes in [(1, 0, 2), (3, 1, 9), (5, 2, 4)]
        for image in (mottled(shape, channels) for shape in [(3, 5), (90, 131), (40, 33)])
    ]

    def run(job):
        return job[0].probabilities(job[1]).tobytes()

    def in_fresh_thread(job):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run, job).result()

    expected = [in_fresh_thread(job) for job in jobs]
    assert [run(job) for job in jobs[::-1]] == expected[::-1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, jobs * 4)) == expected * 4


def test_results_are_not_overwritten_by_the_next_call():
    model, pixels = random_model(describer_of(1, "thesis")), mottled((30, 30))
    verbs = model.segment, model.probabilities, model.uncertainty, model.embed
    results = [verb(pixels) for verb in verbs]
    copies = [result.copy() for result in results]
    for verb, result, copy in zip(verbs, results, copies, strict=True):
        assert (verb(pixels.T) != copy).any()
        assert_array_equal(result, copy)


@pytest.mark.parametrize("mark", [np.nan, np.inf, -np.inf])
def test_no_data_is_zero_in_maps_and_nan_in_features(mark):
    model, valid = for_floats(random_model(describer_of(3), 3, SMOOTHING)), holes((120, 140))
    pixels = mottled(valid.shape, 3).astype(np.float32)
    pixels[~valid, 1] = mark
    assert_array_equal(model.segment(pixels) > 0, valid)
    assert_allclose(model.probabilities(pixels).sum(axis=2), valid, atol=1e-5)
    assert not model.uncertainty(pixels)[~valid].any()
    assert_array_equal(np.isfinite(model.embed(pixels)).all(axis=2), valid)
    rows, cols = np.indices(valid.shape)[:, ::7, ::7].reshape(2, -1)
    features = model.describer.at(as_raster(pixels), rows, cols)
    assert_array_equal(np.isnan(features).any(axis=1), ~valid[rows, cols])


def test_an_image_without_data_is_all_zero():
    model = for_floats(random_model(describer_of()), per_image=True)
    assert not model.segment(np.full((20, 30), np.nan)).any()


def test_filters_see_a_hole_as_they_see_a_border():
    describer = for_floats(random_model(describer_of(3, "thesis"))).describer
    island = mottled((20, 30), 3).astype(np.float32)
    sea = np.pad(island, ((15, 15), (15, 15), (0, 0)), constant_values=np.nan)
    assert_array_equal(described(describer, sea)[15:-15, 15:-15], described(describer, island))


@pytest.mark.parametrize(("bank", "grid"), [("thesis", 0), ("default", 1), ("default", 2)])
def test_a_wide_hole_leaves_the_probabilities_of_a_flat_neighbour_alone(bank, grid):
    smoothing = Smoothing((1, 2, 4, 8, 16), 5.0)
    model = for_floats(random_model(describer_of(1, bank, grid), 3, smoothing))
    flat = np.full((40, 500), 115, np.float32)
    holed = np.where(np.arange(500) < 60, flat, np.nan)
    found, expected = (model.probabilities(image)[:, :60] for image in (holed, flat))
    assert_allclose(found, expected, atol=0.01)
