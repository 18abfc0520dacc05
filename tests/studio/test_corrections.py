from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from studio_client import serving
from studio_scenes import DISCS, SHAPE, at, line, with_strokes, write_discs, write_images

from imgfeat.annotations import load_labelled
from imgfeat.annotations.shapes import Area, Oval
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.corrections import Corrector
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.labelling.painting import Painting
from imgfeat.legend import Legend
from imgfeat.windows import Window

B = at("b.png")._asdict()
PLACE, WHOLE = at("a.png"), Window.whole(SHAPE)
BLANK = Painting(Legend(())).with_new_class().with_new_class().with_counting(2, True)
# A map with three square objects of class 2, of which the first two touch.
OBJECTS = np.zeros(SHAPE, np.int32)
OBJECTS[20:60, 20:60], OBJECTS[20:60, 60:100], OBJECTS[120:160, 240:280] = 1, 2, 3
CLASSES = np.where(OBJECTS > 0, 2, 1).astype(np.uint8)
MAP = (lambda window: CLASSES[window.slices]), (lambda window: OBJECTS[window.slices])


def on(painting, place=PLACE):
    return Corrector(painting, place, SHAPE)


def shown(painting):
    return painting.at(PLACE, SHAPE).read(WHOLE)


def sizes(painting):
    objects = shown(painting).objects
    return sorted(np.unique(objects[objects > 0], return_counts=True)[1].tolist())


def test_a_click_a_box_or_all_is_accepted_and_objects_come_whole():
    assert np.array_equal(
        shown(on(BLANK).accept_region((70, 30), *MAP)).classes, 2 * (OBJECTS == 2)
    )
    assert np.array_equal(shown(on(BLANK).accept_region((5, 5), *MAP)).classes, OBJECTS == 0)
    boxed = on(BLANK).accept(Window(100, 200, 130, 250), *MAP)
    assert (sizes(boxed), np.count_nonzero(shown(boxed).classes)) == ([1600], 1500 + 1500)
    whole = on(boxed).accept(WHOLE, *MAP)
    assert np.array_equal(shown(whole).classes, CLASSES)
    assert sizes(whole) == [1600] * 3
    with pytest.raises(ImgfeatError, match="already"):
        on(whole).accept(WHOLE, *MAP)


def test_accepting_replaces_no_stroke_and_leaves_no_sliver_round_an_outline():
    painting = on(BLANK).brush(line((150, 10), (150, 190)), 2)
    painting = on(painting).brush(line((30, 30), (50, 50)), 2)
    painting = on(painting).outline(Oval(240, 120, 280, 160), 2)
    accepted = on(painting).accept(WHOLE, *MAP)
    assert shown(accepted).classes[100, 150] == 2
    assert sizes(accepted) == [*sizes(painting), 1600, 1600]
    assert on(accepted).discard_accepted() == painting


def test_only_reviewed_labels_reach_training_and_more_accepting_reopens_a_plane():
    painting = on(BLANK).brush(line((30, 30), (50, 50)), 2)
    accepted = on(painting).accept(Window(0, 0, 100, 300), *MAP)
    assert accepted.digest == painting.digest
    reviewed = on(accepted).review(True)
    assert reviewed.counts.total() == 100 * 300
    assert len(reviewed.labels[PLACE].layers.objects.counts) == 2
    assert on(reviewed).review(False) == accepted
    assert on(reviewed).accept(WHOLE, *MAP).digest == painting.digest


def test_objects_are_split_merged_extended_and_deleted():
    painting = on(BLANK).accept(WHOLE, *MAP)
    split = on(painting).split(line((250.5, 110.5), (250.5, 170.5), width=1.5))
    assert sum(sizes(split)) == 4800
    assert sizes(split)[:2] == [pytest.approx(420, abs=20), pytest.approx(1180, abs=20)]
    overshooting = line((10, 50), (58, 50), (63, 56), (63, 70), width=1.5)  # nicks the neighbour
    assert sizes(on(painting).split(overshooting))[2:] == [1600, 1600]
    assert sizes(on(painting).merge(line((40, 40), (80, 40)))) == [1600, 3200]
    assert max(sizes(on(painting).brush(line((260, 150), (260, 180)), 2))) > 1700
    deleted = on(painting).delete(line((80, 40), width=1.5))
    assert np.array_equal(shown(deleted).classes, np.where(OBJECTS == 2, 1, CLASSES))
    assert deleted.counts == {1: 1600}  # the user's own word, which teaches at once
    for edit, message in (("split", "cuts no"), ("merge", "two or more")):
        with pytest.raises(ImgfeatError, match=message):
            getattr(on(painting), edit)(line((40, 40), (45, 45), width=1.5))
    with pytest.raises(ImgfeatError, match="no labelled object"):
        on(painting).delete(line((150, 100)))


def test_a_painted_blob_of_a_countable_class_can_be_split():
    blob = BLANK.with_shape(PLACE, SHAPE, Oval(20, 20, 100, 60), 2)
    split = on(blob).split(line((10, 5), (110, 75), width=1.5))
    assert len(sizes(split)) == 2
    assert sum(sizes(split)) == blob.counts[2]


def test_fill_stops_at_labels_and_at_the_shown_map():
    ring = on(BLANK).brush(line((150, 20), (200, 20), (200, 70), (150, 70), (150, 20)), 1)
    assert on(ring).fill((170, 40), 2, None).counts[2] == pytest.approx(45**2, rel=0.03)
    assert on(BLANK).fill((250, 130), 1, MAP[0]).counts == {1: 1600}
    agreeing = on(BLANK).fill((250, 130), 2, MAP[0])
    assert (agreeing.counts, shown(agreeing).is_accepted.sum()) == ({}, 1600)


