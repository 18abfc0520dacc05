"""Training keeps borders sharp where nearby pixels suffice, and uses context where they do not."""

from types import SimpleNamespace

import numpy as np
from scipy.ndimage import binary_erosion, gaussian_filter

import imgfeat
from imgfeat.pipelines.training.recipe import BROAD, FINE, LOCAL
from imgfeat.pipelines.training.selection import Trial, Trials

SHAPE = 192, 192


def clouds(random, sigma):
    values = gaussian_filter(random.normal(size=SHAPE), sigma)
    return values / values.std()


def strokes(truth, margin):
    inner = sum(binary_erosion(truth == number, iterations=margin) for number in np.unique(truth))
    return np.uint8(truth * inner * (np.indices(SHAPE)[0] % 24 < 3))


def small_pores(seed):
    random = np.random.default_rng(seed)
    truth = 1 + (clouds(random, 2.5) > 1.2)
    pixels = gaussian_filter(np.where(truth == 2, 40.0, 150.0), 0.6) + random.normal(0, 8, SHAPE)
    return np.uint8(pixels.clip(0, 255)), truth


def faint_regions(seed):
    random = np.random.default_rng(seed)
    truth = 1 + (clouds(random, 30) > 0)
    return np.uint8((110 + 14 * truth + 25 * clouds(random, 1)).clip(0, 255)), truth


def trained_on(draw, margin):
    images, truths = zip(*map(draw, range(3)), strict=True)
    return imgfeat.train(list(images), [strokes(each, margin) for each in truths], quick=True)


def test_small_crisp_pores_keep_their_outlines():
    model, (pixels, truth) = trained_on(small_pores, margin=1), small_pores(9)
    found = model.segment(pixels) == 2
    assert model.describer.bank.finest_grid == 0
    assert (found & (truth == 2)).sum() / (found | (truth == 2)).sum() > 0.88


def test_faint_broad_regions_get_context():
    model, (pixels, truth) = trained_on(faint_regions, margin=3), faint_regions(9)
    assert model.describer.bank.levels >= 3
    assert np.mean(model.segment(pixels) == truth) > 0.8


def test_errors_that_the_local_recipe_avoids_do_not_elect_a_broad_one(monkeypatch):
    def trial(recipe, merit):
        found = SimpleNamespace(merits=lambda _: np.full(9, merit), patch_count=20)
        return Trial([recipe], [found], [SimpleNamespace(shares_by_label=None)])

    monkeypatch.setattr(Trials, "_map", lambda *_: (np.ones(9, np.uint8), np.ones(9)))
    choose = Trials(None, 0, [], []).choose
    assert choose(trial(FINE, 0.6), trial(LOCAL, 0.85), trial(BROAD, 0.75)) == LOCAL
    assert choose(trial(FINE, 0.6), trial(LOCAL, 0.6), trial(BROAD, 0.58)) == BROAD
    assert choose(trial(FINE, 0.6), trial(LOCAL, 0.6), trial(BROAD, 0.53)) == FINE
