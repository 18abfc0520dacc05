import json
from dataclasses import replace

import dask.array
import numpy as np
import pytest
import tifffile
from dataset_scenes import add_scenes
from PIL import Image
from sklearn import metrics

import imgfeat
from imgfeat.cli import run
from imgfeat.images import find_images
from imgfeat.pipelines import evaluation


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    add_scenes(root, range(2))
    (root / "classes.txt").write_text("<i>moss\nrock\n")
    return imgfeat.train(
        root / "images", root / "labels", classes=root / "classes.txt", bank="thesis", quick=True
    )


@pytest.fixture
def scenes(tmp_path):
    """Images and truths by name; each truth has more rows that the model will get wrong."""
    add_scenes(tmp_path, range(6), dense=True)
    pairs = {}
    for number in range(6):
        name = f"{number}.png"
        image, truth = (
            np.array(Image.open(tmp_path / kind / name)) for kind in ("images", "labels")
        )
        truth[: 12 * number] = 2
        truth[-9:] = truth[:, :5] = 0
        Image.fromarray(truth).save(tmp_path / "labels" / name)
        pairs[name] = image, truth
    return pairs


def reference(truths, maps):
    truth, predicted = (np.concatenate([one.ravel() for one in each]) for each in (truths, maps))
    return truth[truth > 0], predicted[truth > 0]


