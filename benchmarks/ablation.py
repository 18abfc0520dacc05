"""Test mIoU with one part of default training taken away: one seed, and two of the mosaics."""

from contextlib import ExitStack
from statistics import mean
from typing import Any
from unittest.mock import patch

from benchmarks.accuracy import MASK_TASKS, mosaics, scores
from benchmarks.measuring import STROKE_TASKS, Workspace
from imgfeat.pipelines.training import fitting, graph, mixing

# Each row's options, and the settings that it overrides, which users have no reason to change.
ROWS = {
    "default": ({}, []),
    "no_spatial_stage": ({"spatial": False}, []),
    "no_diabolo_in_the_mixture": ({}, [(mixing, "diabolo_weight", lambda *_: 0.0)]),
    "no_unlabelled_pixels": (
        {"unlabelled": None},
        [(graph.Graph, "_teaches", False), (fitting, "_UNLABELLED_SHARE", 0.0)],
    ),
}


def run(workspace: Workspace) -> dict[str, float]:
    columns = {task: [task] for task in (*STROKE_TASKS, *MASK_TASKS)}
    columns["textures"] = mosaics(workspace)[:2]
    return {
        f"{row}_{column}": mean(row_scores(workspace, row, task)["test_miou"] for task in tasks)
        for row in ROWS
        for column, tasks in columns.items()
    }


def row_scores(workspace: Workspace, row: str, task: str, **options: Any) -> dict[str, float]:
    with ExitStack() as stack:
        for override in ROWS[row][1]:
            stack.enter_context(patch.object(*override))
        return scores(workspace, task, **ROWS[row][0], **options)
