"""Kernels check no bounds, so every call from Python must check its sizes first."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import described, describer_of, mottled, random_layer, random_model

from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.images import as_raster
from imgfeat.images.raster import Patch
from imgfeat.layers import Affine, Prototypes, apply_layers
from imgfeat.model.novelty import FeatureStatistics
from imgfeat.windows import Window

PIXELS = mottled((30, 41))
RASTER = as_raster(PIXELS)
EDGES = st.integers(0, 30) | st.sampled_from([-1, 41, 42, 2048, 2**40, 2.5])


@cache
def model():
    return random_model(describer_of(1, "thesis"), smoothing=Smoothing((1, 2)))


@settings(max_examples=200)
@example(Window(0, 0, 2048, 2048))
@example(Window(0, 0, 30, 41))
@given(st.builds(Window, EDGES, EDGES, EDGES, EDGES))
def test_a_window_inside_the_image_works_and_any_other_is_refused(window):
    describer, normalisation = model().describer, model().normalisation_for(RASTER)
    calls = [
        lambda at: model().predict(RASTER, at, normalisation).labels,
        lambda at: model().prepare(RASTER).predict(at).labels,
        lambda at: model().prepare(RASTER, 2).predict(at).labels,
        lambda at: describer.run(RASTER, at)[0],
    ]
    top, left, bottom, right = window
    is_inside = 2.5 not in window and 0 <= top < bottom <= 30 and 0 <= left < right <= 41
    for call in calls:
        if is_inside:
            assert_array_equal(call(window), call(Window(0, 0, 30, 41))[window.slices])
        else:
            with pytest.raises(ImgfeatError, match="is not within"):
                call(window)


@settings(max_examples=100)
@example([(25, 3), (3, 7)])
@given(st.lists(st.tuples(st.sampled_from([3, 7, 25]), st.sampled_from([3, 7])), min_size=1))
def test_layers_work_only_if_each_fits_the_one_before(widths):
    describer, layers = model().describer, tuple(random_layer(*pair) for pair in widths)
    if all(before[1] == after[0] for before, after in pairwise([(0, 25), *widths])):
        expected = apply_layers(layers, described(describer, PIXELS))
        assert_allclose(described(describer, PIXELS, layers=layers), expected, atol=1e-3)
        return
    with pytest.raises(ImgfeatError, match="does not fit"):
        described(describer, PIXELS, layers=layers)
    with pytest.raises(ImgfeatError, match="does not fit"):
        replace(model(), encoder=layers)


@pytest.mark.parametrize(
    "fields",
    [
        {"classifier": (random_layer(5, 4),)},
        {"classifier": (Affine(np.ones((3, 5)), np.ones(2)),)},
        {"classifier": (Prototypes(np.ones((4, 5)), np.ones((3, 3))),)},
        {"classifier": (Prototypes(np.ones((4, 5)), np.ones((4, 3)), 5),)},
        {"typical": FeatureStatistics(np.ones(3), np.ones(3))},
    ],
)
def test_parts_of_a_model_that_do_not_fit_are_refused(fields):
    with pytest.raises(ImgfeatError):
        replace(model(), **fields)


def test_other_sizes_that_would_reach_a_kernel_are_refused():
    describer, window = model().describer, Window(0, 0, 30, 41)
    colour = as_raster(mottled((30, 41), 3))
    short = as_raster(PIXELS)
    short = type("Short", (), {**vars(short), "read": lambda *_: Patch(PIXELS[:5])})()
    for call in (
        lambda: Smoothing((64,)),
        lambda: describer.run(RASTER, window, stride=0),
        lambda: describer.at(RASTER, [1, 2], [1]),
        lambda: describer.tile(RASTER, Window(0, 0, 4, 4)).features_at(np.r_[29], np.r_[40]),
        lambda: model().predict(RASTER, window, describer_of(3).normalisation_for(colour)),
        lambda: model().predict(short, window, model().normalisation_for(RASTER)),
        lambda: replace(describer, bank=describer_of(3).bank).run(RASTER, window),
    ):
        with pytest.raises(ImgfeatError):
            call()
