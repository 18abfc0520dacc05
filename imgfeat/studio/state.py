"""A session as the page shows it."""

import shlex
from pathlib import Path
from typing import Any

from imgfeat.labelling.collection import PlaneId, short_hash
from imgfeat.labelling.viewing import TILE_SIDE, USUALLY_SHOWN_CHANNELS, channel_tints
from imgfeat.pipelines.indexing import Hit
from imgfeat.pipelines.studio_session.session import HITS, StudioSession
from imgfeat.studio.messages import COARSEST_LEVEL

_SUGGESTIONS_SHOWN = 3
_FAILURES_SHOWN = 20


def project(session: StudioSession) -> dict[str, Any]:
    """What stays the same while the studio runs."""
    return {
        "key": short_hash(f"{session.collection.root.resolve()}|{session.folder.path.resolve()}"),
        "root": str(session.collection.root),
        "images": list(session.collection.names.items()),
        "failures": [failure.message for failure in session.folder.failures],
        "tileSide": TILE_SIDE,
        "coarsestLevel": COARSEST_LEVEL,
        "usuallyShown": USUALLY_SHOWN_CHANNELS,
        "tints": channel_tints(),
    }


def state(session: StudioSession) -> dict[str, Any]:
    # Counted first: a change in the meantime is then told twice, and never missed.
    count = session.changes.count
    revision, live, full = session.editor.revision, session.retrainer.trained, session.full
    painting, job = revision.painting, session.jobs.latest
    return {
        "count": count,
        "revision": revision.number,
        "canUndo": revision.can_undo,
        "canRedo": revision.can_redo,
        "classes": [
            {"number": n, "name": name, "colour": f"#{bytes(rgb).hex()}", "px": painting.counts[n]}
            for n, name, rgb in painting.legend.classes
        ],
        "labelled": list(painting.planes),
        "folder": str(session.folder.path),
        "originals": str(session.folder.originals) if session.folder.is_copy_due else None,
        "live": {"revision": live.revision, "ready": bool(live.live), "problem": live.problem},
        "full": full
        and {
            "number": full.number,
            "current": full.painting.planes == painting.planes,
            "report": str(full.model.training.get("report", "")),
        },
        "feedback": _feedback(session),
        "job": job
        and job._asdict()
        | {
            "failed": len(job.failures),
            "failures": [failure.message for failure in job.failures[:_FAILURES_SHOWN]],
        },
        "out": str(session.out),
        "freeName": session.free_model_path().stem,
        "saved": session.saved and str(session.saved),
        "commands": _commands(session),
    }


def found(
    session: StudioSession, place: PlaneId, box: tuple[int, ...], hits: list[Hit]
) -> dict[str, Any]:
    """A hit outside the collection has a name, and no place to open."""
    collection = session.collection
    options = ["--box", ",".join(map(str, box)), "--top", str(HITS)]
    options += ["--per-image", str(session.hits_per_image)] * (session.hits_per_image > 1)
    if position := collection.position(place):
        options += "--plane", ",".join(f"{axis}={at}" for axis, at in position.items())
    image = collection.paths[place.image]
    return {
        "command": _command(session, "index", "query", session.index_path, image, *options),
        "hits": [
            {"name": hit.path.name, "box": hit.box, "score": hit.score}
            | (where._asdict() if (where := collection.find(hit.path, hit.plane)) else {})
            for hit in hits
        ],
    }


def _command(session: StudioSession, *words: str | Path) -> str:
    """A command line, with the options that say how this collection is read."""
    options = session.collection.options
    for name, value in ("--axes", options.axes), ("--channels", options.channels):
        words += (name, value) if value else ()
    # A path that starts with a dash would be taken for an option.
    dashed = [isinstance(word, Path) and str(word).startswith("-") for word in words]
    return shlex.join(["imgfeat", *("./" * d + str(w) for d, w in zip(dashed, words, strict=True))])


def _commands(session: StudioSession) -> dict[str, str]:
    root, model = session.collection.root, session.saved or session.free_model_path()
    return {
        "train": _command(session, "train", root, session.folder.path, "-o", model),
        "segment": _command(session, "segment", model, root, "-o", session.maps_of(model)),
        "index": _command(session, "index", "add", session.index_path, root),
    }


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
