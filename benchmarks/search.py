"""Precision of region search, the cost of indexing, and queries on five million regions."""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import imgfeat
from benchmarks.measuring import Workspace, command, seconds_of
from imgfeat.images import ReadOptions
from imgfeat.index.manifest import read_manifest
from imgfeat.index.query import Query
from imgfeat.index.searching import scorer, search
from imgfeat.pipelines.indexing import Index, Region
from imgfeat.pipelines.indexing.reading import IndexReader

_TOP, _REGIONS = 10, 5_000_000
_SIZE = 320, 240
_TAUGHT = 1, 2, 3  # sky, tree and road


def run(workspace: Workspace) -> dict[str, float]:
    scenes, model, scratch = workspace.task("scenes"), workspace.model("scenes"), workspace.scratch
    training = scenes / "train/images", scenes / "train/labels"
    precision = _precision(scenes, scratch / "default", model=model)
    no_model = _precision(scenes, scratch / "none")
    partly = _precision(scenes, scratch / "partly", model=_partly_taught(*training))
    dino = _precision(scenes, scratch / "dino", model=workspace.model("scenes", "--bank", "dino"))
    return {
        "precision_at_10": precision[:, 1].mean(),
        "precision_at_10_without_height": precision[:, 2].mean(),
        "precision_at_10_no_model": no_model[:, 1].mean(),
        "precision_at_10_no_model_without_height": no_model[:, 2].mean(),
        "precision_at_10_dino": dino[:, 1].mean(),
        "precision_at_10_dino_without_height": dino[:, 2].mean(),
        "precision_at_10_five_classes_taught": precision[precision[:, 0] > 3, 1].mean(),
        "precision_at_10_five_classes_untaught": partly[partly[:, 0] > 3, 1].mean(),
    } | _at_scale(workspace.data, scratch / "scale", model)


def _partly_taught(images: Path, labels: Path) -> Any:
    paths = sorted(images.iterdir())
    strokes = [np.array(Image.open(labels / f"{path.stem}.png")) for path in paths]
    kept = [each * np.isin(each, _TAUGHT) for each in strokes]
    return imgfeat.train([np.array(Image.open(path)) for path in paths], kept, quick=True)


def _queries(scenes: Path) -> Iterator[tuple[Path, Any, int]]:
    with (scenes / "queries.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            box = tuple(int(row[key]) for key in ("x", "y", "width", "height"))
            yield scenes / "test/images" / row["image"], box, int(row["label"])


def _precision(scenes: Path, folder: Path, **options: Any) -> Any:
    """Each query's label, and the share of hits in other images that have it at their centre.

    The share is given twice: for the usual query, and for one that leaves out the height term.
    """
    index = Index(folder)
    index.add(scenes / "test/images", **options)
    truth = {path.stem: np.array(Image.open(path)) for path in (scenes / "test/labels").iterdir()}

    def share(path: Path, box: Any, label: int, anywhere: bool) -> float:
        hits = index.query(path, box=box, top=_TOP + 1, anywhere=anywhere)
        found = [(truth[hit.path.stem], *hit.box) for hit in hits if hit.path.name != path.name]
        right = [labels[y + h // 2, x + w // 2] == label for labels, x, y, w, h in found[:_TOP]]
        return float(sum(right) / _TOP)

    return np.array([(q[2], share(*q, False), share(*q, True)) for q in _queries(scenes)])


def _at_scale(data: Path, scratch: Path, model: Path) -> dict[str, float]:
    """Whole commands on distorted copies of photographs that the queries are not from."""
    sources = [cv2.imread(str(p)) for p in sorted(data.glob("tasks/scenes-dense/train/images/*"))]
    db, first, files = scratch / "db", scratch / "first", 10_000
    _distort(sources, first, range(files))
    segmenting = command("segment", model, first, "-o", scratch / "maps").seconds
    indexing = command("index", "add", db, first, "--model", model).seconds
    again = command("index", "add", db, first, "--model", model).seconds
    _distort(
        sources, scratch / "rest", range(files, files * _REGIONS // Index(db).info().regions + 1)
    )
    peak_mb = command("index", "add", db, scratch / "rest").peak_mb
    queries = subprocess.check_output([sys.executable, "-m", __name__, db, data / "tasks/scenes"])
    megapixels = files * _SIZE[0] * _SIZE[1] / 1e6
    return {
        "segment_mpx_per_s": megapixels / segmenting,
        "index_mpx_per_s": megapixels / indexing,
        "index_share_of_segment_rate": segmenting / indexing,
        f"add_{files}_files_s": indexing,
        "add_again_share_of_first_time": again / indexing,
        "add_the_rest_peak_mb": peak_mb,
    } | json.loads(queries)


def _distort(sources: list[Any], folder: Path, numbers: range) -> None:
    def write(number: int) -> None:
        rng, source = np.random.default_rng(number), sources[number % len(sources)]
        centre = np.array(source.shape[1::-1]) * rng.uniform(0.35, 0.65, 2)
        warp = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 6), rng.uniform(0.9, 1.6))
        warp[:, 2] += np.divide(_SIZE, 2) - centre
        picture = cv2.warpAffine(source, warp, _SIZE, borderMode=cv2.BORDER_REFLECT)
        picture = cv2.transform(picture, np.diag(rng.uniform(0.8, 1.2) + rng.normal(0, 0.03, 3)))
        cv2.imwrite(str(folder / f"{number}.jpg"), picture[:, :: rng.choice([1, -1])])

    folder.mkdir(parents=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, numbers))


def _warm(function: Callable[[Any], Any], inputs: list[Any]) -> tuple[float, list[Any]]:
    """The median milliseconds of a second round, and the results."""
    results = [function(each) for each in inputs]
    times = [seconds_of(partial(function, each)) for each in inputs]
    return 1e3 * float(np.median(times)), results


def _query_figures(db: Path, scenes: Path) -> dict[str, float]:
    """Run in a process of its own, so that its memory is that of queries alone."""
    examples = [Region(path, box) for path, box, _ in _queries(scenes)][::3]
    reader = IndexReader(db, read_manifest(db))
    vectors = reader.vectors(examples, ReadOptions(), anywhere=False)
    weights = [scorer(vector[None], vectors[:0]) for vector in vectors]
    snapshot = reader.snapshot
    search_ms, found = _warm(lambda each: search(snapshot, each, top=_TOP), weights)
    queries = [Query([each], [], None, ReadOptions()) for each in examples]
    whole_ms, _ = _warm(lambda each: reader.find(each, _TOP), queries)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]

    planes, _, table = map(np.concatenate, zip(*snapshot.batches(), strict=True))
    starts = np.flatnonzero(np.diff(planes, prepend=-1))

    def scan(vector: Any) -> Any:
        best = np.maximum.reduceat(table @ vector, starts)
        return snapshot.catalogue.positions(planes[starts[np.argpartition(-best, _TOP)[:_TOP]]])

    scan_ms, exact = _warm(scan, weights)
    shared = [np.isin(e, [m.position for m in f]).mean() for e, f in zip(exact, found, strict=True)]
    return {
        "regions": len(table),
        "warm_search_ms": search_ms,
        "numpy_scan_ms": scan_ms,
        "search_times_faster_than_scan": scan_ms / search_ms,
        "warm_query_with_describing_the_example_ms": whole_ms,
        "share_of_exact_top_ten": float(np.mean(shared)),
        "query_peak_mb": int(peak) * 1024 / 1e6,
    }


if __name__ == "__main__":
    print(json.dumps(_query_figures(*map(Path, sys.argv[1:]))))
