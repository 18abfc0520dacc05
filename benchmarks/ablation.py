"""Test mIoU with one part of default training taken away: three seeds, or all the mosaics."""

from contextlib import ExitStack
from statistics import mean
from unittest.mock import patch

from benchmarks.accuracy import SEEDS, mosaics, scores
from benchmarks.measuring import STROKE_TASKS, Bench
from imgfeat.pipelines.training import fitting, graph

_NO_PSEUDO_LABELS = graph.Graph, "_teaches", False
# Each row's options, and the settings that it overrides, which users have no reason to change.
_ROWS = {
    "no_pseudo_labels": ({}, [_NO_PSEUDO_LABELS]),
    "no_unlabelled_pixels": ({}, [_NO_PSEUDO_LABELS, (fitting, "_UNLABELLED_SHARE", 0.0)]),
    "no_unlabelled_folder": ({"unlabelled": None}, []),
    "no_distorted_copies": ({}, [(graph, "_MOST_COPIES", 0)]),
    "thesis_bank": ({"bank": "thesis"}, []),
}


def run(bench: Bench) -> dict[str, float]:
    columns = {task: [(task, seed) for seed in SEEDS] for task in STROKE_TASKS}
    columns["textures"] = [(task, SEEDS[0]) for task in mosaics(bench)]
    figures = {}
    for row, (options, overrides) in _ROWS.items():
        with ExitStack() as stack:
            for override in overrides:
                stack.enter_context(patch.object(*override))
            for column, runs in columns.items():
                found = [scores(bench, task, seed=seed, **options) for task, seed in runs]
                figures[f"{row}_{column}"] = mean(each["test_miou"] for each in found)
    return figures
