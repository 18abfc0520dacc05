"""The test set steers nothing: with the split held still, only its score may change."""

from dataclasses import replace

import numpy as np
import pytest

import imgfeat
from imgfeat.annotations import labelled_arrays
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting.sampling import split_and_sample
from imgfeat.pipelines.training import job, validation
from imgfeat.regions import Role

# Labelled all over, and hard enough for any change to show in the probabilities.
TRUTH = np.broadcast_to(np.where(np.arange(32) < 10, 1, 2).astype(np.uint8), (6, 32, 32))
IMAGES = (110 + 4 * TRUTH + np.random.default_rng(0).normal(0, 15, TRUTH.shape)).astype(np.uint8)


@pytest.fixture(scope="module")
def sample():
    with Execution(1) as execution:
        labelled = labelled_arrays(list(IMAGES), list(TRUTH))
        found = split_and_sample(labelled, reach=4, per_class=5000, seed=0, execution=execution)
    assert found.unit == "images"
    return found


def scored_model_and_record(sample, images, truth):
    scored, predictions = [], validation.ValidationSet.predictions

    def watched(held_out, model):
        if all((each.points.role == Role.TEST).all() for each in held_out.regions):
            scored.append(model)
        return predictions(held_out, model)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "split_and_sample", lambda *_, **__: sample)
        patch.setattr(validation.ValidationSet, "predictions", watched)
        model = imgfeat.train(
            list(images), list(truth), quick=True, spatial=True, bank="thesis", trust_labels=True
        )
    (only,) = scored
    return only.fingerprint, model.training


@pytest.fixture(scope="module")
def untouched(sample):
    return scored_model_and_record(sample, IMAGES, TRUTH)


def held_out_images(sample):
    return np.unique(sample.points.example[sample.points.role == Role.TEST])


def test_other_test_labels_change_the_score_alone(sample, untouched):
    points, tested = sample.points, held_out_images(sample)
    truth = TRUTH.copy()
    truth[tested] = 3 - truth[tested]
    points = replace(points, label=truth[points.example, points.row, points.col])
    swapped = replace(sample, points=points)
    scored, record = scored_model_and_record(swapped, IMAGES, truth)
    assert record["held_out"] != untouched[1]["held_out"]
    assert (scored, record["recipe"]) == (untouched[0], untouched[1]["recipe"])


def test_other_test_pixels_change_the_score_alone(sample, untouched):
    images = IMAGES.copy()
    images[held_out_images(sample)] //= 4
    scored, record = scored_model_and_record(sample, images, TRUTH)
    assert record["held_out"] != untouched[1]["held_out"]
    assert (scored, record["recipe"]) == (untouched[0], untouched[1]["recipe"])
