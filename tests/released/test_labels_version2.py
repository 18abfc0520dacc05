import shutil
from pathlib import Path

from studio_client import serving
from studio_scenes import at

from imgfeat.annotations import load_labelled
from imgfeat.windows import Window

HERE = Path(__file__).parent
IMAGES = HERE / "v1/images"


def test_a_labels_folder_of_version_2_opens_whole_and_trains_on_what_is_reviewed(tmp_path):
    labels = shutil.copytree(HERE / "v2/painted", tmp_path / "painted")
    with serving(IMAGES, labels, out=tmp_path / "results") as client:
        client.ask("add-class")
        state = client.get("state").json()
        objects = client.session.painting.labels[at("b.png")].read(Window(0, 0, 40, 48)).objects
    assert state["labelled"] == [[*at("a.png"), "reviewed", 3], [*at("b.png"), "accepted", 3]]
    ground, spot, added = state["classes"]
    assert (spot["name"], spot["colour"], spot["countable"]) == ("spot", "#c81e5a", True)
    assert (ground["waiting"], spot["waiting"], spot["px"], added["number"]) == (165, 180, 380, 4)
    assert objects[[15, 35, 35], [15, 35, 45]].tolist() == [1, 2, 3]
    examples = load_labelled(IMAGES, labels).examples
    assert [(each.labels.read(Window(0, 0, 40, 48)) == 2).sum() for each in examples] == [280, 100]
