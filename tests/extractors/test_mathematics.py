from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, spearmanr
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from imgfeat.classifiers import Mahalanobis, NearestMean, NearestNeighbours
from imgfeat.errors import ImgfeatError
from imgfeat.extractors import (
    ICA,
    PCA,
    Diabolo,
    Fisher,
    Sammon,
    SelfOrganisingMap,
    extractor_named,
)
from imgfeat.extractors.distortions import with_distorted_copies
from imgfeat.extractors.sammon import sammon_stress
from imgfeat.extractors.scatter import Scatter, separability
from imgfeat.extractors.sizing import feature_importances, intrinsic_dimension, ranked_features
from imgfeat.extractors.targets import separating_targets

ROWS, LABELS = load_iris(return_X_y=True)


def weights(extractor):
    (layer,) = extractor.layers()
    return layer.weights.T


@pytest.mark.parametrize("optimiser", ["adamw", "adaptive", "momentum", "conjugate", "lbfgs"])
def test_the_linear_diabolo_spans_the_principal_subspace(optimiser):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    rows = rng.normal(size=(300, 5)) * [4, 3, 2, 1.5, 1] @ axes + 7
    rate = 0.3 if optimiser == "momentum" else 0.01
    network = extractor_named("linear-diabolo", 2).set_params(optimiser=optimiser, rate=rate)
    principal = np.linalg.svd(rows - rows.mean(axis=0))[2][:2].T
    assert subspace_angles(weights(network.fit(rows)), principal).max() < 0.02
    assert subspace_angles(weights(PCA(2).fit(rows)), principal).max() < 1e-9


def test_a_linear_diabolo_with_class_targets_is_reduced_rank_regression():
    rows, labels = make_blobs(300, 6, centers=5, cluster_std=4, random_state=0)
    network = Diabolo(2, (), (), targets="J1", optimiser="lbfgs", standardise=False)
    targets = network.fit(rows, labels).targets_[labels]
    centred = rows - rows.mean(axis=0)
    slopes = np.linalg.lstsq(centred, targets - targets.mean(axis=0))[0]
    strongest = np.linalg.svd(centred @ slopes, full_matrices=False)[2][:2].T
    assert subspace_angles(weights(network), slopes @ strongest).max() < 0.02


@pytest.mark.parametrize("hidden", [(), (4,), (7, 5)])
@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
@pytest.mark.parametrize(("start", "linear"), [("pca", PCA(2)), ("fisher", Fisher(2))])
def test_before_noise_the_network_is_its_linear_mapping(hidden, activation, start, linear):
    network = Diabolo(
        encoder=hidden,
        decoder=hidden,
        activation=activation,
        start=start,
        start_spread=1.5 if activation == "relu" else 0.01,
        start_noise=0,
        standardise=False,
        input_noise=0,
        steps=0,
    ).fit(ROWS, LABELS)
    codes = linear.fit(ROWS, LABELS).transform(ROWS)
    features = network.transform(ROWS)
    assert_allclose(features, codes / codes.std(axis=0), atol=5e-3)
    with_ones = np.column_stack([codes, np.ones(150)])
    best = with_ones @ np.linalg.lstsq(with_ones, network.targets_[LABELS])[0]
    assert_allclose(network.reconstruct(features), best, atol=5e-3)


def test_the_start_has_the_asked_spread_and_noise():
    options = {"encoder": (400,), "activation": "tanh", "input_noise": 0, "steps": 0}
    clean = Diabolo(start_noise=0, **options).fit(ROWS, LABELS).layers()
    noisy = Diabolo(**options).fit(ROWS, LABELS).layers()
    assert_allclose((ROWS @ clean[0].weights.T).std(axis=0), 1.5, rtol=0.01)
    noise = noisy[1].weights - clean[1].weights
    assert noise.std() == pytest.approx(np.abs(clean[1].weights).mean() / 2, rel=0.1)


@pytest.mark.parametrize(
    ("standardise", "scale"),
    [(True, ROWS.std(axis=0)), (False, ROWS.var(axis=0).mean() ** 0.5), (None, 1)],
)
def test_columns_are_scaled_each_together_or_not_at_all(standardise, scale):
    assert_allclose(Diabolo(standardise=standardise, steps=0).fit(ROWS).scale_, scale)


def target_criterion(targets, rows, labels, criterion):
    """Equations (8) to (10) of scatters (14) and (13), summed row by row."""
    apart, around = targets[labels] - rows.mean(axis=0), rows - targets[labels]
    between, within = apart.T @ apart, around.T @ around
    if criterion == "J3":
        return np.trace(between) / np.trace(within)
    ratio = np.linalg.solve(within, between)
    return np.trace(ratio) if criterion == "J1" else np.linalg.det(ratio)


def test_j1_targets_stretch_the_means_by_one_plus_the_inverse_eigenvalue():
    scatter = Scatter.of(ROWS, LABELS)
    values, vectors = np.linalg.eig(np.linalg.solve(scatter.within, scatter.between))
    top = np.argsort(-values.real)[:2]
    values, vectors = values.real[top], vectors.real[:, top]
    targets = separating_targets(scatter, "J1") - ROWS.mean(axis=0)
    means = scatter.means - ROWS.mean(axis=0)
    assert_allclose(targets @ vectors, means @ vectors * (1 + 1 / values))


@pytest.mark.parametrize("criterion", ["J1", "J2", "J3"])
def test_a_numerical_search_finds_no_better_targets(criterion):
    rows, labels = make_blobs(120, 2, centers=4, cluster_std=4, random_state=0)
    scatter = Scatter.of(rows, labels)

    def centred(flat):
        targets = flat.reshape(4, 2)
        return targets - targets.mean(axis=0) + rows.mean(axis=0)

    def negated(flat):
        return -target_criterion(centred(flat), rows, labels, criterion)

    searched = centred(minimize(negated, scatter.means.ravel(), tol=1e-10).x)
    assert_allclose(separating_targets(scatter, criterion), searched, atol=0.01)


