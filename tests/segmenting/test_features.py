import numpy as np
import pytest
import tifffile
from PIL import Image
from textured import linear_model, save_scenes, scene

from imgfeat.cli import run
from imgfeat.describing import Describer
from imgfeat.images import open_image, open_raster
from imgfeat.pipelines.segmenting import segment
from imgfeat.pipelines.segmenting.features import write_features
from imgfeat.windows import Window


@pytest.mark.parametrize("tile", [None, 40])
def test_a_bank_gives_named_float_channels(tmp_path, tile):
    raster = open_raster(save_scenes(tmp_path, ["a.png"]) / "a.png")
    write_features(tmp_path / "a.png", tmp_path / "out", bank="thesis", tile=tile)
    describer = Describer.fitted([raster], "thesis")
    with tifffile.TiffFile(path := tmp_path / "out/features/a.ome.tif") as file:
        assert (file.is_ome, file.series[0].axes, file.series[0].dtype) == (True, "CYX", "float32")
        assert np.allclose(file.asarray(), describer.run(raster, Window(0, 0, 72, 96)), atol=1e-4)
    assert open_image(path).planes[0].channel_names == describer.names
    assert len(describer.names) == 37


def test_a_model_gives_its_embedding_beside_its_labels(tmp_path):
    images, out = save_scenes(tmp_path / "in", ["a.png"]), tmp_path / "out"
    segment(linear_model(), images, out)
    write_features(images, out, model=linear_model())
    embedding = np.moveaxis(tifffile.imread(out / "features/a.ome.tif"), 0, 2)
    assert np.allclose(embedding, linear_model().embed(scene()[0]), atol=1e-5)
    assert segment(linear_model(), images, out).skipped == 1
    assert write_features(images, out, model=linear_model()).skipped == 1


def test_images_of_one_kind_share_a_scaling_and_a_bad_one_stops_none(tmp_path, capsys):
    images = save_scenes(tmp_path / "in", ["colour.png"])
    for name, level in (("dim", 100), ("bright", 900)):
        Image.fromarray(np.full((20, 20), level, np.uint16)).save(images / f"{name}.png")
    (images / "broken.png").write_text("no picture")
    call = ["features", str(images), "-o", str(tmp_path / "out")]
    assert run([*call, "--bank", "thesis"]) == 1
    assert "broken.png" in capsys.readouterr().err
    dim, bright = (
        tifffile.imread(tmp_path / f"out/features/{n}.ome.tif") for n in ("dim", "bright")
    )
    assert abs(bright - dim).max() >= 2
    assert run([*call, "--bank", "unknown"]) == 2
    assert run([*call, "--bank", "thesis", "--model", "any"]) == 2
