import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.pipelines import splitting
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting import counting
from imgfeat.pipelines.splitting.sampling import split_and_sample
from imgfeat.regions import SETS, Role, cells, duplicates

EVERY_PIXEL = 10**7


def noise(shape, seed):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def sampled(labels, images=None, *, reach=4, per_class=EVERY_PIXEL, seed=0, workers=1):
    images = images or [noise(array.shape, seed) for seed, array in enumerate(labels)]
    with Execution(workers) as execution:
        return split_and_sample(
            labelled_arrays(images, labels),
            reach=reach,
            per_class=per_class,
            seed=seed,
            execution=execution,
        )


def role_map(sample, example, shape):
    points = sample.points[sample.points.example == example]
    roles = np.zeros(shape, np.uint8)
    roles[points.row, points.col] = points.role
    return roles


def windows_overlap(roles, radius=4):
    """By painting the window of every pixel of every set."""
    covered = [ndimage.maximum_filter(roles == role, 2 * radius + 1) for role in SETS]
    return (np.sum(covered, axis=0) > 1).any()


def scribbles(rng, shape):
    """Strokes and blobs of a few classes, which may cross, touch or fill the image."""
    labels = np.full(shape, rng.random() < 0.3, np.uint8)
    for _ in range(rng.integers(1, 14)):
        start = rng.integers(0, shape[::-1])
        end = start + rng.integers(-30, 30, 2)
        width = int(rng.choice([1, 3, 3, 25]))
        cv2.line(labels, start.tolist(), end.tolist(), int(rng.integers(1, 5)), width)
    labels[0, 0], labels[-1, -1] = 1, 2
    return labels


def bars(rows=6, classes=2, spacing=30):
    """A grid of separate strokes, one column of them for each class."""
    labels = np.zeros((rows * spacing, classes * (20 + spacing)), np.uint8)
    for row, column in np.ndindex(rows, classes):
        labels[row * spacing :, column * (20 + spacing) :][:3, :20] = column + 1
    return labels


def shares(sample):
    """Of each class's pixels, by (role - 1, label - 1)."""
    points = sample.points
    table = np.zeros((4, points.label.max()))
    np.add.at(table, (points.role - 1, points.label - 1), points.weight)
    return table / table.sum(axis=0)


