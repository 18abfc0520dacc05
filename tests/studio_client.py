"""Works a studio session through its routes, without a browser."""

import shlex
from contextlib import contextmanager

import numpy as np
import pytest
from starlette.testclient import TestClient
from studio_scenes import at

from imgfeat import cli
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.options import ReadOptions
from imgfeat.pipelines.studio_session.session import StudioSession
from imgfeat.studio.routes import application

A = at("a.png")._asdict()


class Client(TestClient):
    def __init__(self, session):
        super().__init__(application(session, "secret"), "http://127.0.0.1:8377/secret/api/")
        self.session = session

    def ask(self, name, /, **body):
        return self.post(name, json=body)

    def paint(self, label, x, place=A, **more):
        key = f"{label} {x} {self.session.editor.revision.number}"
        stroke = {"key": key, "label": label, "width": 5, "points": [[x, 20], [x, 180]]}
        return self.ask("paint", **place, **stroke | more)

    def correct(self, action, place=A, **more):
        seen = f"live-{self.settled()['live']['version']}"
        return self.ask("correct", **place, action=action, **{"seen": seen} | more)

    def two_classes(self, place=A):
        self.paint(1, 40, place), self.paint(2, 260, place)
        return self.settled()

    def paint_discs(self):
        self.ask("change-class", number=2, name="disc")
        self.ask("change-class", number=2, countable=True)
        self.paint(1, 0, points=[[20, 73], [110, 73], [130, 100], [280, 110]])
        self.paint(1, 0, points=[[178, 20], [178, 190]])
        self.paint(2, 0, points=[[184, 60], [216, 60]])
        self.paint(2, 0, points=[[60, 124], [60, 156]])
        self.settled()

    def run_commands(self, which):
        for line in self.get("state").json()["commands"][which]["lines"]:
            assert cli.run(shlex.split(line)[1:]) == 0
        return shlex.split(line)

    def state_when(self, holds):
        state = self.get("state").json()
        for _ in range(100):
            if holds(state):
                return state
            state = self.get("state", params={"after": state["count"]}).json()
        pytest.fail(f"The state stayed {state}")

    def settled(self):
        return self.state_when(lambda state: state["live"]["revision"] == state["revision"])

    def finished(self):
        return self.state_when(lambda s: s["job"]["state"] not in ("running", "cancelling"))

    def layer(self, kind, place=A, **span):
        span = {"level": 0, "row": 0, "col": 0, "rows": 1, "cols": 1} | span
        answer = self.get("layer", params={"kind": kind, **place, **span})
        return np.frombuffer(answer.content, np.uint8).reshape(-1, int(answer.headers["x-width"]))


@contextmanager
def serving(images, labels=None, options=None, **more):
    with StudioSession(
        LabelsFolder(images, labels, options=options or ReadOptions()), **more
    ) as session:
        yield Client(session)
