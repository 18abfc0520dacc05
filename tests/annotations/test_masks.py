import pickle

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from label_files import SHAPE, band_names, bands, blank, picture, read
from PIL import Image, ImageOps

from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, write_label_png
from imgfeat.legend import LabelClass, Legend
from imgfeat.windows import Window

BLACK, WHITE, RED, BLUE = (0, 0, 0), (255, 255, 255), (200, 0, 0), (0, 0, 200)


@pytest.fixture
def load(tmp_path):
    """Loads masks, each of them pixels or (pixels, palette), with an optional classes.txt."""
    folders = (tmp_path / str(number) / "set" / "one" for number in range(100))

    def load(*masks, listed=None, suffix=".png", **options):
        folder = next(folders)
        for number, mask in enumerate(masks):
            pixels, palette = mask if isinstance(mask, tuple) else (mask, None)
            picture(folder / f"images/{number}.png")
            picture(folder / f"labels/{number}{suffix}", pixels, palette=palette)
        if listed is not None:
            (folder / "classes.txt").write_bytes(listed.encode())
        return load_labelled(folder / "images", folder / "labels", **options)

    return load


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float32])
def test_index_masks_keep_their_numbers(load, dtype):
    labelled = load(bands(0, 1, 7, dtype=dtype), suffix=".tif")
    assert np.array_equal(read(labelled), bands(0, 1, 7))
    assert read(labelled).dtype == np.uint8
    assert labelled.legend.numbers == (1, 7)
    assert labelled.legend.background is None


def test_what_imgfeat_writes_is_read_back_with_its_names_and_colours(tmp_path):
    legend = Legend((LabelClass(1, "moss", RED), LabelClass(3, "bark", WHITE)))
    picture(tmp_path / "images/deep/a.jpg")
    write_label_png(tmp_path / "labels/deep/a.png", bands(0, 1, 3), legend)
    (tmp_path / "labels/classes.txt").write_text("moss\n\nbark\n")
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels")
    assert labelled.legend == legend
    assert labelled.examples[0].name == "deep/a.jpg"


@pytest.mark.parametrize(
    "mask",
    [
        bands(0, 255),
        bands(0, 1, dtype=bool),
        bands(0, 65535, dtype=np.uint16),
        bands(BLACK, WHITE),
        (bands(0, 1), [BLACK, WHITE]),
    ],
)
def test_black_and_white_is_background_and_object(load, mask):
    labelled = load(mask)
    assert band_names(labelled) == ["background", "object"]
    assert labelled.legend.background == 2


@pytest.mark.parametrize("listed", ["pore", "background\npore", "pore\nbackground"])
def test_a_list_names_the_two_sides_of_a_binary_mask(load, listed):
    assert band_names(load(bands(0, 255), listed=listed)) == ["background", "pore"]


def test_a_blank_mask_is_background_only_where_zero_is_a_class(load):
    assert band_names(load(bands(0, 255), bands(0)), 1) == ["background"]
    sparse = load(bands(0, 1, 2), bands(0))
    assert (len(sparse.examples), [path.name for path in sparse.unlabelled]) == (1, ["1.png"])


def test_255_among_class_numbers_is_ignored_and_makes_zero_a_class(load):
    assert band_names(load(bands(0, 2, 255, 15))) == ["background", "class 2", "", "class 15"]


def test_a_binary_mask_among_numbered_ones_is_named(load):
    labelled = load(bands(0, 1, 2), bands(0, 255))
    assert [failure.name for failure in labelled.failures] == ["1.png"]
    assert labelled.legend.background is None


@pytest.mark.parametrize(
    "mask", [bands(0, 1), bands(0, 128, 255), bands(BLACK, RED), bands(WHITE, RED, BLUE)]
)
def test_an_ambiguous_zero_names_the_option_that_settles_it(load, mask):
    with pytest.raises(ImgfeatError, match="--background"):
        load(mask)
    labelled = load(mask, background="resin")
    assert band_names(labelled)[0] == "resin"
    assert labelled.legend.background == len(labelled.legend.classes)
    assert band_names(load(mask, background="none"))[0] == ""