@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([4, 10, 40]), st.booleans())
def test_no_learn_window_overlaps_a_validation_or_test_window(seed, images, reach, coarse):
    rng = np.random.default_rng(seed)
    labels = [scribbles(rng, tuple(rng.integers(5, 300, 2))) for _ in range(images)]
    with pytest.MonkeyPatch.context() as patch:
        if coarse:  # as for labels too large to hold: coarse cells, read again by window
            patch.setattr(splitting, "_CELLS_PER_IMAGE", (300, 300))
            patch.setattr(counting, "_MOST_KEPT_PIXELS", 0)
            patch.setattr(counting, "_READ_SIDE", 70)
            patch.setattr(cells, "_STRIP_PIXELS", 1000)
        sample = sampled(labels, reach=reach, seed=seed)
    points = sample.points
    assert 9 <= sample.gap <= 2 * reach + 1
    assert set(points.label[points.role == Role.LEARN]) == set(points.label)
    for example, truth in enumerate(labels):
        roles, own = role_map(sample, example, truth.shape), points[points.example == example]
        assert not windows_overlap(roles, radius=(sample.gap - 1) // 2)
        assert len(own) == np.count_nonzero(truth) == np.count_nonzero(roles)
        assert (truth[own.row, own.col] == own.label).all()


def test_the_overlap_check_can_fail():
    roles = np.zeros((20, 20), np.uint8)
    roles[2, 2], roles[10, 10] = Role.LEARN, Role.TEST
    assert windows_overlap(roles)
    assert not windows_overlap(roles, radius=3)


def test_thin_strokes_are_held_out_whole_and_not_eroded():
    labels = bars(rows=10)
    sample = sampled([labels])
    strokes, count = ndimage.label(labels)
    roles = role_map(sample, 0, labels.shape)
    assert sample.unit == "strokes"
    assert all(len(set(roles[strokes == stroke])) == 1 for stroke in range(1, count + 1))
    assert shares(sample).T.tolist() == [[0.6, 0.2, 0.2, 0]] * 2
    assert sample.notes == ()


def test_the_gap_grows_to_the_reach_only_while_every_class_survives():
    assert sampled([bars(spacing=90)], reach=30).gap == 61
    crowded = sampled([bars(spacing=30)], reach=30)
    assert 9 < crowded.gap < 61
    assert (shares(crowded)[:3] > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_dense_image_of_interleaved_classes_is_cut_into_regions(seed):
    labels = (np.indices((200, 200)).sum(axis=0) // 3 % 2 + 1).astype(np.uint8)
    sample = sampled([labels], seed=seed)
    assert sample.unit == "regions"
    assert (shares(sample)[0] > 0.4).all()
    assert (shares(sample)[1:3] > 0.08).all()


def test_one_long_stroke_for_each_class_still_gives_a_test_set():
    labels = np.zeros((100, 200), np.uint8)
    labels[20:23, 10:190], labels[70:73, 10:190] = 1, 2
    assert (shares(sampled([labels]))[:3] > 0.05).all()


@pytest.mark.parametrize("seed", range(5))
def test_whole_images_are_chosen_so_that_every_set_has_a_rare_class(seed):
    labels = [bars(classes=3 if image in (2, 9, 17) else 2) for image in range(20)]
    sample = sampled(labels, seed=seed)
    assert sample.unit == "images"
    assert len(set(zip(sample.points.example, sample.points.role, strict=True))) == 20
    assert pytest.approx(np.array([[0.6, 0.2, 0.2]] * 2 + [[1 / 3] * 3])) == shares(sample)[:3].T
    assert "4 of 20 for the test and 4 for validation" in sample.description


@pytest.mark.parametrize("images", [1, 6])
def test_a_class_too_small_to_split_is_learned_and_named(images):
    labels = [bars() for _ in range(images)]
    labels[0][15, 40] = 3
    sample = sampled(labels)
    assert shares(sample)[:, 2].tolist() == [1, 0, 0, 0]
    (note,) = sample.notes
    assert "3' is too small to split" in note
    assert "no held-out score" in note


def test_images_that_each_hold_their_own_class_are_split_by_stroke():
    sample = sampled([bars(classes=1) * number for number in range(1, 7)])
    assert sample.unit == "strokes"
    assert (shares(sample)[:3] > 0).all()


def test_two_dots_are_both_learned():
    sample = sampled([np.array([[1, 0, 2]], np.uint8)])
    assert sample.points.role.tolist() == [Role.LEARN] * 2
    assert sample.description.startswith("Nothing was held out")


@pytest.mark.parametrize("seed", range(4))
def test_identical_images_share_a_set(seed):
    greys = [noise(bars().shape, picture) for picture in range(6)]
    images = greys + [np.dstack([grey] * 3) for grey in greys]
    points = sampled([bars()] * 6 + [bars()[::-1]] * 6, images, seed=seed).points
    roles = [set(points.role[points.example == example]) for example in range(12)]
    assert roles[:6] == roles[6:]
    assert set().union(*roles) == set(SETS)


def turned(array, way):
    return np.rot90(array[::-1] if way > 3 else array, way)


def test_turned_and_mirrored_copies_share_a_set():
    cases = list(np.ndindex(6, 8))
    images = [turned(noise(bars().shape, picture), way) for picture, way in cases]
    sample = sampled([turned(bars(), way) for _, way in cases], images, per_class=500)
    found = set(zip(sample.points.example // 8, sample.points.role, strict=True))
    assert (sample.unit, len(found)) == ("images", 6)


@pytest.mark.parametrize("compared_side", [2048, 51])
def test_turned_and_mirrored_copies_are_cut_along_the_same_lines(monkeypatch, compared_side):
    monkeypatch.setattr(duplicates, "_COMPARED_SIDE", compared_side)
    labels = [turned(bars(), way) for way in range(8)]
    sample = sampled(labels, [turned(noise(bars().shape, 0), way) for way in range(8)])
    first = role_map(sample, 0, bars().shape)
    assert set(SETS) <= set(first.ravel())
    for way in range(8):
        assert (role_map(sample, way, labels[way].shape) == turned(first, way)).all()


def test_copies_of_one_image_are_split_as_one():
    labels = [np.roll(bars(), shift, axis=0) for shift in range(0, 18, 3)]
    sample = sampled(labels, [noise(bars().shape, 0)] * 6)
    maps = np.array([role_map(sample, example, bars().shape) for example in range(6)])
    assert sample.unit != "images"
    assert (maps == Role.TEST).any()
    assert not windows_overlap(maps.max(axis=0))


@pytest.mark.parametrize("count", [3, 7])
def test_order_and_worker_count_change_nothing(count):
    rng = np.random.default_rng(1)
    labels = [scribbles(rng, (120, 150)) for _ in range(count)]
    images = [noise((120, 150), seed) for seed in range(count)]
    forward = sampled(labels, images, per_class=50)
    backward = sampled(labels[::-1], images[::-1], per_class=50, workers=3)
    for example in range(count):
        mirrored = role_map(backward, count - 1 - example, (120, 150))
        assert (role_map(forward, example, (120, 150)) == mirrored).all()


def test_points_are_capped_and_spread_over_images_of_any_size():
    labels = [np.tile(np.array([[1, 2]], np.uint8), (side, side)) for side in range(20, 120, 10)]
    sample = sampled(labels, per_class=60)
    points = sample.points
    learned = points[(points.role == Role.LEARN) & (points.label == 1)]
    _, by_image = np.unique(learned.example, return_counts=True)
    assert len(points) == 60 * 2 * 3
    assert by_image.max() - by_image.min() <= 1
    assert (np.diff(points.example) >= 0).all()
    assert points.weight.sum() == pytest.approx(sum(each.size for each in labels))


def test_a_cut_off_image_is_named_and_the_rest_are_split(tmp_path):
    for seed in range(3):
        cv2.imwrite(tmp_path / f"{seed}.png", noise(bars().shape, seed))
        cv2.imwrite(tmp_path / f"{seed}_mask.png", bars())
    (tmp_path / "1.png").write_bytes((tmp_path / "1.png").read_bytes()[:9000])
    labelled = load_labelled(tmp_path, tmp_path)
    with Execution(1) as execution:
        sample = split_and_sample(labelled, reach=4, per_class=99, seed=0, execution=execution)
        with pytest.raises(ImgfeatError, match="per_class"):
            split_and_sample(labelled, reach=4, per_class=0, seed=0, execution=execution)
    (failure,) = sample.failures
    assert "1.png" in failure.message
    assert {labelled.examples[n].name for n in sample.points.example} == {"0.png", "2.png"}
