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
            if item is True:
                line.append(name)
            else:
                line += [f"{name}={value}"] if value.startswith("-") else [name, value]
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
    root, reading = session.collection.root, vars(session.collection.options)
    index = command_line("index", "add", session.search.path, root, **reading)
    return {"live": live, "full": full, "index": index}


def _training_lines(session: StudioSession) -> list[str]:
    folder, root, model = session.folder, session.collection.root, session.models.free_path()
    reading, counting = vars(session.collection.options), object_options(session.painting)
    labels, options = folder.path, reading | counting
    if folder.originals and folder.is_copy_due:
        labels = folder.originals
        options |= {"classes": folder.reading.classes, "background": folder.reading.background}
    maps = model.with_name(f"{model.stem}-maps")
    return [
        command_line("train", root, labels, "-o", model, **options),
        command_line("segment", model, root, "-o", maps, objects=bool(counting), **reading),
    ]


def _segmenting_line(session: StudioSession, opened: OpenedModel) -> str:
    return command_line(
        *("segment", opened.path, session.collection.root, "-o", session.maps_of(opened)),
        objects=bool(opened.model.separation),
        gain=session.models.gain_of(opened.path),
        **vars(session.collection.options),
    )


def _argument(word: object) -> str:
    """A path that starts with a dash would be taken for an option."""
    return f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word)
