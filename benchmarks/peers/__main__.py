"""python -m benchmarks.peers COMMAND ...: run one peer, or score a folder of maps, as JSON."""

import json

from cyclopts import App

from benchmarks.peers.objects import object_accuracy
from benchmarks.peers.pixels import accuracy
from benchmarks.peers.scoring import score_folder
from benchmarks.peers.timing import label_speed, object_seconds, stroke_seconds

if __name__ == "__main__":
    app = App("benchmarks.peers", help=__doc__, result_action="return_value")
    app.command(accuracy)
    app.command(object_accuracy, name="objects")
    app.command(score_folder, name="score")
    app.command(label_speed, name="speed")
    app.command(object_seconds)
    app.command(stroke_seconds)
    if (figures := app()) is not None:
        print(json.dumps(figures))
