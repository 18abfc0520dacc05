"""Plain ImageJ opens what imgfeat writes, with the same values."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from image_reading import noise

from imgfeat import images
from imgfeat.images import Geometry, Georeference
from imgfeat.legend import LabelClass, Legend
from imgfeat.windows import tiles

IMAGEJ = Path("/usr/share/java/ij.jar")  # as Debian installs it
SHAPE, ROW, COL = (700, 900), 650, 801
# Java and no macro, as a macro's open() needs a screen.
PROGRAM = f"""
class Check {{
    public static void main(String[] paths) {{
        for (String path : paths) {{
            ij.ImagePlus image = new ij.io.Opener().openImage(path);
            int count = image.getStackSize();
            ij.process.ImageProcessor last = image.getStack().getProcessor(count);
            long value = image.getBitDepth() == 32 ? (long) last.getf({COL}, {ROW})
                                                   : last.get({COL}, {ROW});
            ij.measure.Calibration size = image.getCalibration();
            System.out.println(image.getTitle() + " " + count + " " + value + " "
                               + size.pixelWidth + " " + size.getUnit());
        }}
    }}
}}
"""


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("java")), reason="needs Debian's imagej")
def test_imagej_reads_every_kind_of_output(tmp_path):
    out, legend = tmp_path / "out", Legend((LabelClass(1, "rock", (200, 10, 0)),))
    labels, rgb = noise(*SHAPE), noise(*SHAPE, 3)
    bands = noise(2, *SHAPE, dtype=np.float32)
    numbers = labels.astype(np.uint32) * 1000
    flat = Geometry(SHAPE, spacing={"X": 250.0, "Y": 250.0})
    mapped = Geometry(SHAPE, georeference=Georeference((1, 0, 5, 0, -1, 5), 32631))

    def cut(*planes):
        return ((tile, plane[tile.slices]) for plane in planes for tile in tiles(SHAPE, 512))

    images.write_label_tiles(out / "labels.tif", cut(labels), flat, legend)
    images.write_label_tiles(out / "map.tif", cut(labels), mapped, legend)
    images.write_label_tiles(
        out / "volume.tif", cut(labels * 0, labels), Geometry(SHAPE, {"Z": 2}), legend
    )
    images.write_instance_tiles(out / "objects.tif", cut(numbers), flat)
    images.write_rgb_tiles(out / "overlay.tif", cut(rgb), flat)
    channels = ((tile, bands[:, *tile.slices]) for tile in tiles(SHAPE, 512))
    images.write_channel_tiles(out / "bands.ome.tif", channels, flat, ["a", "b"])
    (tmp_path / "Check.java").write_text(PROGRAM)
    java = ["java", "-Djava.awt.headless=true", f"-Duser.home={tmp_path}", "-cp", IMAGEJ]
    command = [*java, tmp_path / "Check.java", *out.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    printed = done.stdout
    found = {name: facts for name, *facts in map(str.split, printed.splitlines())}
    label = int(labels[ROW, COL])
    expected = {
        "labels.tif": (1, label),
        "map.tif": (1, label),
        "volume.tif": (2, label),
        "objects.tif": (1, 1000 * label),
        "overlay.tif": (1, int.from_bytes(rgb[ROW, COL].tobytes())),
        "bands.ome.tif": (2, int(bands[1, ROW, COL])),
    }
    assert found.keys() == expected.keys(), printed
    assert {
        name: (int(n), int(value) % 2**24) for name, (n, value, *_) in found.items()
    } == expected
    assert found["labels.tif"][2:] == ["0.025", "cm"]