def test_criteria_of_iris():
    # The discriminant eigenvalues of iris are 32.192 and 0.2854; its sums of squares 592.07, 89.30.
    assert separability(ROWS, LABELS, "J1") == pytest.approx(32.192 + 0.2854, rel=1e-4)
    assert separability(ROWS, LABELS, "J2") == pytest.approx(32.192 * 0.2854, rel=1e-3)
    assert separability(ROWS, LABELS, "J3") == pytest.approx(592.07 / 89.30, rel=1e-3)


def test_fisher_agrees_with_scikit_learn_and_fills_up_with_uncorrelated_directions():
    rows, labels = load_wine(return_X_y=True)
    ours = Fisher(5, regularisation=0, balanced=False).fit(rows, labels).transform(rows)
    theirs = LinearDiscriminantAnalysis().fit(rows, labels).transform(rows)
    assert_allclose(np.abs(np.corrcoef(ours.T[:2], theirs.T)[:2, 2:]), np.eye(2), atol=1e-6)
    assert_allclose(np.corrcoef(ours.T), np.eye(5), atol=1e-5)


def test_sammons_stress_matches_a_direct_sum_and_beats_that_of_pca():
    rows = ROWS[::3]
    network = Sammon(steps=300).fit(rows)
    features = network.transform(rows)
    errors = total = 0
    for i, j in combinations(range(len(rows)), 2):
        wanted, found = (np.linalg.norm(table[i] - table[j]) for table in (rows, features))
        errors, total = errors + (wanted - found) ** 2 / wanted, total + wanted
    assert sammon_stress(rows, features) == pytest.approx(errors / total)
    assert network.stress_ == pytest.approx(errors / total, rel=1e-3)
    assert network.stress_ < sammon_stress(rows, PCA().fit_transform(rows))


def test_ica_unmixes_sources():
    rng = np.random.default_rng(0)
    sources = rng.uniform(size=(2000, 2))
    found = ICA().fit_transform(sources @ rng.normal(size=(2, 4)))
    assert np.abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).min() > 0.99


def test_a_line_of_nodes_follows_a_curve_in_order():
    angles = np.linspace(0, 1.3 * np.pi, 400)
    rows = np.column_stack([np.cos(angles), np.sin(angles)])
    positions = SelfOrganisingMap(1, side=20).fit_transform(rows)[:, 0]
    assert abs(spearmanr(angles, positions).statistic) > 0.99


def test_intrinsic_dimension_of_a_bent_three_dimensional_sheet():
    rng = np.random.default_rng(0)
    rows = np.sin(rng.uniform(size=(2000, 3)) @ rng.normal(size=(3, 12)))
    estimates = intrinsic_dimension(np.vstack([rows, rows[:500]]))
    assert_allclose(estimates, 3, atol=0.4)
    assert estimates.bottleneck == 3


def test_ranking_finds_the_telling_columns_whatever_their_units():
    rows = np.random.default_rng(0).normal(size=(1000, 6))
    labels = rows[:, 1] * rows[:, 4] > 0
    rows *= [1e-3, 1e3, 1, 1, 1, 50]
    layers = Diabolo().fit(rows, labels).layers()
    assert set(ranked_features(layers, rows)[:2]) == {1, 4}
    assert feature_importances(layers, rows).sum() == pytest.approx(1)


def test_distorted_copies_turn_scale_and_add_noise_by_the_asked_amounts():
    down, across = np.indices((33, 33)) - 16
    bar = np.exp(-(across**2) / 40 - down**2 / 4).reshape(1, -1)
    rows, labels = with_distorted_copies(bar, ["bar"], (33, 33), copies=400, noise=0)
    assert_array_equal(rows[:1], bar)
    assert labels.tolist() == ["bar"] * 401
    angles = np.angle(rows @ ((across + 1j * down) ** 2).ravel(), deg=True) / 2
    assert angles.std() == pytest.approx(15, rel=0.12)
    assert np.sqrt(rows.sum(axis=1) / bar.sum()).std() == pytest.approx(0.075, rel=0.12)
    rows, _ = with_distorted_copies(bar, [0], (33, 33), rotation_degrees=0, scaling=0)
    assert (rows[1] - bar).std() == pytest.approx(0.3 * bar.std(), rel=0.1)
    with pytest.raises(ImgfeatError, match="16 x 16"):
        with_distorted_copies(bar, [0], (16, 16))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(NearestMean(), NearestCentroid()), (NearestNeighbours(5), KNeighborsClassifier(5))],
)
def test_distance_classifiers_agree_with_scikit_learn(ours, theirs):
    rows, labels = make_blobs(400, 3, centers=4, cluster_std=5, random_state=0)
    ours, theirs = (each.fit(rows[:200], labels[:200]) for each in (ours, theirs))
    assert_array_equal(ours.predict(rows[200:]), theirs.predict(rows[200:]))


def test_mahalanobis_gives_the_posteriors_of_normal_densities():
    rows, labels = ROWS[:120], LABELS[:120]
    groups = [rows[labels == number] for number in range(3)]
    joint = np.transpose(
        [multivariate_normal(g.mean(axis=0), np.cov(g.T)).pdf(ROWS) * len(g) for g in groups]
    )
    found = Mahalanobis(0, balanced=False).fit(rows, labels).predict_proba(ROWS)
    assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-6)


def test_prototypes_stay_within_their_bound():
    assert len(NearestNeighbours(most_prototypes=10).fit(ROWS, LABELS).layers()[0].points) == 9
