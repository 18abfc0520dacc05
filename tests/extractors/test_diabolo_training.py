from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_moons

from imgfeat.classifiers import NearestNeighbours
from imgfeat.errors import ImgfeatError
from imgfeat.extractors import PCA, THESIS_TRAINING, Diabolo, Fisher
from imgfeat.extractors.neural.backprop import DiaboloNetwork, network_inputs
from imgfeat.extractors.neural.devices import Device
from imgfeat.extractors.neural.initialisation import random_start
from imgfeat.extractors.neural.loss import Loss, TrainingRows
from imgfeat.extractors.neural.optimisers import (
    EarlyStopping,
    adamw,
    descend,
    minibatches,
    one_cycle,
)
from imgfeat.extractors.neural.trainer import DiaboloTrainer
from imgfeat.layers import Affine, apply_layers

ROWS, LABELS = load_iris(return_X_y=True)
SOME_LABELS = np.where(np.arange(150) % 3, LABELS, -1)
MOONS = make_moons(600, noise=0.08, random_state=0)


def error(extractor, rows, labels):
    features = extractor.fit(rows[::2], labels[::2]).transform(rows)
    judge = NearestNeighbours().fit(features[::2], labels[::2])
    return 1 - judge.score(features[1::2], labels[1::2])


def examples(classes, *, balanced=True, share=0.25):
    inputs = network_inputs(ROWS, ROWS.mean(axis=0), ROWS.std(axis=0))
    return TrainingRows(
        Device(), torch.tensor(inputs), classes, torch.eye(3, 4), classes, balanced, share
    )


def small_loss(activation):
    rng = np.random.default_rng(0)
    layers = random_start(4, [(5, activation), (2, activation), (6, activation)], 4, rng)
    return Loss(
        DiaboloNetwork(Device(), layers[:2], layers[2:], random_start(2, [], 3, rng)), 4, 0.7
    )


def torch_loss(flat, batch, activation):
    sizes = [(5, 5), (2, 6), (6, 3), (4, 7), (3, 3)]
    parts = flat.split([units * inputs for units, inputs in sizes])
    squash = getattr(torch, activation.replace("logistic", "sigmoid"))

    def layer(number, values):
        both = parts[number].reshape(sizes[number])
        return values @ both[:, :-1].T + both[:, -1]

    codes = squash(layer(1, squash(layer(0, batch.inputs[:, :-1]))))
    squares = (layer(3, squash(layer(2, codes))) - batch.goals).square().mean(1)
    count = len(batch.classes)
    shares = torch.ones(150) / 150 if batch.shares is None else batch.shares
    surprise = torch.nn.functional.cross_entropy(
        layer(4, codes[:count]), batch.classes, reduction="none"
    )
    return squares @ shares + 0.7 * surprise @ shares[:count] / shares[:count].sum()


@pytest.mark.parametrize("classes", [LABELS, SOME_LABELS], ids=["labelled", "mixed"])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_loss_and_gradient_agree_with_autograd(activation, classes):
    loss, batch = small_loss(activation), examples(classes).whole(np.arange(150))
    flat = loss.network.weights.clone().requires_grad_()
    expected = torch_loss(flat, batch, activation)
    expected.backward()
    assert loss(batch) == pytest.approx(expected.item(), rel=1e-5)
    assert_allclose(loss.network.gradient, flat.grad, atol=1e-6)


def test_adamw_agrees_with_torch():
    loss, batch = small_loss("tanh"), examples(SOME_LABELS).whole(np.arange(150))
    flat = loss.network.weights.clone().requires_grad_()
    reference = torch.optim.AdamW([flat], betas=(0.9, 0.99), weight_decay=0.1)
    for step in range(20):
        reference.param_groups[0]["lr"] = 0.05 * one_cycle((step + 0.5) / 20)
        reference.zero_grad()
        torch_loss(flat, batch, "tanh").backward()
        reference.step()
    adamw(loss, repeat(batch), steps=20, rate=0.05, decay=0.1, watch=EarlyStopping(loss.network))
    assert_allclose(loss.network.weights, flat.detach(), atol=1e-4)


