"""The requests of the page that names check points. No answer tells what was predicted."""

from typing import Any

from starlette.types import ASGIApp

from imgfeat.labelling.collection import short_hash
from imgfeat.pipelines.checking.points import OTHER, SKIP
from imgfeat.pipelines.studio_session.naming_points import PointsSession
from imgfeat.studio import messages
from imgfeat.studio.commands import command_line
from imgfeat.studio.endpoints import guarded_application
from imgfeat.studio.pictures import VIEW_SETTINGS, Pictures
from imgfeat.studio.state import class_list


def points_application(session: PointsSession, token: str) -> ASGIApp:
    """The page for naming check points, served under a token."""

    def project() -> dict[str, Any]:
        file = session.file
        return VIEW_SETTINGS | {
            "key": short_hash(file.folder),
            "versions": {},
            "file": str(file.path),
            "command": command_line("check", "score", file.path),
            "classes": class_list(file.legend),
            "other": OTHER,
            "skip": SKIP,
            "points": [
                {"number": p.number, "image": short_hash(p.image), "name": p.image}
                | {"plane": p.plane, "x": p.x, "y": p.y, "answer": p.answer}
                for p in file.points
            ],
        }

    def name_point(asked: messages.PointAnswer) -> None:
        session.name(asked.number, asked.answer)

    pictures = Pictures(session)
    return guarded_application(
        token, "check.html", (project, pictures.image, pictures.tile), [name_point]
    )
