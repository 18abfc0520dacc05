import numpy as np
import pytest
from sklearn import metrics

from imgfeat.legend import LabelClass, Legend
from imgfeat.scores import Scores, confusion

LEGEND = Legend(tuple(LabelClass(n, f"class {n}", (n, n, n)) for n in (1, 2, 7, 200)))


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_agree_with_scikit_learn(weighted):
    rng = np.random.default_rng(0)
    truth, guess = rng.choice(np.array([0, 1, 2, 200], np.uint8), (2, 5000))
    predicted = np.where(rng.random(5000) < 0.6, truth, guess)
    weights = rng.random(5000) if weighted else np.ones(5000)
    scores = Scores.of(confusion(truth, predicted, weights if weighted else None), LEGEND)
    known = truth > 0
    pair = truth[known], predicted[known]
    options = {"labels": [1, 2, 200], "average": None, "sample_weight": weights[known]}
    present = [entry for entry in scores.classes if entry.pixels]
    iou, recall = metrics.jaccard_score(*pair, **options), metrics.recall_score(*pair, **options)
    assert [entry.iou for entry in present] == pytest.approx(iou)
    assert [entry.recall for entry in present] == pytest.approx(recall)
    assert [e.precision for e in present] == pytest.approx(
        metrics.precision_score(*pair, **options)
    )
    assert scores.miou == pytest.approx(iou.mean())
    assert scores.balanced_error == pytest.approx(1 - recall.mean())
    assert scores.accuracy == pytest.approx(
        metrics.accuracy_score(*pair, sample_weight=weights[known])
    )


def test_a_class_that_is_not_in_the_truth_is_left_out_of_the_mean():
    scores = Scores.of(confusion(np.array([1, 1, 2, 2]), np.array([1, 7, 2, 2])), LEGEND)
    assert scores.miou == 0.75
    assert scores.classes[2][3:] == (None, 0, None)
    assert scores.table().splitlines()[3].split() == ["class", "7", "-", "0.0", "-", "0"]


def test_the_table_leaves_out_classes_that_are_neither_true_nor_predicted():
    legend = Legend(tuple(LabelClass(n, name, (0, 0, 0)) for n, name in enumerate("xyz", 1)))
    table = Scores.of(confusion(np.array([1, 1]), np.array([1, 3])), legend).table()
    assert [line[0] for line in table.splitlines()[1:-1]] == ["x", "z"]
