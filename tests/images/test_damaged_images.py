import struct
import subprocess
import sys
import tracemalloc
import zlib
from io import BytesIO

import numpy as np
import pytest
import tifffile
import zarr
from image_reading import noise, whole
from numpy.testing import assert_array_equal
from PIL import Image

from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image


def picture(kind, **options):
    file = BytesIO()
    Image.fromarray(noise(48, 48, 3)).save(file, kind, **options)
    return file.getvalue()


def stack(**options):
    file = BytesIO()
    tifffile.imwrite(file, noise(5, 48, 48), **options)
    return file.getvalue()


FILES = {
    **{kind: picture(kind) for kind in ("png", "jpeg", "webp", "bmp", "gif", "tiff")},
    "lzw": picture("tiff", compression="tiff_lzw"),
    "progressive": picture("jpeg", progressive=True),
    "pages": stack(metadata=None, compression="zlib"),
    "shaped": stack(),
    "tiled": stack(tile=(16, 16), compression="lzw"),
    "ome": stack(ome=True, metadata={"axes": "ZYX"}),
    "imagej": stack(imagej=True, metadata={"axes": "ZYX"}),
}


def planes(folder, content):
    path = folder / f"{zlib.crc32(content)}.image"
    path.write_bytes(content)
    return [whole(plane).values for plane in open_image(path).planes]


def planes_or_refusal(folder, content):
    try:
        return planes(folder, content)
    except ImgfeatError as error:
        return str(error)


@pytest.mark.parametrize("kind", FILES)
def test_a_file_cut_short_never_gives_part_of_its_picture(tmp_path, capfd, recwarn, kind):
    content = FILES[kind]
    expected = planes(tmp_path, content)
    for length in np.linspace(0, len(content) - 1, 40, dtype=int):
        result = planes_or_refusal(tmp_path, content[:length])
        if isinstance(result, str):
            assert str(tmp_path) in result
            assert "\n" not in result
        else:
            assert_array_equal(result, expected, f"cut at {length} of {len(content)}")
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


@pytest.mark.parametrize("kind", FILES)
def test_altered_bytes_give_a_picture_or_our_error(tmp_path, capfd, kind):
    random = np.random.default_rng(0)
    refusals = 0
    for _ in range(40):
        content = np.frombuffer(FILES[kind], np.uint8).copy()
        content[random.integers(0, random.choice([40, 300]), 3)] = random.integers(0, 256, 3)
        refusals += isinstance(planes_or_refusal(tmp_path, content.tobytes()), str)
    assert refusals
    assert capfd.readouterr() == ("", "")


def test_lzw_codes_that_name_no_string_are_refused(tmp_path):
    content = bytearray(FILES["tiled"])
    with tifffile.TiffFile(BytesIO(content)) as tiff:
        start = tiff.pages[0].dataoffsets[0]
    content[start + 1 : start + 9] = b"\x7f" * 8
    with pytest.raises(ImgfeatError, match="damaged"):
        planes(tmp_path, bytes(content))


def test_a_jpeg_that_was_closed_early_is_refused(tmp_path):
    with pytest.raises(ImgfeatError, match="cut short"):
        planes(tmp_path, FILES["jpeg"][:1200] + b"\xff\xd9")


def test_a_jpeg_that_ends_in_grey_or_has_a_trailer_is_whole(tmp_path):
    file = BytesIO()
    Image.new("RGB", (40, 40), (128, 128, 128)).save(file, "jpeg")
    assert (planes(tmp_path, file.getvalue() + b"trailer")[0] == 128).all()


def declaring(kind, side):
    """A small file whose header claims this many rows and columns."""
    content = bytearray(FILES[kind])
    if kind == "png":
        content[16:24] = struct.pack(">II", side, side)
        content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    elif kind == "jpeg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
    elif kind == "bmp":
        struct.pack_into("<II", content, 18, side, side)
    elif kind == "gif":
        struct.pack_into("<HH", content, 6, side, side)
    else:
        file = BytesIO(content)
        with tifffile.TiffFile(file) as tiff:
            for name in "ImageWidth", "ImageLength", "RowsPerStrip":
                if name in tiff.pages[0].tags:
                    tiff.pages[0].tags[name].overwrite(side)
        return file.getvalue()
    return bytes(content)


@pytest.mark.parametrize("kind", ["png", "jpeg", "bmp", "gif", "tiff", "lzw", "pages", "tiled"])
@pytest.mark.parametrize("side", [20_000, 65_000])
def test_a_tiny_file_that_declares_a_huge_image_is_refused_cheaply(tmp_path, kind, side):
    content = declaring(kind, side)
    tracemalloc.start()
    result = planes_or_refusal(tmp_path, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(result, str)
    assert peak < 2**25


@pytest.mark.parametrize(
    ("shape", "chunks", "cause"),
    [
        ((10**6, 10**6), (512, 512), "pixels in a plane"),
        ((10**5, 10**5), (10**5, 10**5), "in one piece"),
        ((10**5, 10**5), (512, 512), "in one piece"),
        ((10**6, 64, 64), (1, 64, 64), "planes"),
    ],
)
def test_an_empty_store_past_a_limit_is_refused(tmp_path, shape, chunks, cause):
    zarr.create_array(tmp_path / "a.zarr", shape=shape, chunks=chunks, dtype="u1")
    with pytest.raises(ImgfeatError, match=cause):
        whole(open_image(tmp_path / "a.zarr").planes[0])


def test_a_description_that_promises_billions_of_pages_is_refused(tmp_path):
    file = BytesIO(FILES["ome"])
    with tifffile.TiffFile(file) as tiff:
        description = tiff.ome_metadata.replace('SizeT="1"', 'SizeT="10000000"')
        tiff.pages[0].tags["ImageDescription"].overwrite(description)
    with pytest.raises(ImgfeatError, match="declares 50,000,000 pages"):
        planes(tmp_path, file.getvalue())


def test_a_pickled_store_is_never_decoded(tmp_path):
    codec = {"id": "pickle"}
    zarr.create_array(
        tmp_path / "a.zarr", shape=(4, 4), dtype="u1", zarr_format=2, compressors=codec
    )
    with pytest.raises(ImgfeatError, match="pickled"):
        open_image(tmp_path / "a.zarr")


def test_a_damaged_chunk_is_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=noise(40, 40), chunks=(20, 20))
    (tmp_path / "a.zarr/c/1/1").write_bytes(b"short")
    with pytest.raises(ImgfeatError, match="damaged"):
        whole(open_image(tmp_path / "a.zarr").planes[0])


def test_missing_files_and_folders_are_named(tmp_path):
    for path in tmp_path / "missing.png", tmp_path:
        with pytest.raises(ImgfeatError, match=path.name):
            open_image(path)


def test_a_fresh_process_imports_little_and_says_nothing_of_a_damaged_tiff(tmp_path):
    (tmp_path / "cut.tif").write_bytes(FILES["pages"][:6000])
    script = """
import sys, imgfeat.images, imgfeat.errors
print(*{"scipy", "skimage", "zarr", "tifffile", "cv2", "PIL", "numba"} & set(sys.modules), end="")
try:
    imgfeat.images.open_image("cut.tif")
except imgfeat.errors.ImgfeatError:
    print("refused")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"refused", b"")


def test_a_library_that_does_not_load_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9))
    monkeypatch.setitem(sys.modules, "imgfeat.images.readers.tiff", None)
    with pytest.raises(ImgfeatError, match="needs a library that did not load"):
        open_image(tmp_path / "a.tif")
