"""How many altered copies of each task's images a split finds, and how many others it joins."""

import time

import cv2
import numpy as np

from benchmarks.measuring import Workspace
from imgfeat.annotations import labelled_arrays
from imgfeat.images import open_raster
from imgfeat.pipelines.scheduling import Execution
from imgfeat.pipelines.splitting.sampling import split_and_sample
from imgfeat.windows import Window

_MOST_IMAGES = 40


def run(workspace: Workspace) -> dict[str, float]:
    figures, rng = {}, np.random.default_rng(0)
    for train in sorted(
        [*workspace.data.glob("tasks/*/train"), workspace.data / "objects/nuclei/train"]
    ):
        rasters = map(open_raster, sorted(train.parent.glob("t*/images/*"))[:_MOST_IMAGES])
        images = [raster.read(Window.whole(raster.shape)).values for raster in rasters]
        name, start = train.parent.name, time.process_time()
        figures[f"{name}_images"], figures[f"{name}_groups"] = len(images), len(set(groups(images)))
        megapixels = sum(image.shape[0] * image.shape[1] for image in images) / 1e6
        figures[f"{name}_cpu_seconds_per_megapixel"] = (time.process_time() - start) / megapixels
        for alter in crop, jpeg, resize, next_frame:
            found = np.reshape(groups([*images, *(alter(image, rng) for image in images)]), (2, -1))
            figures[f"{name}_{alter.__name__}_found"] = 100 * float(np.mean(found[0] == found[1]))
    return figures


def groups(images: list[np.ndarray]) -> list[int]:
    labels = [np.zeros(image.shape[:2], np.uint8) for image in images]
    for own in labels:
        own[0, :2] = 1, 2
    with Execution(1) as execution:
        labelled = labelled_arrays(images, labels)
        sample = split_and_sample(labelled, reach=4, per_class=1, seed=0, execution=execution)
    return [sample.groups[number] for number in range(len(images))]


def crop(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ninth of the area."""
    top, left = rng.integers(0, np.multiply(image.shape[:2], 2) // 3)
    return image[top:, left:][: image.shape[0] // 3, : image.shape[1] // 3]


def jpeg(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    stretched = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.imdecode(cv2.imencode(".jpg", stretched, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], -1)


def resize(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    scale = rng.uniform(0.5, 0.9)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def next_frame(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drifted by a few pixels, darker, and with noise of a fifth of its own deviation."""
    drift = np.c_[np.eye(2), rng.uniform(-6, 6, 2)]
    moved = cv2.warpAffine(image.astype(np.float32), drift, image.shape[1::-1], borderMode=2)
    return (0.9 * moved + rng.normal(0, image.std() / 5, moved.shape)).astype(np.float32)
