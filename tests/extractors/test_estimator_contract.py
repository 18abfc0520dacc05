import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator

from imgfeat.classifiers import classifier_named
from imgfeat.errors import ImgfeatError
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS, extractor_named
from imgfeat.layers import apply_layers, fold_layers

ROWS, LABELS = load_iris(return_X_y=True)


def brief(estimator, steps):
    return estimator.set_params(steps=steps) if "steps" in estimator.get_params() else estimator


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", EXTRACTORS)
def test_extractors_pass_scikit_learns_checks(name):
    check_estimator(brief(extractor_named(name, 2), 3), on_skip=None)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_pass_scikit_learns_checks(name):
    check_estimator(brief(classifier_named(name), 60), on_skip=None)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_layers_reproduce_features_that_keep_the_classes_apart(name):
    labels = np.where(np.arange(150) % 5, LABELS, -1)
    extractor = extractor_named(name, 2, seed=1).fit(ROWS, labels)
    features = extractor.transform(ROWS)
    assert_allclose(apply_layers(fold_layers(extractor.layers()), ROWS), features, atol=1e-9)
    judge = classifier_named("knn").fit(features[::2], LABELS[::2])
    assert judge.score(features[1::2], LABELS[1::2]) > 0.85


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_softmax_of_the_layers_gives_the_probabilities(name):
    classifier = classifier_named(name, most_prototypes=30).fit(ROWS, LABELS)
    scores = apply_layers(classifier.layers(), ROWS)
    assert np.isfinite(scores).all()
    assert_allclose(softmax(scores, axis=1), classifier.predict_proba(ROWS))
    assert classifier.score(ROWS, LABELS) > 0.9


@pytest.mark.parametrize("name", EXTRACTORS)
def test_constant_repeated_and_far_off_columns_do_no_harm(name):
    rows = np.column_stack([ROWS + 1e7, np.full(150, 0.1), ROWS[:, 0]])
    names = np.array(["a", "b", "c"])[LABELS]
    features = brief(extractor_named(name, 3), 200).fit(rows, names).transform(rows)
    judge = classifier_named("1-nn").fit(features[::2], names[::2])
    assert judge.score(features[1::2], names[1::2]) > 0.8


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(ImgfeatError, match="nlfld"):
        extractor_named("lda", 2)
    with pytest.raises(ImgfeatError, match="mahalanobis"):
        classifier_named("svm")


def test_the_names_and_the_trainer_load_without_scikit_learn():
    code = """
import sys
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS
assert "sklearn" not in sys.modules
assert "torch" not in sys.modules
from imgfeat.extractors.neural.trainer import DiaboloTrainer
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
