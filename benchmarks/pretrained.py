"""Accuracy and cost of the dino bank on photographs."""

from benchmarks.accuracy import SEEDS, over_seeds, scores
from benchmarks.measuring import Workspace, command, linked


def run(workspace: Workspace) -> dict[str, float]:
    runs = [scores(workspace, "scenes", bank="dino", seed=seed) for seed in SEEDS]
    model, images = workspace.scratch / "model.imgfeat", workspace.scratch / "images"
    training = command("train", *workspace.training("scenes"), "-o", model, "--bank", "dino")
    megapixels = linked(files := workspace.test_images("scenes"), len(files), images)
    segmenting = command("segment", model, images, "-o", workspace.scratch / "maps")
    return over_seeds("scenes", runs) | {
        "scenes_train_s": training.seconds,
        "scenes_whole_command_mpx_per_s": megapixels / segmenting.seconds,
    }