def test_grey_levels_are_classes_in_order_of_value(load):
    labelled = load(bands(255, 170, 85))
    assert labelled.legend.names == ("value 85", "value 170", "value 255")
    assert np.array_equal(read(labelled), bands(3, 2, 1))
    assert np.array_equal(read(load(bands(170, 255), legend=labelled.legend)), bands(2, 3))


def test_a_list_that_may_count_from_zero_is_questioned(load):
    with pytest.raises(ImgfeatError, match="may count from 0"):
        load(bands(0, 1, 2), listed="background\ncell\nnucleus")
    labelled = load(bands(0, 1, 2), listed="_background_\ncell\nnucleus")
    assert band_names(labelled) == ["background", "cell", "nucleus"]
    assert np.array_equal(read(labelled), bands(3, 1, 2))
    assert band_names(load(bands(0, 1, 2), listed="background\ncell")) == ["", "background", "cell"]


def test_colours_are_matched_across_files(load):
    labelled = load(bands(BLACK, RED, BLUE), bands(BLUE, BLACK))
    assert band_names(labelled, 0) == ["", "#c80000", "#0000c8"]
    assert band_names(labelled, 1) == ["#0000c8", ""]
    assert [entry.colour for entry in labelled.legend.classes] == [BLUE, RED]
    assert band_names(load(bands(RED, BLACK), legend=labelled.legend)) == ["#c80000", ""]


def test_reordered_palettes_are_matched_by_colour(load):
    labelled = load((bands(0, 1, 2), [BLACK, RED, BLUE]), (bands(2, 1, 0), [BLUE, RED, BLACK]))
    assert band_names(labelled, 0) == band_names(labelled, 1) == ["", "#c80000", "#0000c8"]


def test_a_recoloured_class_is_still_one_class_under_a_list(load):
    masks = (bands(1, 2), [BLACK, RED, BLUE]), (bands(1, 2), [BLACK, RED, WHITE])
    assert band_names(load(*masks, listed="a\nb"), 1) == ["a", "b"]


def test_black_on_a_transparent_layer_is_paint(load):
    labelled = load(bands((9, 9, 9, 0), (0, 0, 0, 255), (*RED, 255)))
    assert band_names(labelled) == ["", "#000000", "#c80000"]
    assert band_names(load(bands((0, 0, 0, 255), (*RED, 255), (*BLUE, 255))))[0] == ""


def test_a_labelmap_names_colours_and_indices_alike(load):
    labelmap = (
        "# label:color_rgb\nbackground:0,0,0::\nrust:200,0,0::\npaint:0,0,200::\nignored:9,9,9::"
    )
    for mask in bands(BLACK, BLUE, (9, 9, 9), RED), bands(0, 2, 255, 1):
        labelled = load(mask, listed=labelmap)
        assert band_names(labelled) == ["background", "paint", "", "rust"]
        assert labelled.legend.numbers == (1, 2, 3)
    assert band_names(load(bands(BLACK, RED), listed=labelmap, background="none")) == ["", "rust"]