def test_the_command_agrees_with_scikit_learn_on_what_segment_writes(
    model, scenes, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    assert run(["segment", "model", "images", "-o", "out"]) == 0
    capsys.readouterr()
    assert run(["evaluate", "model", "images", "labels", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    truths = [truth for _, truth in scenes.values()]
    maps = [np.array(Image.open(f"out/labels/{name}")) for name in scenes]
    pair = reference(truths, maps)
    assert found["confusion"]["pixels"] == metrics.confusion_matrix(*pair).tolist()
    assert found["miou"] == pytest.approx(100 * metrics.jaccard_score(*pair, average="macro"), 1e-5)
    assert found["accuracy"] == pytest.approx(100 * metrics.accuracy_score(*pair), 1e-5)
    each = [
        100 * metrics.jaccard_score(*reference([truth], [predicted]), average="macro")
        for truth, predicted in zip(truths, maps, strict=True)
    ]
    assert [image["name"] for image in found["images"]] == list(scenes)[::-1]
    assert found["spread"]["miou"]["median"] == pytest.approx(np.median(each), 1e-5)
    low, high = found["miou_interval"]
    assert min(each) < low < found["miou"] < high < max(each)


def test_arrays_tiles_and_workers_give_what_files_give(model, scenes, tmp_path, monkeypatch):
    expected = imgfeat.evaluate(
        model, tmp_path / "images", tmp_path / "labels", workers=1
    ).confusion
    images, truths = map(list, zip(*scenes.values(), strict=True))
    monkeypatch.setattr(evaluation, "TILE_SIDE", 37)
    monkeypatch.setattr(evaluation, "_BLOCK_SIDE", 74)
    assert (imgfeat.evaluate(model, images, truths, workers=3).confusion == expected).all()
    lazy = imgfeat.evaluate(model, dask.array.from_array(images[0], 50), truths[0])
    assert lazy.scores.accuracy > 0.9
    assert lazy.miou_interval is None


def test_a_classes_file_names_the_numbers_of_label_arrays_too(model, scenes, tmp_path):
    image, truth = scenes["0.png"]
    (tmp_path / "swapped.txt").write_text("rock\n<i>moss\n")
    swapped = np.array([0, 2, 1], np.uint8)[truth]
    found = imgfeat.evaluate(model, image, swapped, classes=tmp_path / "swapped.txt")
    assert (found.confusion == imgfeat.evaluate(model, image, truth).confusion).all()


def test_an_array_with_a_label_file_is_refused(model, scenes, tmp_path):
    inputs = scenes["0.png"][0], tmp_path / "labels/0.png"
    with pytest.raises(imgfeat.ImgfeatError, match="not a 2-D array"):
        imgfeat.evaluate(model, *inputs)
    with pytest.raises(imgfeat.ImgfeatError, match="not a 2-D array"):
        imgfeat.build_dataset(*inputs, tmp_path / "set")


def test_a_cluster_gives_the_same_counts(model, scenes, tmp_path):
    distributed = pytest.importorskip("distributed")
    inputs = model, tmp_path / "images", tmp_path / "labels"
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as cluster:
        remote = imgfeat.evaluate(*inputs, scheduler=cluster.scheduler_address)
    assert (remote.confusion == imgfeat.evaluate(*inputs).confusion).all()


def test_the_models_background_class_is_honoured(model, scenes, tmp_path):
    model = replace(model, legend=replace(model.legend, background=2))
    image, truth = scenes["0.png"]
    Image.fromarray(np.where(truth == 1, truth, 0)).save(tmp_path / "0.png")
    from_file = imgfeat.evaluate(model, tmp_path / "images/0.png", tmp_path / "0.png")
    assert from_file.scores.classes[1].pixels == (truth != 1).sum()
    assert (imgfeat.evaluate(model, image, truth).confusion == from_file.confusion).all()


def test_another_pixel_size_is_resampled_as_segment_does(model, scenes, tmp_path):
    model = replace(model, pixel_size_um=2.0)
    image, truth = scenes["1.png"]
    metadata = {"unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", image, imagej=True, resolution=(2, 2), metadata=metadata)
    imgfeat.segment(model, tmp_path / "a.tif", tmp_path / "out")
    (written,) = (tmp_path / "out/labels").iterdir()
    expected = metrics.confusion_matrix(*reference([truth], [tifffile.imread(written)]))
    inputs = model, tmp_path / "a.tif", tmp_path / "labels/1.png"
    assert imgfeat.evaluate(*inputs).matrix()[1] == expected.tolist()
    assert imgfeat.evaluate(*inputs, scale=1).matrix()[1] != expected.tolist()


def test_labels_on_pixels_without_data_count_as_missed(model, scenes):
    image, truth = scenes["0.png"]
    holed = np.ma.MaskedArray(image, np.indices(image.shape)[0] < 10)
    names, rows = imgfeat.evaluate(model, holed, truth).matrix()
    assert names[-1] == "(no data)"
    assert sum(row[-1] for row in rows) == np.count_nonzero(truth[:10])


def test_bad_images_are_named_and_the_page_shows_the_worst(
    model, scenes, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    (tmp_path / "images/0.png").write_bytes((tmp_path / "images/0.png").read_bytes()[:900])
    Image.fromarray(scenes["1.png"][1][:50]).save("labels/1.png")
    (tmp_path / "labels/2.png").unlink()
    assert run(["evaluate", "model", "images", "labels", "--html", "scores.html"]) == 1
    out, err = capsys.readouterr()
    assert "0.png" in err
    assert "1.png" in err
    assert "Worst: 5.png" in out
    assert "not scored: 2." in out
    page = (tmp_path / "scores.html").read_text()
    assert page.count("<img") == 3 * 4
    assert f"model, {model.fingerprint[:12]}" in page
    assert "&lt;i&gt;moss" in page
    assert "<i>" not in page
    assert run(["evaluate", "model", "images/0.png", "labels/0.png"]) == 2
    assert run(["evaluate", "model", "images", "labels", "--html", "model"]) == 2
    assert imgfeat.load("model").fingerprint == model.fingerprint


def test_a_class_that_the_model_lacks_is_scored_as_missed(model, scenes, tmp_path):
    image, truth = scenes["0.png"]
    truth[:20] = 7
    Image.fromarray(truth).save(tmp_path / "labels/0.png")
    expected = metrics.jaccard_score(*reference([truth], [model.segment(image)]), average="macro")
    for inputs in (image, truth), (tmp_path / "images/0.png", tmp_path / "labels/0.png"):
        result = imgfeat.evaluate(model, *inputs)
        assert result.legend.numbers == (1, 2, 7)
        assert result.scores.miou == pytest.approx(expected)
        assert "scored as missed" in result.text()


def test_images_that_the_model_was_trained_on_are_counted(model, scenes, tmp_path):
    (tmp_path / "images/0.png").rename(tmp_path / "images/0.tif")
    result = imgfeat.evaluate(
        model, tmp_path / "images", tmp_path / "labels", html=tmp_path / "s.html"
    )
    for told in result.text(), (tmp_path / "s.html").read_text():
        assert "trained on 2 of these 6 images" in told
    found = result.as_json()
    assert found["trained_on_images"] == 2
    assert {one["name"] for one in found["images"] if one["trained_on"]} == {"0.tif", "1.png"}
    assert "trained on" not in imgfeat.evaluate(model, *scenes["2.png"]).text()


@pytest.mark.parametrize("white", [np.True_, np.uint8(255), np.uint8(1)])
@pytest.mark.parametrize("background", [1, 2])
def test_binary_arrays_are_the_background_and_the_other_class(model, scenes, white, background):
    model = replace(model, legend=replace(model.legend, background=background))
    image, truth = scenes["0.png"]
    expected = imgfeat.evaluate(model, image, truth).confusion
    found = imgfeat.evaluate(model, image, (truth == 3 - background) * white).confusion
    assert (found == expected).all()


def test_a_binary_mask_needs_a_background_and_a_blank_one_is_scored_with_it(model, scenes):
    image, truth = scenes["0.png"]
    with pytest.raises(imgfeat.ImgfeatError, match="--background"):
        imgfeat.evaluate(model, image, truth == 1)
    assert imgfeat.evaluate(model, image, truth != 2, background="rock").scores.accuracy > 0.8
    blank = imgfeat.evaluate(model, image, 0 * truth, background="rock")
    assert [entry.pixels for entry in blank.scores.classes] == [0, truth.size]


def test_what_imgfeat_wrote_among_the_images_is_not_taken_for_input(model, scenes, tmp_path):
    images = tmp_path / "images"
    originals = find_images(images)
    imgfeat.segment(model, images, images, overlay=True)
    imgfeat.segment(model, images, images / "maps", overlay=True, objects=True)
    imgfeat.build_dataset(images, tmp_path / "labels", images / "set", copy=True, bank="thesis")
    assert find_images(images) == originals
    assert find_images(tmp_path) == originals + find_images(tmp_path / "labels")
    assert len(find_images(images / "maps")) == 3 * len(originals)
    assert len(find_images(images / "set")) == 4 * len(originals)
    result = imgfeat.evaluate(model, images, images / "maps")
    assert (result.scores.accuracy, result.failures) == (1, ())
    (tmp_path / "labels").rename(images / "maps/truth")
    assert imgfeat.evaluate(model, images, images / "maps").scores.accuracy < 0.9


def test_a_datasets_masks_are_matched_to_the_model_by_name(model, scenes, tmp_path):
    images, swapped = tmp_path / "images", ["rock", "<i>moss"]
    (tmp_path / "classes.txt").write_text("\n".join(swapped))
    expected = imgfeat.evaluate(model, images, tmp_path / "labels").confusion
    imgfeat.build_dataset(images, tmp_path / "labels", tmp_path / "set", bank="thesis")
    (tmp_path / "classes.txt").unlink()
    assert (imgfeat.evaluate(model, images, tmp_path / "set/labels").confusion == expected).all()
    with pytest.raises(imgfeat.ImgfeatError, match="is a dataset"):
        imgfeat.evaluate(model, images, tmp_path / "set")