def test_an_outline_continues_the_object_under_it_in_the_next_plane():
    above, painting = at("a.png", 1), on(BLANK).outline(Oval(20, 20, 60, 60), 2)
    painting = on(painting, above).outline(Oval(24, 24, 62, 62), 2, [PLACE])
    painting = on(painting, above).outline(Oval(100, 24, 140, 62), 2, [PLACE])
    assert painting.labels[above].object_numbers == {1, 2}


POINT = st.tuples(st.integers(0, 299), st.integers(0, 199))
EDITS = st.one_of(
    st.builds(
        lambda a, b, n: lambda on: on.brush(line(a, b, width=9), n), POINT, POINT, st.integers(0, 2)
    ),
    st.builds(
        lambda *p: lambda on: on.outline(Area((np.array(p, float),)), 2), POINT, POINT, POINT
    ),
    st.builds(lambda a: lambda on: on.accept_region(a, *MAP), POINT),
    st.builds(lambda a, b: lambda on: on.split(line(a, b, width=1.5)), POINT, POINT),
    st.builds(lambda a, b: lambda on: on.merge(line(a, b)), POINT, POINT),
    st.builds(lambda a, b: lambda on: on.delete(line(a, b)), POINT, POINT),
    st.builds(lambda is_reviewed: lambda on: on.review(is_reviewed), st.booleans()),
)


@given(st.lists(EDITS, min_size=1, max_size=5))
def test_after_any_edits_the_files_hold_the_painting_and_training_nothing_unreviewed(
    tmp_path_factory, edits
):
    photos = write_images(tmp_path_factory.mktemp("edits") / "photos", ["a.png"])
    with closing(LabelsFolder(photos)) as folder:
        painting = on(BLANK).accept(Window(0, 0, 100, 300), *MAP)
        for edit in edits:
            with suppress(ImgfeatError):
                painting = edit(on(painting))
            folder.save(painting)
    with closing(LabelsFolder(photos)) as again:
        assert (again.painting, again.failures) == (painting, [])
    arrays, mask = shown(painting), folder.path / "a.png"
    counts = ~arrays.is_accepted | painting.labels[PLACE].is_reviewed
    assert np.array_equal(
        Image.open(mask) if mask.exists() else 0 * CLASSES, arrays.classes * counts
    )
    assert not arrays.objects[arrays.classes != 2].any()


def test_accepting_parts_touching_objects_and_training_reads_them_once_reviewed(tmp_path):
    with serving(photos := write_discs(tmp_path / "photos")) as client:
        client.paint_discs()
        assert "--separate disc" in client.settled()["commands"]["live"]["lines"][0]
        client.correct("accept", box=[0, 0, 300, 200])
        assert not (client.session.folder.path / ".instances").exists()
        client.correct("review")
        assert "--instances disc" in client.settled()["commands"]["live"]["lines"][0]
        (example,) = load_labelled(photos, client.session.folder.path, instances="disc").examples
    objects = example.objects.read(WHOLE)
    assert len({objects[centre] for centre in DISCS} - {0}) == 6
    assert example.labels.read(WHOLE).all()


def test_numbered_masks_open_as_objects(tmp_path):
    photos = write_images(tmp_path / "photos", ["a.png"])
    (tmp_path / "masks").mkdir()
    Image.fromarray(OBJECTS.astype(np.uint16)).save(tmp_path / "masks/a.png")
    painting = LabelsFolder(
        photos, tmp_path / "masks", instances=["cell"], background="agar"
    ).painting
    assert sizes(painting) == [1600] * 3
    assert painting.countable == {painting.number_named("cell")}


def test_accepted_pixels_change_neither_the_live_model_nor_any_score_until_reviewed(tmp_path):
    photos = write_images(tmp_path / "photos")

    def feedback():
        return client.state_when(lambda s: s["feedback"]["revision"] == s["revision"])["feedback"]

    with serving(photos) as client:
        version, labels = client.two_classes()["live"]["version"], client.session.folder.path
        everything = {"box": [0, 0, 300, 200]}
        assert "just changed" in client.correct("accept", B, seen="live-1", **everything).text
        client.correct("accept", B, **everything)
        assert np.array_equal(client.layer("labels", B), client.layer("prediction", B))
        assert (client.settled()["live"]["version"], feedback()["scores"]) == (version, {})
        assert [each.name for each in load_labelled(photos, labels).examples] == ["a.png"]
    with serving(photos) as client:
        assert [*B.values(), "accepted", 0] in client.get("state").json()["labelled"]
        client.correct("review", B)
        assert len(feedback()["scores"]) == 2
        assert load_labelled(photos, labels).examples[1].labels.read(WHOLE).all()


def test_reading_the_folder_tells_of_accepted_labels_until_they_are_reviewed(tmp_path):
    images, told = write_images(tmp_path / "images"), "Accepted predictions in 1 image are left out"
    with closing(LabelsFolder(images)) as folder:
        folder.save(accepted := on(BLANK).accept(WHOLE, *MAP))
        with pytest.raises(ImgfeatError, match=told):
            load_labelled(images, folder.path)
        folder.save(with_strokes(accepted, at("b.png"), (1, 40), (2, 250)))
        assert told in load_labelled(images, folder.path).notes[-1]
        folder.save(on(accepted).review(True))
        assert load_labelled(images, folder.path).notes == ()