@pytest.mark.parametrize(
    ("mask", "listed", "cause"),
    [
        (bands(1, 3), "a\nb", "value 3, which .* does not list"),
        (bands(RED, BLUE), "a\nb", "name:red,green,blue"),
        (bands(1, 2), "a\nA", "twice"),
        (bands(1, 2), "\n\n", "no classes"),
        (bands(1, 2), "# mine\na\nb", "comment"),
        (bands(1, 2), "Classes:\na\nb", "comment"),
        (bands(1, 2), "Class name\na\nb", "heading"),
        (bands(1, 2), "1: a\n2: b\nc", "but not all"),
        (bands(0, 1, 2), "BG\na\nb", "may count from 0"),
        (
            bands(*range(8)) + 8 * (np.indices(SHAPE, np.uint8)[0] // 6),
            None,
            "may number its objects",
        ),
        (bands(1, 2), "1: a\n1: b", "one number"),
        (bands(1, 2), "a:1;2;3::\nb:4;5;6::", "line 1"),
        (bands(1, 2), "a:1,2,3::\nb:1,2", "line 2"),
        (bands(1, 2), "a:1,2,3::\nb:1,2,3::", "colour"),
        (bands(1, 2), "\n".join(map("c{}".format, range(255))), "more than 254"),
        (bands(1, 2)[:, :20], None, "20x24 pixels, but .* is 32x24"),
        (bands(0), None, "no labels"),
    ],
)
def test_one_line_says_what_is_wrong(load, mask, listed, cause):
    with pytest.raises(ImgfeatError, match=cause) as caught:
        load(mask, listed=listed)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("2: b\n1: a", ["", "a", "b"]),
        ("1. a\n2. b", ["", "a", "b"]),
        ("0 z\n1 a\n2 b", ["z", "a", "b"]),
        ("0,unlabeled\n1,a\n2,b", ["", "a", "b"]),
        ("Unlabelled\na\nb", ["", "a", "b"]),
        ('My classes,\n"id","name"\n"2","b, c",x\n,\n1.0,a,', ["", "a", "b, c"]),
        ("1 a\n2 b\n255 void", ["", "a", "b"]),
        ("b = 2\na = 1", ["", "a", "b"]),
        ("z 0\nb 2\na 1", ["z", "a", "b"]),
        ("zone 2\ntype 1", ["", "zone 2", "type 1"]),
        ("10 nm\n2.5 um", ["", "10 nm", "2.5 um"]),
    ],
)
def test_lists_as_people_type_them(load, listed, expected):
    assert band_names(load(bands(0, 1, 2), listed=listed)) == expected


def test_a_list_names_grey_levels(load):
    labelled = load(bands(255, 128, 0), listed="0 resin\n128 fibre\n255 pore")
    assert band_names(labelled) == ["pore", "fibre", "resin"]


def test_a_list_that_starts_with_the_named_background_is_not_shifted(load):
    with pytest.raises(ImgfeatError, match="'0 resin'"):
        load(bands(0, 1, 2), listed="resin\nfibre\npore", background="resin")


def test_white_is_a_class_beside_black_and_stays_one_for_the_model(load):
    legend = load(bands(BLACK, WHITE, RED)).legend
    assert band_names(load(bands(WHITE, RED), legend=legend)) == ["#ffffff", "#c80000"]


def test_a_void_is_a_class_unless_it_is_vocs(load):
    assert band_names(load(bands(1, 2), listed="steel:1,2,3::\nvoid:4,5,6::")) == ["steel", "void"]
    assert band_names(load(bands(1, 2), listed="cat:1,2,3::\nvoid:224,224,192::")) == ["cat", ""]


def test_a_list_as_notepad_saves_it(load):
    assert load(bands(1, 2), listed="\ufeffmoss \r\nécorce\r\n\r\n").legend.names == (
        "moss",
        "écorce",
    )


def _disc(inside):
    rows, cols = np.indices((48, 64))
    disc = np.hypot(rows - 22, cols - 30) < 15
    return Image.fromarray(np.multiply.outer(disc, inside).astype(np.uint8))


