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


def project(bench: StudioSession) -> dict[str, Any]:
    """What stays the same while the studio runs."""
    return {
        "key": short_hash(f"{bench.collection.root.resolve()}|{bench.folder.path.resolve()}"),
        "root": str(bench.collection.root),
        "images": list(bench.collection.names.items()),
        "failures": [failure.message for failure in bench.folder.failures],
        "tileSide": TILE_SIDE,
        "coarsestLevel": COARSEST_LEVEL,
        "usuallyShown": USUALLY_SHOWN_CHANNELS,
        "tints": channel_tints(),
    }


def state(bench: StudioSession) -> dict[str, Any]:
    # Counted first: a change in the meantime is then told twice, and never missed.
    count = bench.changes.count
    edition, trained, full = bench.editor.edition, bench.follower.trained, bench.full
    painting, errand = edition.painting, bench.errands.latest
    return {
        "count": count,
        "edition": edition.number,
        "canUndo": edition.can_undo,
        "canRedo": edition.can_redo,
        "classes": [
            {"number": n, "name": name, "colour": f"#{bytes(rgb).hex()}", "px": painting.counts[n]}
            for n, name, rgb in painting.legend.classes
        ],
        "labelled": list(painting.sheets),
        "folder": str(bench.folder.path),
        "originals": str(bench.folder.originals) if bench.folder.is_copy_due else None,
        "live": {
            "edition": trained.edition,
            "ready": bool(trained.live),
            "problem": trained.problem,
        },
        "full": full
        and {
            "number": full.number,
            "current": full.painting.sheets == painting.sheets,
            "report": str(full.model.training.get("report", "")),
        },
        "insight": _insight(bench),
        "errand": errand
        and errand._asdict()
        | {
            "failed": len(errand.failures),
            "failures": [failure.message for failure in errand.failures[:_FAILURES_SHOWN]],
        },
        "out": str(bench.out),
        "freeName": bench.free_model_path().stem,
        "saved": bench.saved and str(bench.saved),
        "commands": _commands(bench),
    }


def found(
    bench: StudioSession, place: PlaneId, box: tuple[int, ...], hits: list[Hit]
) -> dict[str, Any]:
    """A hit outside the collection has a name, and no place to open."""
    collection = bench.collection
    options = ["--box", ",".join(map(str, box)), "--top", str(HITS)]
    options += ["--per-image", str(bench.hits_per_image)] * (bench.hits_per_image > 1)
    if position := collection.position(place):
        options += "--plane", ",".join(f"{axis}={at}" for axis, at in position.items())
    image = collection.paths[place.image]
    return {
        "command": _command(bench, "index", "query", bench.index_path, image, *options),
        "hits": [
            {"name": hit.path.name, "box": hit.box, "score": hit.score}
            | (where._asdict() if (where := collection.find(hit.path, hit.plane)) else {})
            for hit in hits
        ],
    }


def _command(bench: StudioSession, *words: str | Path) -> str:
    """A command line, with the options that say how this collection is read."""
    options = bench.collection.options
    for name, value in ("--axes", options.axes), ("--channels", options.channels):
        words += (name, value) if value else ()
    # A path that starts with a dash would be taken for an option.
    dashed = [isinstance(word, Path) and str(word).startswith("-") for word in words]
    return shlex.join(["imgfeat", *("./" * d + str(w) for d, w in zip(dashed, words, strict=True))])


def _commands(bench: StudioSession) -> dict[str, str]:
    root, model = bench.collection.root, bench.saved or bench.free_model_path()
    return {
        "train": _command(bench, "train", root, bench.folder.path, "-o", model),
        "segment": _command(bench, "segment", model, root, "-o", bench.maps_of(model)),
        "index": _command(bench, "index", "add", bench.index_path, root),
    }


def _insight(bench: StudioSession) -> dict[str, Any]:
    insight = bench.follower.insight
    classes = insight.scores.classes if insight.scores else ()
    return {
        "edition": insight.edition,
        "dots": insight.dots,
        "scores": {entry.number: entry.iou for entry in classes},
        "mean": insight.scores and insight.scores.miou,
        "suggestions": insight.suggestions[:_SUGGESTIONS_SHOWN],
    }
