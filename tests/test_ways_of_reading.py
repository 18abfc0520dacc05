"""Each way of reading images reaches every job, and gives there what one plain file gives."""

from contextlib import closing

import numpy as np
import pytest
import tifffile
from PIL import Image
from studio_scenes import at, with_strokes

import imgfeat
from imgfeat.annotations import labelled_arrays, load_labelled
from imgfeat.images import ReadOptions, open_mask
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.pipelines.dataset import open_dataset
from imgfeat.pipelines.studio_session.naming_points import PointsSession
from imgfeat.windows import Window

SHAPE = 200, 96
WHOLE = Window.whole(SHAPE)


def halves(seed):
    """Two channels, which are bright on opposite sides."""
    noise = np.random.default_rng(seed).normal(0, 6, (2, *SHAPE))
    is_right = np.arange(SHAPE[1]) >= SHAPE[1] // 2
    return np.uint8(noise + np.where([[is_right], [~is_right]], 170, 70))


def write_joined(folder, seed):
    for channel, plane in enumerate(halves(seed), 1):
        tifffile.imwrite(folder / f"a_w{channel}.tif", plane)
    return "a.tif", {"join": "_w{channel}"}


def write_slices(folder, seed):
    for z in range(3):
        tifffile.imwrite(folder / f"s{z}.tif", halves(seed + z)[0])
    return folder.name, {"stack": True}


def write_series(folder, seed):
    with tifffile.TiffWriter(folder / "scan.ome.tif", ome=True) as file:
        for position in range(2):
            file.write(halves(seed + position)[0], metadata={"axes": "YX"})
    return "scan#2.ome.tif", {}


def write_chosen_channel(folder, seed):
    tifffile.imwrite(folder / "a.tif", halves(seed)[::-1], imagej=True, metadata={"axes": "CYX"})
    return "a.tif", {"channels": "2"}


@pytest.mark.parametrize("write", [write_joined, write_slices, write_series, write_chosen_channel])
def test_from_the_studio_through_a_dataset_to_maps_points_and_hits(tmp_path, write):
    images, others = tmp_path / "images", tmp_path / "others"
    for folder in images, others:
        folder.mkdir()
    name, reading = write(images, 0)
    write(others, 10)
    with closing(LabelsFolder(images, options=ReadOptions(**reading))) as labels:
        strokes = (1, 10), (1, 30), (2, 66), (2, 86)
        labels.save(with_strokes(labels.painting, at(name), *strokes, shape=SHAPE))
        path = labels.collection.paths[at(name).image]

    built = imgfeat.build_dataset(images, labels.path, tmp_path / "set", copy=True, **reading)
    assert not built.failures
    assert not imgfeat.export_dataset(built.folder, tmp_path / "export", format="masks").failures
    # An unlabelled image that is read in another way would be skipped with a warning.
    model = imgfeat.train(built.folder, unlabelled=others, quick=True)

    assert not imgfeat.segment(model, images, tmp_path / "maps", objects=True, **reading).failures
    for labels_file in (tmp_path / "maps/labels").iterdir():
        found = open_mask(labels_file).planes[0].read(WHOLE)
        assert (found[:, :36] == 1).all()
        assert (found[:, 60:] == 2).all()
    for truth in labels.path, tmp_path / "maps":
        result = imgfeat.evaluate(model, images, truth, **reading)
        assert (result.scores.miou, result.failures) == (1, ())

    points = imgfeat.sample_points(model, images, tmp_path / "points.csv", points=40, **reading)
    assert not points.failures
    assert PointsSession(points.file.path).collection.raster(at(name)).shape == SHAPE
    index = imgfeat.Index(tmp_path / "index")
    assert not index.add(images, model=model, **reading).failures
    plane = {"Z": 0} if "stack" in reading else None
    assert path in [hit.path for hit in index.query(path, box=(0, 0, 40, 40), plane=plane)]


def test_a_file_with_an_array_of_labels_is_read_as_asked(tmp_path):
    name, reading = write_chosen_channel(tmp_path, 0)
    strokes = np.zeros(SHAPE, np.uint8)
    strokes[:, 10], strokes[:, 86] = 1, 2
    labelled = labelled_arrays(tmp_path / name, strokes, options=ReadOptions(**reading))
    assert np.array_equal(labelled.examples[0].raster.read(WHOLE).values[..., 0], halves(0)[0])


def test_a_dataset_keeps_the_planes_of_an_array_together(tmp_path):
    volumes = [np.stack([halves(4 * n + z)[0] for z in range(4)]) for n in range(3)]
    strokes = np.zeros(volumes[0].shape, np.uint8)
    strokes[1:, :, 10], strokes[1:, :, 86] = 1, 2
    imgfeat.build_dataset(volumes, [strokes] * 3, tmp_path / "set", pixel_size=(2, 1, 1))
    dataset = open_dataset(tmp_path / "set")
    sets = {(entry.image.path, *entry.pixels) for entry in dataset.manifest.images}
    assert sorted(name for _, name in sets) == ["learn", "test", "validation"]
    raster = dataset.labelled.examples[0].raster
    assert raster.stored.geometry.voxel_size_um == (2, 1, 1)
    assert np.array_equal(raster.at(0).read(WHOLE).values[..., 0], volumes[0][0])


def test_each_frame_of_an_animation_is_exported_with_its_own_pixels(tmp_path):
    first, second = (Image.fromarray(halves(seed)[0]) for seed in range(2))
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    strokes = np.zeros((2, *SHAPE), np.uint8)
    strokes[1, :, 10], strokes[1, :, 86] = 1, 2
    tifffile.imwrite(tmp_path / "mask.tif", strokes, imagej=True, metadata={"axes": "TYX"})
    assert len(load_labelled(tmp_path / "a.png", tmp_path / "mask.tif").examples) == 1
    imgfeat.build_dataset(tmp_path / "a.png", tmp_path / "mask.tif", tmp_path / "set")
    imgfeat.export_dataset(tmp_path / "set", tmp_path / "export", format="masks")
    (exported,) = (tmp_path / "export/train/images").iterdir()
    assert np.array_equal(np.asarray(Image.open(exported).convert("L")), np.asarray(second))