@pytest.mark.parametrize("inside", [255, 8, RED])
@pytest.mark.parametrize("harm", ["resized", "jpeg", "jpeg as png"])
def test_blurred_masks_are_named(tmp_path, inside, harm):
    if (harm, inside) == ("jpeg as png", 8):
        inside = 120
    elif (harm, inside) == ("jpeg", 255):
        inside = 128
    for name in "ab":
        blank(tmp_path / f"images/{name}.png", (48, 64))
    picture(tmp_path / "labels/a.png", np.array(_disc(inside)))
    path = tmp_path / "labels" / ("b.jpg" if harm == "jpeg" else "b.png")
    if harm == "resized":
        _disc(inside).resize((45, 33), Image.NEAREST).resize((64, 48), Image.BILINEAR).save(path)
    else:
        _disc(inside).save(tmp_path / "lossy.jpg")
        Image.open(tmp_path / "lossy.jpg").save(path)
    labelled = load_labelled(tmp_path / "images", tmp_path / "labels", background="rest")
    assert ["in-between" in failure.message for failure in labelled.failures] == [True]
    assert len(labelled.legend.classes) == 2


def test_thin_strokes_of_many_classes_are_not_taken_for_blur(load):
    mask = np.zeros(SHAPE, np.uint8)
    mask[:, ::2] = np.arange(1, 17)
    assert len(load(mask).legend.classes) == 16


def test_a_number_for_each_object_is_refused():
    objects = np.arange(400).reshape(20, 20).repeat(4, 0).repeat(4, 1)
    with pytest.raises(ImgfeatError, match="more than 254"):
        labelled_arrays(objects, objects)


def test_labels_are_read_in_a_models_numbering(load):
    model = Legend((LabelClass(1, "a", RED), LabelClass(2, "b", BLUE), LabelClass(3, "z", RED)), 3)
    assert np.array_equal(read(load(bands(0, 2), legend=model)), bands(3, 2))
    assert np.array_equal(read(load(bands(0, 1, 2), legend=model, listed="B\na")), bands(3, 2, 1))
    wider = load(bands(1, 2, 3), legend=model, listed="new\na\nnewer")
    assert band_names(wider) == ["new", "a", "newer"]
    assert (wider.legend.classes[:3], wider.legend.background) == (model.classes, 3)
    assert band_names(load(bands(1, 9), legend=model)) == ["a", "class 9"]
    with pytest.raises(ImgfeatError, match="none of the model's classes"):
        load(bands(0, 9), legend=model)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_stay_aligned_with_turned_photographs(tmp_path, orientation):
    stored = np.zeros(SHAPE, np.uint8)
    stored[:8, :8], stored[:8, 16:] = 1, 2
    exif = Image.Exif()
    exif[274] = orientation
    image = picture(tmp_path / "a.jpg", stored * 100, exif=exif, quality=100)
    shown = np.rint(np.array(ImageOps.exif_transpose(Image.open(image))) / 100).astype(np.uint8)
    masks = [
        picture(tmp_path / "shown.png", shown),
        picture(tmp_path / "exif.png", stored, exif=exif),
    ]
    if orientation >= 5:
        masks.append(picture(tmp_path / "stored.png", stored))
    window = Window(2, 3, 20, 21)
    for mask in masks:
        (example,) = load_labelled(image, mask).examples
        assert np.array_equal(example.labels.read(window), shown[window.slices])
        assert np.array_equal(
            np.rint(example.raster.read(window).values[..., 0] / 100), shown[window.slices]
        )


