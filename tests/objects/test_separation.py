import json

import numpy as np
import pytest
from object_scenes import WHOLE, balls, blobs
from scipy import ndimage
from skimage import measure

from imgfeat.legend import LabelClass, Legend
from imgfeat.objects.blocks import Scratch
from imgfeat.objects.learning import TrainingMap, learn_separation
from imgfeat.objects.matching import UNKNOWN, match_objects
from imgfeat.objects.separation import Countable, Separation, object_classes
from imgfeat.objects.watershed import ObjectMaps, find_objects


def prediction(inside, interior=None, plane_step=1):
    labels = inside.astype(np.uint8) + 1
    return TrainingMap(labels, np.full(labels.shape, 0.1, np.float32), interior, plane_step)


def separated(seen, separation, scale=1):
    maps = ObjectMaps(seen.labels, separation.cues(*seen[:3]), seen.plane_step, scale)
    return find_objects(maps, (2, 3), separation, Scratch())


def learned_and_separated(seen):
    separation = learn_separation([seen], separate=[2])
    return separation.countables[0], separated(seen, separation)[WHOLE]


def pairs(radius):
    centres = np.array([(0, 2, 2), (0, 2, 3.7), (0, 5, 2), (0, 6.2, 3.2), (0, 2, 7), (0, 6, 7)])
    return balls((1, 8 * radius, 9 * radius), centres * radius, radius)


@pytest.mark.parametrize("radius", [5, 12, 40])
def test_touching_discs_are_parted_at_any_size_without_being_told_it(radius):
    truth = pairs(radius)
    inside = truth > 0
    inside[0, -3, -3] = True  # a speck
    countable, numbers = learned_and_separated(prediction(inside))
    assert countable.radius == pytest.approx(radius, rel=0.06)
    assert match_objects([(truth, numbers)])[:4] == (6, 6, 6, 6)


def test_long_things_stay_whole():
    rows, cols = np.indices((120, 120))
    inside = np.zeros((1, 120, 120), bool)
    for row, col, angle in (25, 35, 0.1), (80, 30, 0.8), (60, 90, 2):
        along = (cols - col) * np.cos(angle) + (rows - row) * np.sin(angle)
        across = (rows - row) * np.cos(angle) - (cols - col) * np.sin(angle)
        inside |= (along / 28) ** 2 + (across / 8) ** 2 < 1
    assert learned_and_separated(prediction(inside))[1].max() == 3


def test_pale_middles_are_filled_and_gaps_between_packed_things_are_not():
    truth = pairs(14)
    depth = np.max([ndimage.distance_transform_edt(truth[0] == n) for n in range(1, 7)], axis=0)
    _, numbers = learned_and_separated(prediction((truth > 0) & (depth < 8)))
    assert match_objects([(truth, numbers)])[:4] == (6, 6, 6, 6)
    grid = [(0, 15 + 19 * row, 15 + 19 * col) for row in range(4) for col in range(4)]
    packed = balls((1, 90, 90), grid, 10)
    _, numbers = learned_and_separated(prediction(packed > 0))
    assert match_objects([(packed, numbers)])[:4] == (16, 16, 16, 16)


def test_ragged_edges_do_not_lengthen_perimeters():
    disc = ndimage.distance_transform_edt(balls((1, 60, 60), [(0, 30, 30)], 22)[0])[None]
    ragged = disc + np.random.default_rng(0).normal(0, 0.8, disc.shape) * (disc > 0) > 2
    assert measure.perimeter_crofton(ragged[0]) > 1.1 * 2 * np.pi * 20.3
    (region,) = measure.regionprops(learned_and_separated(prediction(ragged))[1][0])
    assert 4 * np.pi * region.area / region.perimeter_crofton**2 > 0.95


def test_balls_are_parted_along_any_axis_of_a_stack_with_thick_planes():
    centres = [(12, 12, 12), (27, 12, 12), (20, 38, 12), (20, 38, 27), (20, 12, 40)]
    truth = balls((16, 52, 52), centres, 9, plane_step=2.5)
    countable, numbers = learned_and_separated(prediction(truth > 0, plane_step=2.5))
    assert countable.radius == pytest.approx(9, rel=0.06)
    assert match_objects([(truth, numbers)])[:4] == (5, 5, 5, 5)


