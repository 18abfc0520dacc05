"""What `train` leaves out and names, and how it words its score."""

import re

import numpy as np
import pytest
from PIL import Image
from stroked import accuracy, save_task, stroked

import imgfeat
from imgfeat.cli import run
from imgfeat.legend import LabelClass, Legend
from imgfeat.pipelines.splitting.sampling import Points
from imgfeat.pipelines.training.summary import score_ranges
from imgfeat.pipelines.training.validation import ValidationPredictions


def train(capsys, model, *arguments):
    options = "-o", model, "--quick", "--bank", "thesis", "--workers", "1"
    status = run(["train", *map(str, (*arguments, *options))])
    return status, capsys.readouterr().err


@pytest.mark.parametrize("as_dataset", [False, True])
def test_swapped_classes_are_named_and_left_out(tmp_path, capsys, as_dataset):
    task, model = save_task(tmp_path, range(3 + 2 * as_dataset)), tmp_path / "m.imgfeat"
    labels = stroked(1)[1]
    first, second = np.unique(labels)[1:3]
    swapped = np.where(np.isin(labels, (first, second)), first + second - labels, labels)
    Image.fromarray(swapped).save(task[1] / "1.png")
    if as_dataset:
        imgfeat.build_dataset(*task, tmp_path / "set", bank="thesis")
        task = [tmp_path / "set"]
    status, said = train(capsys, model, *task)
    assert status == 1
    assert re.findall(rf"labels of (\S+) contradict.*{first}' and .*{second}' seem", said) == [
        "1.png"
    ]
    assert accuracy(imgfeat.load(model)) > 0.85
    assert as_dataset or train(capsys, model, *task, "--trust-labels")[0] == 0


def test_exchanged_files_are_both_named(tmp_path, capsys):
    task = save_task(tmp_path, range(4))
    for own, other in ((0, 2), (2, 0)):
        Image.fromarray(stroked(other)[1]).save(task[1] / f"{own}.png")
    status, said = train(capsys, tmp_path / "m.imgfeat", *task)
    assert status == 1
    pairs = re.findall(r"labels of (\S+) contradict.* they fit (\S+),", said)
    assert pairs == [("0.png", "2.png"), ("2.png", "0.png")]


def test_an_unlabelled_image_on_another_scale_is_left_out():
    (pixels, labels), failures = stroked(0), []
    others = [np.float32(stroked(1)[0] / 255), np.float32(stroked(2, (40, 50))[0])]
    options = {"quick": True, "bank": "thesis", "workers": 1, "on_failure": failures.append}
    imgfeat.train(np.float32(pixels / 255), labels, unlabelled=others, **options)
    (failure,) = failures
    assert "(40, 50, 3) is on another intensity scale" in failure.message


def scored(places, wrong=()):
    """A point in each of so many patches, for each of three classes."""
    labels = np.repeat(np.uint8([1, 2, 3]), places)
    guesses, zeros = labels - 1, np.zeros(len(labels), np.int32)
    guesses[list(wrong)] = 1
    rows = np.arange(len(labels), dtype=np.int32) * 200
    points = Points(zeros, rows, zeros, labels, zeros.astype("u1"), np.ones(len(labels), "f4"))
    legend = Legend(tuple(LabelClass(n + 1, name, (0, 0, 0)) for n, name in enumerate("abc")))
    return score_ranges(ValidationPredictions(points, np.eye(3)[guesses], np.arange(1, 4)), legend)


def test_a_clean_score_from_few_places_is_a_wide_range_and_too_few_get_a_word():
    _, first, second, mean, few = scored([3, 27, 2]).splitlines()
    assert first.split()[:4] == ["a", "50", "to", "100"]
    assert second.split()[:4] == ["b", "90", "to", "100"]
    assert mean.startswith("mIoU of these classes")
    assert few == "Too few strokes to score: c."


def test_a_range_is_about_the_binomial_one():
    low, high = map(int, scored([40, 12, 12], range(20)).splitlines()[1].split()[-3::2])
    margin = 100 * 1.96 * (0.25 / 40) ** 0.5
    assert (low, high) == pytest.approx((50 - margin, 50 + margin), abs=4)