def test_adaptive_descent_undoes_a_rise_and_speeds_up_after_a_fall():
    network, tried = DiaboloNetwork(Device(), [Affine(np.ones((1, 1)), np.zeros(1))]), []

    def bowl():
        network.gradient[:] = network.weights
        tried.append(float(network.weights[0]))
        return network.weights[0] ** 2 / 2

    descend(
        network, bowl, steps=3, rate=2.5, momentum=0.9, adaptive=True, watch=EarlyStopping(network)
    )
    after_fall = -0.75 - 0.9 * 1.75 + 0.1 * (1.75 * 1.05) * 0.75
    assert_allclose(tried, [1, 1 - 2.5, 1 - 2.5 * 0.7, after_fall], rtol=1e-5)


def test_batches_are_balanced_and_only_their_inputs_are_noisy():
    classes = np.repeat([0, 1, 2, -1], [100, 8, 2, 40])
    rng = np.random.default_rng(0)
    batches = minibatches(examples(classes), np.arange(150), size=40, noise=0.5, blend=0, rng=rng)
    noise = []
    for batch in islice(batches, 100):
        assert np.bincount(batch.classes).tolist() == [10, 10, 10]
        assert_array_equal(batch.goals[:30], np.eye(3, 4)[batch.classes])
        assert np.isin(batch.goals[30:], examples(classes).inputs[110:]).all()
        noise.append(batch.inputs[30:, :-1] - batch.goals[30:])
    assert np.std(noise) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    "options",
    [
        *({"targets": name} for name in ["means", "J1", "J2", "J3", "random", "classes"]),
        *({"targets": name, "dimensions": 2} for name in ["k-means", "k-centres"]),
        *({"optimiser": name} for name in ["adaptive", "conjugate", "lbfgs"]),
        *({"start": name} for name in ["pca", "minor", "random"]),
        {"targets": "none", "cross_entropy": 1},
        {"encoder": (8, 8), "decoder": (), "activation": "tanh"},
    ],
    ids=str,
)
def test_every_variant_untangles_what_fisher_cannot(options):
    assert error(Fisher(1), *MOONS) > 0.1
    assert error(Diabolo(1, steps=800, input_noise=0.1).set_params(**options), *MOONS) < 0.03


def test_the_nguyen_widrow_start_spreads_units_evenly_over_the_inputs_range():
    network = Diabolo(1, encoder=(5,), activation="tanh", start="nguyen-widrow", steps=0)
    first = network.fit(np.linspace(10, 18, 50)[:, None]).layers()[0]
    assert_allclose(np.sort(-first.bias / first.weights[:, 0]), [10, 12, 14, 16, 18], atol=1e-4)
    assert_allclose(np.abs(first.weights) * 4, 2 * 0.7 * 5, rtol=1e-5)


def test_unlabelled_rows_are_trained_towards_themselves_and_labelled_to_their_class():
    far = np.random.default_rng(0).normal(size=(150, 1)) * [2, 0, 0, 1] + [6, 9, 4, 1]
    network = Diabolo(input_noise=0).fit(np.vstack([ROWS, far]), np.append(LABELS, [-1] * 150))
    assert np.abs(network.reconstruct(network.transform(far)) - far).mean() < 0.05
    assert_allclose(network.targets_[0], ROWS[:50].mean(axis=0), atol=1e-5)
    outputs = network.reconstruct(network.transform(ROWS))
    assert np.abs(outputs - network.targets_[LABELS]).mean() < 0.05


def test_a_wide_table_reaches_its_targets_and_the_head_its_classes():
    rows = ROWS @ np.random.default_rng(0).normal(size=(4, 30))
    network = Diabolo(cross_entropy=0.5, steps=500).fit(rows, LABELS)
    features = network.transform(rows)
    assert np.median(np.abs(network.reconstruct(features) - network.targets_[LABELS])) < 0.1
    assert (apply_layers(network.head_layers(), features).argmax(axis=1) == LABELS).mean() > 0.95


@pytest.mark.parametrize("optimiser", ["adamw", "adaptive", "lbfgs"])
def test_validation_stops_training_and_keeps_the_best_weights(optimiser):
    contrary = ROWS, 2 - LABELS
    network = Diabolo(optimiser=optimiser, start="random", patience=20)
    network.fit(ROWS, LABELS, validation=contrary)
    assert network.n_iter_ < 200
    errors = network.reconstruct(network.transform(ROWS)) - network.targets_[2 - LABELS]
    assert network.validation_loss_ == pytest.approx(np.mean((errors / ROWS.std(0)) ** 2), rel=1e-4)


