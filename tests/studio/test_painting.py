import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studio_scenes import SHAPE, at, line, with_strokes

from imgfeat.annotations.shapes import Area, ShapeCanvas
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.editing import Editor
from imgfeat.labelling.label_files import check_names
from imgfeat.labelling.painting import Painting, PlaneLabels
from imgfeat.legend import Legend
from imgfeat.windows import Window

BLANK = Painting(Legend(())).with_new_class().with_new_class()
POINTS = st.lists(st.tuples(st.floats(-50, 650), st.floats(-50, 400)), min_size=3, max_size=5)
SHAPES = st.one_of(
    st.builds(lambda points, width: line(*points, width=width), POINTS, st.integers(1, 60)),
    st.builds(lambda points: Area((np.array(points),)), POINTS),
)


@given(st.lists(st.tuples(SHAPES, st.integers(0, 3)), min_size=1, max_size=4))
def test_blocks_hold_what_one_whole_canvas_would(strokes):
    painted, whole = PlaneLabels.blank((333, 601)), Window(0, 0, 333, 601)
    for shape, number in strokes:
        painted = painted.with_shape(shape, number)
    labels = painted.layers.classes
    expected = ShapeCanvas(labels.shape, *zip(*strokes, strict=True)).read(whole)
    assert np.array_equal(labels.read(whole), expected)
    assert np.array_equal(labels.read(Window(70, 250, 300, 530)), expected[70:300, 250:530])
    assert [labels.counts[n] for n in (1, 2, 3)] == [(expected == n).sum() for n in (1, 2, 3)]
    squares = np.pad(expected, ((0, 3), (0, 7))).reshape(42, 8, 76, 8)
    assert np.array_equal(labels.read(whole, 8), squares.max(axis=(1, 3)))


def test_a_huge_plane_holds_only_what_is_painted():
    labels = PlaneLabels.blank((400_000, 400_000)).with_shape(line((300_000, 9), (300_020, 9)), 1)
    assert len(labels.layers.classes.blocks) == 1
    assert labels.with_shape(line((300_000, 9), (300_020, 9), width=9), 0).is_blank


def test_undo_and_redo_walk_through_every_image_and_class():
    saved = []
    editor = Editor(BLANK, saved.append, list)
    editor.edit(lambda painting: with_strokes(painting, at("a"), (1, 30)))
    editor.edit(lambda painting: with_strokes(painting, at("b"), (2, 30)))
    editor.edit(lambda painting: painting.without_class(1))
    assert set(editor.revision.painting.planes) == {at("b")}
    assert [editor.undo() for _ in range(4)] == [at("a"), at("b"), at("a"), None]
    assert saved[3:] == [saved[1], saved[0], BLANK]
    assert editor.redo() == at("a")
    editor.edit(Painting.with_new_class)
    assert not editor.revision.can_redo


def test_an_edit_that_is_not_saved_has_not_happened_and_can_be_sent_again():
    failures = [OSError("full")]

    def save(_):
        if failures:
            raise failures.pop()

    editor = Editor(BLANK, save, list)
    with pytest.raises(OSError, match="full"):
        editor.edit(Painting.with_new_class, "key")
    assert editor.revision == (BLANK, 0, False, False)
    for _ in range(2):
        editor.edit(Painting.with_new_class, "key")
    assert editor.revision.painting.legend.numbers == (1, 2, 3)


def test_a_stroke_that_changes_nothing_leaves_nothing_to_undo():
    editor = Editor(BLANK, lambda _: pytest.fail("saved"), list)
    editor.edit(lambda painting: with_strokes(painting, at("a"), (0, 30), (1, -99)))
    assert not editor.revision.can_undo


@pytest.mark.parametrize(
    ("name", "colour"),
    [(" ", None), ("CLASS  2", None), (None, (0, 0, 0)), (None, BLANK.legend.classes[1].colour)],
)
def test_classes_stay_apart(name, colour):
    with pytest.raises(ImgfeatError):
        BLANK.with_changed_class(1, name, colour)


@pytest.mark.parametrize("name", ["_background_", "__ignore__", "sky:1,2,3", "a\0b", "\ufeffsky"])
def test_names_that_a_classes_file_would_misread_are_refused(name):
    with pytest.raises(ImgfeatError, match="Pick another"):
        check_names(BLANK.with_changed_class(1, name, None).legend)


def test_a_removed_class_cannot_be_painted():
    with pytest.raises(ImgfeatError, match="removed"):
        BLANK.without_class(2).with_shape(at("a"), SHAPE, line((1, 1)), 2)
