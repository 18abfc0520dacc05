"""A session as the page shows it."""

import time
from pathlib import Path
from typing import Any

from imgfeat.files.fingerprints import stamp
from imgfeat.index.query import Hit, plane_text
from imgfeat.labelling.blocks import total
from imgfeat.labelling.collection import PlaneId, short_hash
from imgfeat.labelling.labels_folder import LabelsFolder
from imgfeat.labelling.painting import Painting, PlaneLabels
from imgfeat.legend import Legend
from imgfeat.pipelines.segmenting import SUMMARY
from imgfeat.pipelines.studio_session.cuts import CUT_DEPTH, CUT_LENGTH
from imgfeat.pipelines.studio_session.models import OpenedModel
from imgfeat.pipelines.studio_session.results import result_files
from imgfeat.pipelines.studio_session.searching import HITS
from imgfeat.pipelines.studio_session.session import StudioSession
from imgfeat.studio.commands import command_line, commands
from imgfeat.studio.pictures import VIEW_SETTINGS

_SUGGESTIONS_SHOWN = 3
_FAILURES_SHOWN = 20


def project(session: StudioSession) -> dict[str, Any]:
    """The images, and what stays the same while the studio runs."""
    collection = session.collection
    return VIEW_SETTINGS | {
        "number": collection.number,
        "key": short_hash(f"{collection.root.resolve()}|{session.folder.path.resolve()}"),
        "root": str(collection.root),
        "images": list(collection.names.items()),
        "versions": session.versions,
        "cutLength": CUT_LENGTH,
        "cutDepth": CUT_DEPTH,
    }


def state(session: StudioSession) -> dict[str, Any]:
    """All that can change while the studio runs, as JSON for the page."""
    # Counted first: a change in the meantime is then told twice, and never missed.
    count = session.changes.count
    revision, live, folder = session.editor.revision, session.retrainer.trained, session.folder
    painting, opened = revision.painting, session.models.opened
    return {
        "count": count,
        "time": time.time(),
        "images": session.collection.number,
        "revision": revision.number,
        "canUndo": revision.can_undo,
        "canRedo": revision.can_redo,
        "classes": _classes(painting),
        "labelled": [
            (*place, _stage(labels), len(labels.object_numbers))
            for place, labels in painting.labels.items()
        ],
        "folder": str(folder.path),
        "originals": str(folder.originals) if folder.is_copy_due else None,
        "notices": notices(folder) + [each.message for each in folder.failures[:_FAILURES_SHOWN]],
        "live": {
            "revision": live.revision,
            "version": live.version,
            "ready": bool(live.live),
            "problem": live.problem,
            "leftOut": live.left_out,
        },
        "full": opened and _saved_model(session, opened, painting),
        "models": [
            (short_hash(path), _model_name(session, path)) for path in session.models.paths()
        ],
        "maps": opened and _maps(session, opened),
        "feedback": _feedback(session),
        "job": _job(session),
        "out": str(session.out),
        "freeName": session.models.free_path().stem,
        "commands": commands(session),
    }


def class_list(legend: Legend) -> list[dict[str, Any]]:
    """Each class's number, name and CSS colour."""
    return [
        {"number": n, "name": name, "colour": f"#{bytes(rgb).hex()}"}
        for n, name, rgb in legend.classes
    ]


def notices(folder: LabelsFolder) -> list[str]:
    """What the user should know of the labels, apart from files that failed."""
    root, told = folder.collection.root, []
    if folder.unopened:
        command = command_line("studio", root, root if root.is_dir() else root.parent)
        told.append(
            f"{root} holds label files, such as {folder.unopened.name}, which are not shown. "
            f"To open them, run: {command}"
        )
    if folder.listed.is_gone:
        told.append(
            f"{folder.path} has been moved or deleted. The next edit writes it again, whole."
        )
    elif folder.was_rewritten:
        told.append(
            f"{folder.path} had been moved or deleted, and was written again with all the labels. "
            "The folder that was moved lacks the edits since."
        )
    return told


def search_results(
    session: StudioSession, place: PlaneId, box: tuple[int, ...], hits: list[Hit]
) -> dict[str, Any]:
    """A hit outside the collection has a name, and no place to open."""
    collection, per_image = session.collection, session.search.hits_per_image
    command = command_line(
        *("index", "query", session.search.path, collection.paths[place.image]),
        box=",".join(map(str, box)),
        top=HITS,
        per_image=per_image if per_image > 1 else None,
        plane=plane_text(collection.position(place)),
        **vars(collection.options),
    )
    return {
        "command": command,
        "hits": [
            {"name": hit.path.name, "box": hit.box, "score": hit.score}
            | (where._asdict() if (where := collection.find(hit.path, hit.plane)) else {})
            for hit in hits
        ],
    }


def _classes(painting: Painting) -> list[dict[str, Any]]:
    unreviewed = (labels for labels in painting.labels.values() if not labels.is_reviewed)
    waiting = total(labels.layers.accepted_classes.counts for labels in unreviewed)
    return [
        entry
        | {"px": painting.counts[n], "waiting": waiting[n], "countable": n in painting.countable}
        for n, entry in zip(painting.legend.numbers, class_list(painting.legend), strict=True)
    ]


def _stage(labels: PlaneLabels) -> str:
    return "reviewed" if labels.is_reviewed else "accepted" if labels.awaits_review else "painted"


def _model_name(session: StudioSession, path: Path) -> str:
    return path.stem if path.parent == session.out else str(path)


def _saved_model(session: StudioSession, opened: OpenedModel, painting: Painting) -> dict[str, Any]:
    origin, own, known = opened.origin, opened.model.legend.classes, opened.numbers_in(painting)
    return {
        "id": short_hash(opened.path),
        "name": opened.path.stem,
        "path": str(opened.path),
        "version": session.version_of("full"),
        "isLive": origin.is_live,
        "current": origin.labels == painting.digest if origin.labels else None,
        "classes": class_list(opened.named_after(painting).legend),
        "missing": [entry.name for entry in own if entry.number not in known],
        "report": str(opened.model.training.get("report", "")),
    }


def _maps(session: StudioSession, opened: OpenedModel) -> dict[str, Any] | None:
    maps = session.maps_of(opened)
    if not (version := stamp(maps / SUMMARY)):
        return None
    return {"folder": maps.name, "version": version, "files": result_files(maps)}


def _job(session: StudioSession) -> dict[str, Any] | None:
    if not (job := session.jobs.latest):
        return None
    if (job.kind, job.state) == ("index", "done") and not session.search.is_current:
        job = job._replace(message="The images have changed. The next search updates the index.")
    failures = [failure.message for failure in job.failures[:_FAILURES_SHOWN]]
    return job._asdict() | {"failed": len(job.failures), "failures": failures}


def _feedback(session: StudioSession) -> dict[str, Any]:
    feedback = session.retrainer.feedback
    classes = feedback.scores.classes if feedback.scores else ()
    return {
        "revision": feedback.revision,
        "dots": feedback.dots,
        "scores": {entry.number: entry.iou for entry in classes},
        "mean": feedback.scores and feedback.scores.miou,
        "suggestions": feedback.suggestions[:_SUGGESTIONS_SHOWN],
    }