def test_rounds_go_on_with_fresh_samples_until_they_stop_helping():
    network = Diabolo(1, **THESIS_TRAINING)
    network.set_params(patience=5, validation_share=0.2, round_rows=(50, 10))
    one_round = network.fit(*MOONS).n_iter_
    assert one_round < network.set_params(rounds=1000).fit(*MOONS).n_iter_ < network.steps


def test_a_warm_start_goes_on_from_the_last_weights():
    network = Diabolo(steps=50, warm_start=True).fit(ROWS)
    features = network.transform(ROWS)
    network.set_params(steps=0, cross_entropy=1).fit(ROWS[::2] + 1, LABELS[::2])
    assert_array_equal(network.transform(ROWS), features)
    with pytest.raises(ImgfeatError, match="every class"):
        network.fit(ROWS[:100], LABELS[:100])
    with pytest.raises(ImgfeatError, match="layers"):
        network.set_params(dimensions=3).fit(ROWS, LABELS)


def test_the_trainer_alone_gives_the_estimators_network():
    trainer = DiaboloTrainer(steps=20, cross_entropy=1).train(ROWS, SOME_LABELS)
    estimator = Diabolo(steps=20, cross_entropy=1).fit(ROWS, SOME_LABELS)
    expected = apply_layers(estimator.head_layers(), estimator.transform(ROWS))
    assert_array_equal(apply_layers(trainer.layers_ + trainer.head_, ROWS), expected)


def test_one_seed_gives_one_model_even_in_threads():
    def features(seed):
        return Diabolo(steps=100, random_state=seed).fit_transform(ROWS, SOME_LABELS)

    alone = features(3)
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(features, [3, 3, 4])
    assert_array_equal(first, alone)
    assert_array_equal(second, alone)
    assert not np.allclose(other, alone)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("optimiser", ["adamw", "adaptive", "lbfgs"])
def test_a_gpu_trains_the_same_network(optimiser):
    network = Diabolo(steps=10, cross_entropy=1, optimiser=optimiser, validation_share=0.2)
    expected = network.fit_transform(ROWS, SOME_LABELS)
    found = network.set_params(device="cuda").fit_transform(ROWS, SOME_LABELS)
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"targets": "mean"}, "means"),
        ({"dimensions": 0}, "dimensions is 0"),
        ({"encoder": (0,)}, "hidden layer"),
        ({"unlabelled_share": 1}, "unlabelled_share"),
        ({"targets": "none"}, "cross_entropy"),
        ({"device": "gpu"}, "'gpu' is not usable"),
        ({"optimiser": "momentum", "rate": 1e4, "steps": 50}, "diverged"),
    ],
)
def test_wrong_options_name_their_cause(options, cause):
    with pytest.raises(ImgfeatError, match=cause):
        Diabolo(**options).fit(ROWS, LABELS)


def test_the_thesis_recipe_lands_near_its_published_error_on_digits(data):
    table = np.loadtxt(data / "tables/nistdigs/nistdigs.csv", delimiter=",", skiprows=1)
    table = table[np.random.default_rng(0).permutation(2000)]
    table = table[np.argsort(table[:, -1], kind="stable")]
    images, labels, learn = table[:, :-1], table[:, -1], np.arange(2000) % 4 > 0
    images = np.clip(images, *np.percentile(images, [10, 90], axis=1, keepdims=True))
    images = (images - images.mean(axis=1, keepdims=True)) / images.std(axis=1, keepdims=True)
    rows = PCA(32).fit(images[learn]).transform(images)
    network = Diabolo(5, encoder=(75,), decoder=(50,), targets="J1", **THESIS_TRAINING)
    features = network.fit(rows[learn], labels[learn]).transform(rows)
    judge = NearestNeighbours().fit(features[learn], labels[learn])
    assert 1 - judge.score(features[~learn], labels[~learn]) == pytest.approx(0.079, abs=0.025)
