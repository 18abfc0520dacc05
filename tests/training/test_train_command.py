"""`imgfeat train`, and what it says to bad input."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from stroked import accuracy, save_task, stroked
from textured import contents, scene, stored

import imgfeat
from imgfeat.cli import run
from imgfeat.errors import ImgfeatError

QUICKLY = "--quick", "--bank", "thesis"


@pytest.fixture
def task(tmp_path):
    return save_task(tmp_path, range(2))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "models/model.imgfeat"


def train(*arguments):
    return run(["train", *map(str, arguments)])


def refusal(capsys, *arguments):
    assert train(*arguments) == 2
    printed = capsys.readouterr()
    assert not printed.out
    (line,) = printed.err.splitlines()
    return line


def test_what_train_writes_is_segmented_without_torch_or_scikit_learn(task, output, capsys):
    assert train(*task, "-o", output, *QUICKLY, "--classifier", "knn") == 0
    model, out = imgfeat.load(output), output.parent / "out"
    assert capsys.readouterr().out == model.training["report"] + "\n"
    assert str(task[0].parent).encode() not in output.read_bytes()
    program = (
        "import sys, imgfeat.cli; assert imgfeat.cli.run(sys.argv[1:]) == 0\n"
        "imgfeat.load(sys.argv[2]).embed(sys.argv[3] + '/0.png')\n"
        "assert not {'torch', 'sklearn'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, "segment", output, task[0], "-o", out]
    subprocess.run(command, check=True, capture_output=True)
    assert (stored(out / "labels/0.png") == model.segment(task[0] / "0.png")).all()


def test_a_dataset_is_trained_on_as_it_stands(task, output, tmp_path, capsys):
    imgfeat.build_dataset(*task, tmp_path / "set", bank="thesis")
    assert "fixed" in refusal(capsys, tmp_path / "set", "-o", output, "--background", "rest")
    assert train(tmp_path / "set", "-o", output, *QUICKLY) == 0
    assert accuracy(imgfeat.load(output)) > 0.8


def test_unreadable_and_unfit_images_are_named_and_the_rest_are_learned(tmp_path, output, capsys):
    images, labels = save_task(tmp_path, range(4))
    (images / "2.png").write_bytes((images / "2.png").read_bytes()[:2000])
    (images / "3.png").write_text("not a picture")
    (more := tmp_path / "more").mkdir()
    (more / "empty.png").touch()
    Image.fromarray(scene()[0][..., 0].astype("u2")).save(more / "deep.png")
    assert train(images, labels, "-o", output, "--unlabelled", more, *QUICKLY) == 1
    complaints = [line for line in capsys.readouterr().err.splitlines() if "imgfeat: " in line]
    assert len(complaints) == 4
    for name in ("2.png", "3.png", "empty.png", "deep.png"):
        assert any(name in line for line in complaints)
    assert accuracy(imgfeat.load(output)) > 0.8


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(np.eye(56, 64), "single class"), (np.zeros((56, 64)), "label"), (np.eye(9) * 2, "9")],
    ids=["one class", "no labels", "another size"],
)
def test_labels_that_cannot_be_learned_are_refused(tmp_path, output, capsys, labels, cause):
    images, folder = save_task(tmp_path, [0])
    Image.fromarray(labels.astype(np.uint8)).save(folder / "0.png")
    assert cause in refusal(capsys, images, folder, "-o", output).replace(str(tmp_path), "")
    assert not output.exists()


def test_mixed_bit_depths_are_refused(task, output, capsys):
    Image.fromarray(stroked(1)[0][..., 0].astype("u2") * 257).save(task[0] / "1.png")
    assert "1.png is 16-bit" in refusal(capsys, *task, "-o", output)


@pytest.mark.parametrize("target", ["images/0.png", "labels/1.png", "labels"])
def test_an_input_is_never_overwritten(task, tmp_path, capsys, target):
    before = contents(tmp_path)
    assert target in refusal(capsys, *task, "-o", tmp_path / target)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--bank", "best"),
        ("--bank", "default+absent"),
        ("--extractor", "best"),
        ("--classifier", "best"),
        ("--dimensions", "0"),
        ("--seed", "-1"),
        ("--seed", str(2**40)),
        ("--device", "abacus"),
        ("--unlabelled", "nowhere"),
    ],
)
def test_a_wrong_option_is_refused(task, output, capsys, option, value):
    assert value in refusal(capsys, *task, "-o", output, "--quick", f"{option}={value}")


def test_images_alone_are_not_enough(task, output, capsys):
    assert "Give the labels" in refusal(capsys, task[0], "-o", output)
    with pytest.raises(ImgfeatError):
        imgfeat.train(stroked(0)[0])


@pytest.mark.parametrize("shape", [(1, 40), (30, 40)])
def test_one_pixel_of_each_class_gives_a_model_and_no_score(shape):
    pixels, labels = np.full(shape, 50, np.uint8), np.zeros(shape, np.uint8)
    pixels[:, shape[1] // 2 :], labels[0, 0], labels[-1, -1] = 200, 1, 2
    model = imgfeat.train(pixels, labels, quick=True)
    assert model.segment(pixels)[labels > 0].tolist() == [1, 2]
    assert "no held-out score" in model.training["report"]


def test_a_class_labelled_only_on_no_data_does_not_count():
    pixels, labels = scene()[0].astype(np.float32), np.zeros((72, 96), np.uint8)
    pixels[:20], labels[5], labels[60] = np.nan, 1, 2
    with pytest.raises(ImgfeatError, match="two classes"):
        imgfeat.train(pixels, labels, quick=True, bank="thesis")


def test_a_named_class_without_labels_is_never_predicted():
    model = imgfeat.train(*stroked(1), classes=list("abcde"), quick=True, bank="thesis")
    assert dict(zip(model.legend.numbers, model.legend.names, strict=True))[5] == "e"
    assert set(np.unique(model.segment(scene(99)[0]))) == {1, 2, 5}


@pytest.mark.parametrize(("option", "value"), [("seed", -1), ("seed", 2**40), ("dimensions", 0)])
def test_python_refuses_wrong_numbers_too(option, value):
    with pytest.raises(ImgfeatError, match=option):
        imgfeat.train(*stroked(1), quick=True, **{option: value})
