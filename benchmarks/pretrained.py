"""Accuracy and cost of the dino bank on photographs."""

from benchmarks.accuracy import SEEDS, over_seeds, scores
from benchmarks.measuring import Bench, command, linked


def run(bench: Bench) -> dict[str, float]:
    runs = [scores(bench, "scenes", bank="dino", seed=seed) for seed in SEEDS]
    model, images = bench.scratch / "model.imgfeat", bench.scratch / "images"
    training = command("train", *bench.training("scenes"), "-o", model, "--bank", "dino")
    megapixels = linked(files := bench.test_images("scenes"), len(files), images)
    segmenting = command("segment", model, images, "-o", bench.scratch / "maps")
    return over_seeds("scenes", runs) | {
        "scenes_train_s": training.seconds,
        "scenes_whole_command_mpx_per_s": megapixels / segmenting.seconds,
    }