def test_a_learned_interior_parts_what_has_no_neck_and_joins_an_objects_classes():
    truth = np.zeros((1, 30, 50), int)
    truth[0, 5:25, 5:25], truth[0, 5:25, 25:45] = 1, 2
    interior = sum(ndimage.distance_transform_edt(truth[0] == n) for n in (1, 2))[None] / 10
    seen = prediction(truth > 0, interior)
    seen.labels[(interior > 0.7) | ((truth == 2) & (interior > 0.15))] = 3
    seen.labels[0, 26:, :12] = 2  # of the class, but with no core
    objects = separated(seen, learn_separation([seen], outlined=[2, 3]))
    assert match_objects([(truth, objects[WHOLE])])[:4] == (2, 2, 2, 2)
    assert objects.kinds[objects[WHOLE][0, 15, [15, 35]]].tolist() == [2, 3]


@pytest.mark.parametrize("is_outlined", [False, True])
@pytest.mark.parametrize("shape", [(1, 200, 230), (40, 60, 70)])
def test_objects_do_not_depend_on_the_blocks(cut_small, shape, is_outlined):
    labels = np.array([0, 2, 1, 3], np.uint8)[blobs(4, 2.5, shape)]
    coarse = np.random.default_rng(0).integers(1, 4, shape) / 3  # with many ties
    seen = TrainingMap(labels, coarse, coarse, 2)
    separation = Separation((Countable((2,), is_outlined, 4, 2, 3),))
    whole = separated(seen, separation)
    assert (whole.kinds == 2).sum() > measure.label(labels == 2, connectivity=1).max() / 2
    assert np.array_equal(whole.kinds[whole[WHOLE]] == 3, labels == 3)
    cut_small(17)
    assert np.array_equal(separated(seen, separation)[WHOLE], whole[WHOLE])


def test_sizes_follow_the_scale_at_which_the_model_works():
    separation = Separation((Countable((2,), False, 10, 8),))
    seen = prediction(pairs(5) > 0)
    assert [separated(seen, separation, scale).count for scale in (1, 2)] == [0, 6]


def test_a_separation_is_stored_as_json_and_checked():
    separation = learn_separation([prediction(pairs(5) > 0)], separate=[2, 3])
    stored = json.loads(json.dumps(separation.to_json()))
    assert Separation.from_json(stored) == separation
    for fault in {"radius": float("nan")}, {"classes": [300]}, {"hole_radius": -1}:
        with pytest.raises(ValueError, match="are no"):
            Separation.from_json([stored[0] | fault])


@pytest.mark.parametrize(
    ("names", "background", "countable", "expected"),
    [
        ("pore grain", None, (), (1, 2)),
        ("resin grain", 1, (), (2,)),
        ("cell _Background_ dirt", None, (1,), (1, 3)),
        ("plasma cell", None, (2,), (2,)),
    ],
)
def test_the_background_is_no_object(names, background, countable, expected):
    classes = tuple(LabelClass(n, name, (0, 0, 0)) for n, name in enumerate(names.split(), 1))
    separation = Separation((Countable(countable),)) if countable else None
    assert object_classes(Legend(classes, background), separation) == expected


def test_matches_splits_and_merges_are_counted_across_pieces():
    u = UNKNOWN
    true = np.array([1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 5, 5, 0, 0, u, u, 0])
    ours = np.array([9, 9, 9, 9, 2, 2, 3, 3, 4, 4, 4, 4, 5, 5, 0, 6, 0, 7, 7, 7])
    counts = match_objects(zip(np.split(true, 4), np.split(ours, 4), strict=True))
    assert counts == (5, 6, 2, 1, 1, 1)
    assert (counts.f1_50, counts.f1_75, counts.count_error) == pytest.approx((4 / 11, 2 / 11, 0.2))
