import numpy as np
import pytest
from PIL import Image
from studio_scenes import SHAPE, TRUTH, agreement, at, halves, line, with_strokes, write_images

from imgfeat.describing import Describer
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.pipelines.studio_session import feedback
from imgfeat.pipelines.training.live import LiveTrainer

A = at("a.png")


@pytest.fixture
def folder(tmp_path):
    write_images(tmp_path / "photos")
    between = np.random.default_rng(0).normal(112, 11, SHAPE).astype(np.uint8)
    Image.fromarray(between).save(tmp_path / "photos/between.png")
    Image.fromarray(np.dstack([halves(), halves(1), halves(2)])).save(tmp_path / "photos/rgb.png")
    return LabelsFolder(tmp_path / "photos")


def test_the_model_follows_strokes_and_corrections(folder):
    trainer = LiveTrainer(folder.collection)
    assert trainer.retrain(with_strokes(folder.painting, A, (1, 40))) is None
    live = trainer.retrain(with_strokes(folder.painting, A, (1, 40), (2, 260)))
    assert agreement(live.model.segment(halves(7))) > 0.95
    swapped = trainer.retrain(with_strokes(folder.painting, A, (2, 40), (1, 260)))
    assert agreement(swapped.model.segment(halves(7)), 3 - TRUTH) > 0.95


def test_only_the_changed_block_is_described_again(folder, monkeypatch):
    trainer, painting = LiveTrainer(folder.collection), folder.painting
    trainer.retrain(painting := with_strokes(painting, A, (1, 40), (2, 280)))
    asked, describe = [], Describer.at
    monkeypatch.setattr(Describer, "at", lambda *given: asked.append(given[3]) or describe(*given))
    trainer.retrain(with_strokes(painting, A, (2, 290)))
    assert np.concatenate(asked).min() >= 256


def test_a_colour_image_can_join_grey_ones(folder):
    trainer = LiveTrainer(folder.collection)
    trainer.retrain(painting := with_strokes(folder.painting, A, (1, 40), (2, 260)))
    live = trainer.retrain(with_strokes(painting, at("rgb.png"), (1, 40)))
    assert live.model.describer.scaling.is_rgb


def test_a_stroke_across_blocks_is_one_and_strokes_in_two_images_are_two(folder):
    painting = folder.painting.with_shape(A, SHAPE, line((160, 20), (295, 60)), 2)
    painting = with_strokes(with_strokes(painting, A, (1, 40)), at("b.png"), (1, 40))
    scores = feedback.held_out_scores(LiveTrainer(folder.collection).retrain(painting), list)
    assert [entry.iou is None for entry in scores.classes] == [False, True]


def test_scores_come_from_strokes_that_were_not_learnt(folder):
    trainer = LiveTrainer(folder.collection)

    def scores(*strokes):
        live = trainer.retrain(with_strokes(folder.painting, A, *strokes))
        found = feedback.held_out_scores(live, lambda: None)
        return found and [entry.iou for entry in found.classes]

    assert scores((1, 40), (2, 260)) is None
    assert scores((1, 30), (1, 90), (2, 260)) == [pytest.approx(1, abs=0.05), None]
    # Each stroke is contradicted by its class's other one, which only memory could get right.
    assert max(scores((1, 20), (2, 85), (1, 215), (2, 280))) < 0.4


def test_scores_weigh_each_row_by_the_pixels_that_it_stands_for(tmp_path):
    """A rare class that cannot be told from a fifth of the common one has a low IoU."""
    rng, (rows, cols) = np.random.default_rng(0), np.indices((256, 256))
    truth = np.where((rows % 64 < 8) & (cols % 64 < 8), 2, 1).astype(np.uint8)
    is_bright = (truth == 2) | ((rows % 16 < 8) & (cols % 16 < 8))
    (tmp_path / "images").mkdir(), (tmp_path / "masks").mkdir()
    for name in "abc":
        pixels = (60 + 120 * is_bright + rng.normal(0, 5, truth.shape)).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{name}.png")
        Image.fromarray(truth).save(tmp_path / f"masks/{name}.png")
    folder = LabelsFolder(tmp_path / "images", tmp_path / "masks")
    live = LiveTrainer(folder.collection).retrain(folder.painting)
    found = live.model.segment(pixels) == 2
    of_map = (found & (truth == 2)).sum() / (found | (truth == 2)).sum()
    assert of_map < 0.4
    assert feedback.held_out_scores(live, list).classes[1].iou == pytest.approx(of_map, abs=0.15)


def test_an_image_of_another_depth_is_left_out_and_stops_no_other(tmp_path):
    photos = write_images(tmp_path / "photos")
    Image.fromarray(halves().astype(np.uint16) * 200).save(photos / "deep.png")
    folder = LabelsFolder(photos)
    painting = with_strokes(folder.painting, at("deep.png"), (1, 40))
    trainer = LiveTrainer(folder.collection)
    live = trainer.retrain(with_strokes(painting, A, (1, 40), (2, 260)))
    assert agreement(live.model.segment(halves(7))) > 0.95
    assert "16-bit" in trainer.left_out[at("deep.png").image]


def test_feedback_shows_the_classes_apart_and_the_doubtful_image_first(folder):
    painting = with_strokes(folder.painting, A, (1, 40), (2, 260))
    live = LiveTrainer(folder.collection).retrain(painting)
    dots = np.array(feedback.scatter(live))
    assert dots[dots[:, 2] == 1, 0].max() < dots[dots[:, 2] == 2, 0].min()
    found = feedback.suggest(live.model, painting, folder.collection, lambda: None)
    assert [folder.collection.names[each.image] for each in found] == ["between.png", "b.png"]
