"""A journal of version 2 goes on telling whose each map is. Mend the code, never the fixtures."""

import shutil
from pathlib import Path

import pytest

import imgfeat

HERE = Path(__file__).parent
MODEL = HERE / "v1/models/knn.imgfeat"


@pytest.fixture
def maps(tmp_path):
    return shutil.copytree(HERE / "v2/maps", tmp_path / "maps", copy_function=shutil.copyfile)


def test_it_knows_its_images_anywhere_and_an_edited_map_from_its_own(maps):
    shutil.copyfile(maps / "labels/b.png", maps / "labels/a.png")
    outcome = imgfeat.segment(MODEL, HERE / "v1/images", maps, min_area=9)
    assert (outcome.written, [failure.name for failure in outcome.failures]) == (3, ["a.png"])


def test_it_refuses_another_image_of_the_same_name(maps, tmp_path):
    other = shutil.copyfile(HERE / "v1/new.png", tmp_path / "a.png")
    with pytest.raises(imgfeat.ImgfeatError, match="another image"):
        imgfeat.segment(MODEL, other, maps)
