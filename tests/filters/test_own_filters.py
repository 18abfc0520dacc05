from dataclasses import dataclass

import numpy as np
import plain_maths
import pytest
from numpy.testing import assert_allclose
from plain_maths import described, describer_of, mottled, random_model
from scipy import ndimage

import imgfeat
from imgfeat.errors import ImgfeatError
from imgfeat.filters import register_filter, sources
from imgfeat.windows import tiles


@dataclass(frozen=True)
class Highest:
    halo: int = 6
    names: tuple = ("highest",)

    def __call__(self, planes):
        return ndimage.maximum_filter(planes[:1], (1, *[2 * self.halo + 1] * 2), mode="mirror")


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    monkeypatch.setattr(sources, "_registered", {})
    register_filter("top", Highest())


def test_a_filter_reads_the_scaled_planes_of_every_level():
    describer, pixels = describer_of(3, "default+top"), mottled((41, 70), 3)
    found = described(describer, pixels)
    intensity = plain_maths.planes_of(pixels, describer.scaling)[0]
    for level in range(3):
        samples = Highest()(plain_maths.reduced(intensity, level)[None])[0]
        expected = plain_maths.interpolated(samples, 2**level, intensity.shape)
        column = describer.names.index(f"highest@{2**level}")
        assert_allclose(found[..., column], expected, atol=1e-5)


@pytest.mark.parametrize("grid", [0, 1, 2])
def test_a_filter_of_wider_reach_leaves_no_seams(grid):
    describer, pixels = describer_of(1, "thesis+top", grid), mottled((60, 83))
    whole = described(describer, pixels)
    for window in tiles(pixels.shape, 19):
        assert_allclose(described(describer, pixels, window), whole[window.slices], atol=1e-5)


def test_a_model_names_the_filter_that_it_lacks(tmp_path):
    random_model(describer_of(1, "thesis+top")).save(tmp_path / "model")
    sources._registered.clear()
    with pytest.raises(ImgfeatError, match=r"no filter named 'top'.*register_filter"):
        imgfeat.load(tmp_path / "model")


def test_a_package_provides_a_filter_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "negating.py").write_text(
        "def negative(planes):\n    return -planes[:1]\n"
        "negative.names, negative.halo = ('negative',), 0\n"
    )
    (information := tmp_path / "negating-1.dist-info").mkdir()
    (information / "METADATA").write_text("Name: negating\nVersion: 1\n")
    (information / "entry_points.txt").write_text("[imgfeat.filters]\nminus = negating:negative\n")
    monkeypatch.syspath_prepend(tmp_path)
    describer, pixels = describer_of(1, "thesis+minus"), mottled((9, 9))
    (intensity,) = plain_maths.planes_of(pixels, describer.scaling)
    assert_allclose(described(describer, pixels)[..., -1], -intensity, atol=1e-5)


def test_a_filter_that_gives_the_wrong_shape_is_named():
    register_filter("short", Highest(names=("one", "two")))
    with pytest.raises(ImgfeatError, match=r"'short' gave shape"):
        described(describer_of(1, "thesis+short"), mottled((9, 9)))


def test_a_filter_that_gives_nan_is_named():
    def undefined(planes):
        return np.where(planes > 0, planes, np.nan)

    undefined.names, undefined.halo = ("undefined",), 0
    register_filter("undefined", undefined)
    with pytest.raises(ImgfeatError, match="undefined"):
        described(describer_of(1, "thesis+undefined"), mottled((30, 30)))


def test_two_filters_cannot_share_a_feature_name():
    register_filter("near", Highest(halo=1))
    with pytest.raises(ValueError, match="highest"):
        describer_of(1, "thesis+top+near")


@pytest.mark.parametrize("name", ["gabor", "row"])
def test_a_built_in_name_cannot_be_taken(name):
    def use():
        register_filter(name, Highest())
        describer_of(1, f"thesis+{name}")

    with pytest.raises(ValueError, match=name):
        use()
