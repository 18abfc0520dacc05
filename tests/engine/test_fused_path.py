"""The kernels against plain NumPy, in buffers that show any stray read or write."""

from dataclasses import replace

import numpy as np
import plain_maths
import pytest
from fenced import fenced_buffers  # noqa: F401
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from plain_maths import described, describer_of, mottled, random_layer, random_model

from imgfeat.engine.smoothing import Smoothing
from imgfeat.errors import ImgfeatError
from imgfeat.filters.bank import Bank, BankEntry
from imgfeat.images import as_raster
from imgfeat.layers import ACTIVATIONS, Affine, Prototypes, apply_layers
from imgfeat.windows import Window


def assert_layers_agree(describer, layers, *, strays=0.0):
    pixels = mottled((23, 67), len(describer.scaling.channels), seed=3)
    table = described(describer, pixels).reshape(23 * 67, -1).astype(float)
    found = described(describer, pixels, layers=layers).reshape(len(table), -1)
    assert np.mean(~np.isclose(found, apply_layers(layers, table), 2e-4, 2e-4)) <= strays


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("width", [1, 6, 7, 50])
def test_every_activation_first_and_later(activation, width):
    describer = describer_of()
    first = random_layer(len(describer.names), width, activation)
    later = random_layer(11, width, activation)
    if activation == "log":
        first, later = (replace(layer, bias=layer.bias + 30) for layer in (first, later))
    assert_layers_agree(describer, (first,))
    hidden = random_layer(len(describer.names), 11, "tanh")
    assert_layers_agree(describer, (hidden, later, random_layer(width, 3)))


@pytest.mark.parametrize(
    ("activation", "values"),
    [
        ("tanh", [-1e30, -100, -1, 0, 1e-3, 100, 1e30]),
        ("logistic", [-1e30, -100, -1, 0, 1e-3, 100, 1e30]),
        ("log", [1e-30, 1e-6, 0.7, 1, 1.5, 2, 1e30]),
    ],
)
def test_curves_hold_at_extreme_values(activation, values):
    describer = describer_of(1, "thesis")
    assert_layers_agree(describer, (Affine(np.zeros((7, 25)), np.array(values), activation),))


@pytest.mark.parametrize(("points", "neighbours"), [(1, 1), (40, 1), (41, 5), (30, 30)])
@pytest.mark.parametrize("is_first", [False, True])
def test_prototypes(points, neighbours, is_first):
    describer, random = describer_of(1, "thesis"), np.random.default_rng(0)
    before = () if is_first else (random_layer(25, 4),)
    places = described(describer, mottled((8, 8)), layers=before).reshape(64, -1)[:points]
    nearest = Prototypes(places.astype(float), random.normal(size=(points, 7)), neighbours)
    assert_layers_agree(describer, (*before, nearest, random_layer(7, 2)), strays=0.002)


def assert_prediction_agrees(model, pixels, window):
    raster, numbers = as_raster(pixels), np.array(model.legend.numbers)
    found = model.predict(
        raster, window, model.normalisation_for(raster), probabilities=True, uncertainty=True
    )
    expected = plain_maths.probabilities(model, pixels)[window.slices]
    assert_allclose(np.moveaxis(found.probabilities, 0, 2), expected, atol=2e-3)
    ranked = np.sort(expected, axis=2)
    assert_allclose(found.uncertainty, 1 - ranked[..., -1] + ranked[..., -2], atol=4e-3)
    assert_array_equal(found.labels, numbers[found.probabilities.argmax(axis=0)])
    assert_array_equal(found.counts, np.bincount(found.labels.ravel(), minlength=256))
    assert found.uncertainty_sum == pytest.approx(found.uncertainty.sum(), rel=1e-4)
    assert np.isfinite(found.novelty)
    assert_array_equal(
        model.predict(raster, window, model.normalisation_for(raster)).labels, found.labels
    )


@pytest.mark.parametrize("grid", [0, 1, 2, 3])
@pytest.mark.parametrize(
    "smoothing",
    [Smoothing(), Smoothing((1, 2, 4), 5.0), Smoothing((3, 32), 0.0, 0.5)],
    ids=["none", "edge-aware", "wide and calibrated"],
)
def test_smoothing_calibration_and_interpolation(grid, smoothing):
    model = random_model(describer_of(3, "thesis", grid), smoothing=smoothing)
    assert_prediction_agrees(model, mottled((38, 75), 3, seed=4), Window(0, 0, 38, 75))


@pytest.mark.parametrize(("channels", "classes", "width"), [(1, 254, 3), (64, 2, 200), (2, 33, 1)])
def test_many_channels_classes_or_units(channels, classes, width):
    smoothing = Smoothing((1, 2), 2.0, 1.7)
    model = random_model(describer_of(channels, "thesis", 1), classes, smoothing, width)
    assert_prediction_agrees(model, mottled((13, 35), channels, seed=5), Window(1, 3, 12, 35))


@st.composite
def spans(draw, lengths):
    length = draw(lengths)
    start = draw(st.integers(0, length - 1))
    return length, start, length - draw(st.integers(0, length - start - 1))


@st.composite
def entries(draw):
    family, level = draw(st.sampled_from(list(plain_maths.FAMILIES))), draw(st.integers(0, 5))
    return BankEntry(family, 0, level, min(level + draw(st.integers(0, 3)), 6))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    down=spans(st.integers(1, 40)),
    across=spans(st.sampled_from([1, 2, 23, 24, 25, 31, 32, 33, 47, 64, 65, 66, 129, 258])),
    channels=st.integers(1, 4),
    grid=st.integers(0, 3),
    others=st.lists(entries(), max_size=3, unique_by=lambda entry: entry[:3]),
    classes=st.integers(2, 14),
    gaps=st.lists(st.integers(1, 32), max_size=3),
)
def test_any_bank_on_any_window_of_any_image(down, across, channels, grid, others, classes, gaps):
    (rows, top, bottom), (cols, left, right) = down, across
    describer, first = describer_of(channels), BankEntry("statistics", 0, 0, grid)
    chosen = first, *(entry for entry in others if entry[:3] != first[:3])
    describer = replace(describer, bank=Bank(describer.bank.channels, chosen))
    pixels, window = mottled((40, 258), channels)[:rows, :cols], Window(top, left, bottom, right)
    expected = plain_maths.features(describer, pixels)
    for stride in (1, 3, 8):
        found = described(describer, pixels, window, stride=stride)
        assert_allclose(found, expected[window.slices][::stride, ::stride], atol=0.05)
    points = np.random.default_rng(0).integers((top, left), (bottom, right), (50, 2)).T
    assert_allclose(describer.at(as_raster(pixels), *points), expected[*points], atol=0.05)
    model = random_model(describer, classes, Smoothing(tuple(gaps), 3.0, 1.3))
    assert_prediction_agrees(model, pixels, window)


def test_points_are_described_in_their_order_across_tiles():
    describer, pixels = describer_of(3, grid=1), mottled((9, 2100), 3)
    rows, cols = np.array([[8, 0, 3, 3, 8, 4], [2099, 0, 1024, 1023, 2099, 5]])
    found = describer.at(as_raster(pixels), rows, cols)
    assert_allclose(found, described(describer, pixels)[rows, cols], atol=1e-4)
    assert describer.at(as_raster(pixels), rows[:0], cols[:0]).shape == (0, len(describer.names))
    for row, col in [(-1, 0), (9, 0), (0, 2100)]:
        with pytest.raises(ImgfeatError, match="outside"):
            describer.at(as_raster(pixels), [row], [col])