def test_a_stack_gives_an_example_for_each_labelled_plane(tmp_path):
    labels = np.zeros((2, 5, *SHAPE), np.int32)
    labels[0, 3], labels[1, 1] = bands(0, 1, 2), bands(2, 0)
    planes = np.arange(10, dtype=np.uint8).reshape(2, 5, 1, 1) + np.zeros(SHAPE, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", planes, imagej=True, metadata={"axes": "TZYX"})
    tifffile.imwrite(tmp_path / "a_labels.tif", labels)
    labelled = load_labelled(tmp_path, tmp_path)
    assert [(e.name, e.plane) for e in labelled.examples] == [("a.tif#T0Z3", 3), ("a.tif#T1Z1", 6)]
    assert labelled.examples[1].raster.read(Window(0, 0, 1, 1)).values.item() == 6
    assert np.array_equal(read(labelled, 1), bands(2, 0))
    with pytest.raises(ImgfeatError, match="1 plane"):
        load_labelled(tmp_path / "a.tif", picture(tmp_path / "flat.png", bands(1, 2)))


def test_three_planes_saved_as_colours_are_still_planes(tmp_path):
    stack = np.stack([bands(0), bands(1, 2), bands(0)]).astype(np.int32)
    for name in ("a.tif", "a_labels.tif"):
        tifffile.imwrite(tmp_path / name, stack, photometric="rgb", planarconfig="separate")
    labelled = load_labelled(tmp_path, tmp_path, options=ReadOptions(axes="ZYX"))
    assert [example.name for example in labelled.examples] == ["a.tif#Z1"]


@pytest.mark.parametrize("kind", ["tif", "zarr"])
def test_large_masks_are_read_by_window(tmp_path, kind):
    import tracemalloc

    side = 8192
    zarr.create_array(tmp_path / "a.zarr", shape=(side, side), dtype="u1", chunks=(512, 512))
    tile = np.zeros((512, 512), np.uint8)
    last = tile.copy()
    last[-24:, -32:] = bands(1, 2)
    path = tmp_path / f"a_labels.{kind}"
    if kind == "tif":
        tiles = iter([tile] * 255 + [last])
        tifffile.imwrite(
            path, tiles, shape=(side, side), dtype="u1", tile=(512, 512), compression="zstd"
        )
    else:
        zarr.create_array(path, shape=(side, side), dtype="u1", chunks=(512, 512))[-512:, -512:] = (
            last
        )
    sent = pickle.dumps(load_labelled(tmp_path / "a.zarr", path).examples[0])
    assert len(sent) < 20_000
    tracemalloc.start()
    corner = pickle.loads(sent).labels.read(Window(side - 24, side - 32, side, side))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(corner, bands(1, 2))
    assert peak < side * side / 10


def test_arrays_singly_in_lists_and_lazily():
    image, labels = np.zeros((3, *SHAPE)), bands(0, 1, 2, dtype=np.int64)
    one = labelled_arrays(image, labels, names=["a", "b"], background="c", channel_axis=0)
    assert band_names(one) == ["c", "a", "b"]
    assert one.examples[0].raster.channel_count == 3
    many = labelled_arrays([image[0]] * 11, [da.from_array(labels, 8)] * 11)
    assert [e.name for e in many.examples] == sorted(e.name for e in many.examples)
    assert np.array_equal(read(many, 10), labels)
    assert band_names(labelled_arrays(image[0], labels > 0)) == ["background", "object"]
    assert band_names(labelled_arrays(image[0], labels - 1 + (labels > 0)))[0] == ""


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (bands(1, 2)[:5], "32x5"),
        (bands(1, 2) / 2, "fractions"),
        (bands(RED), "2-D"),
        ([], "0 label"),
    ],
)
def test_wrong_arrays_are_refused(labels, cause):
    with pytest.raises(ImgfeatError, match=cause):
        labelled_arrays(np.zeros(SHAPE), labels)


@pytest.mark.parametrize("saved", ["as colours", "as pages", "with z first"])
def test_a_mask_stack_meets_the_planes_of_a_hyperstack(tmp_path, saved):
    labels = np.zeros((2, 3, *SHAPE), np.uint8)
    labels[1, 0] = bands(1, 2)
    tifffile.imwrite(tmp_path / "a.tif", labels, imagej=True, metadata={"axes": "TZYX"})
    options = {
        "as colours": {"photometric": "rgb", "planarconfig": "separate"},
        "as pages": {"photometric": "minisblack"},
        "with z first": {"ome": True, "metadata": {"axes": "ZTYX"}},
    }[saved]
    stored = labels.swapaxes(0, 1) if saved == "with z first" else labels
    tifffile.imwrite(tmp_path / "a_mask.tif", stored, **options)
    assert [example.name for example in load_labelled(tmp_path, tmp_path).examples] == [
        "a.tif#T1Z0"
    ]
