"""The command lines that make what the page shows. None of them replaces a file."""

import shlex
from pathlib import Path
from typing import Any

from imgfeat.pipelines.studio_session.models import OpenedModel
from imgfeat.pipelines.studio_session.session import StudioSession, object_options


def command_line(*words: str | Path, **options: object) -> str:
    """An option that is True is a flag, a list gives one for each item, and None gives none."""
    line = ["imgfeat", *map(_argument, words)]
    for keyword, given in options.items():
        name = "--" + keyword.replace("_", "-")
        for item in given if isinstance(given, list) else filter(None, [given]):
            value = _argument(item)
            line += (
                [name]
                if item is True
                else [f"{name}={value}"]
                if value[0] == "-"
                else [name, value]
            )
    return shlex.join(line)


def commands(session: StudioSession) -> dict[str, Any]:
    """For the live model and for the saved one: the lines, and a note on them."""
    opened, painting = session.models.opened, session.painting
    training = _training_lines(session)
    note = "These make the full model, not the live map. Save the live model to use that."
    live = full = {"lines": training, "note": note}
    if opened:
        full = {"lines": [_segmenting_line(session, opened)], "note": ""}
        if opened.origin.labels == painting.digest:
            full = {"lines": training, "note": ""}
        elif not session.is_saved("full"):
            full["note"] = "The classes have changed since that file was saved. Save it again."
        if session.is_saved("live"):
            live = full
    index = command_line(
        "index", "add", session.search.path, session.collection.root, **_reading(session)
    )
    return {"live": live, "full": full, "index": index}


def _training_lines(session: StudioSession) -> list[str]:
    folder, root, model = session.folder, session.collection.root, session.models.free_path()
    labels, options = folder.path, _reading(session) | object_options(session.painting)
    if folder.originals and folder.is_copy_due:
        labels = folder.originals
        options |= {"classes": folder.reading.classes, "background": folder.reading.background}
    counts = bool(object_options(session.painting))
    maps = model.with_name(f"{model.stem}-maps")
    return [
        command_line("train", root, labels, "-o", model, **options),
        command_line("segment", model, root, "-o", maps, objects=counts, **_reading(session)),
    ]


def _segmenting_line(session: StudioSession, opened: OpenedModel) -> str:
    words = opened.path, session.collection.root, "-o", session.maps_of(opened)
    options = {
        "objects": bool(opened.model.separation),
        "gain": session.models.gain_of(opened.path),
    }
    return command_line("segment", *words, **options, **_reading(session))


def _reading(session: StudioSession) -> dict[str, Any]:
    return dict(vars(session.collection.options))


def _argument(word: object) -> str:
    """A path that starts with a dash would be taken for an option."""
    return f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word)
