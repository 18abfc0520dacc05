import pytest
from image_reading import noise
from label_files import collection, counts, document, feature, picture, ring

from imgfeat.annotations import load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.images import open_image

rasterio = pytest.importorskip("rasterio")
WORLD = "0.5\n0.01\n0.02\n-0.5\n600000.25\n5700000.75\n"


@pytest.mark.parametrize(
    "names", ["a.tif a.tfw", "A.JPG A.JGW", "a.jpeg a.jgw", "a.b.png a.b.pngw", "a.png a.wld"]
)
def test_a_world_file_places_a_picture_where_gdal_does(tmp_path, names):
    image, world = (tmp_path / name for name in names.split())
    picture(image)
    world.write_text(WORLD)
    with rasterio.open(image) as file:
        expected = pytest.approx(file.transform[:6], abs=1e-6)
    assert open_image(image).georeference.transform == expected
    world.write_bytes(("\ufeff" + WORLD.replace(".", ",").replace("\n", " \r\n\r\n")).encode())
    assert open_image(image).georeference.transform == expected


@pytest.mark.parametrize("source", ["prj", "aux.xml"])
def test_the_crs_beside_it_gives_the_pixel_size(tmp_path, source):
    crs, path = rasterio.CRS.from_epsg(28992), tmp_path / "a.png"
    place = {"crs": crs, "transform": rasterio.Affine(0.5, 0, 9e4, 0, -0.5, 4e5), "dtype": "uint8"}
    with rasterio.open(path, "w", "PNG", 9, 8, 1, worldfile="YES", **place) as file:
        file.write(noise(1, 8, 9))
    if source == "prj":
        (tmp_path / "a.png.aux.xml").unlink()
        (tmp_path / "a.prj").write_text(crs.to_wkt(version="WKT1_ESRI"))
    image = open_image(path)
    assert (image.georeference.crs, image.planes[0].pixel_size_um) == ("EPSG:28992", 5e5)


def test_map_labels_land_on_a_picture_whose_crs_is_not_stated(tmp_path):
    picture(tmp_path / "a.jpg")
    (tmp_path / "a.jgw").write_text("2\n0\n0\n-2\n600001\n5699999\n")
    area = feature("Polygon", [ring(600000, 5700000, 600010, 5699992)], label="reed")
    document(
        tmp_path / "plots.geojson", collection(area, crs={"properties": {"name": "EPSG:32631"}})
    )
    assert counts(load_labelled(tmp_path, tmp_path, background="rest"))["reed"] == 20


@pytest.mark.parametrize("text", ["", "1 0 0 -1 5", "0 0 0 0 1 1", "1 0 0 -1 nan 1"])
def test_a_faulty_world_file_is_named(tmp_path, text):
    (tmp_path / "a.pgw").write_text(text)
    with pytest.raises(ImgfeatError, match=r"a\.pgw is not a world file"):
        open_image(picture(tmp_path / "a.png"))
