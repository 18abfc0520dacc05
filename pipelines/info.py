"""What was understood of a model or an image."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from imgfeat.errors import ImgfeatError
from imgfeat.images import ReadOptions, find_images, image_files, open_image
from imgfeat.images.planes import PlaneRaster
from imgfeat.images.readers.registry import reader_for

Facts = dict[str, Any]


def file_facts(path: Path, options: ReadOptions) -> Facts:
    """Describe a model, or the images of a file or folder.

    Parameters
    ----------
    path
        The file or folder.
    options
        How images are read.

    Returns
    -------
    dict
        Plain values, for JSON. ``kind`` is "model" or "images"; the latter lists ``images``, and
        the messages of those that cannot be read as ``failures``.
    """
    if _is_model(path):
        return _model_facts(path)
    images, failures = [], []
    for found in find_images(path, options=options):
        try:
            images.append(_image_facts(found, options))
        except ImgfeatError as error:
            failures.append(str(error))
    if not images:
        raise ImgfeatError("\n".join(failures) or f"{path} holds no images. Give one, or a model.")
    return {"kind": "images", "images": images, "failures": failures}


def _is_model(path: Path) -> bool:
    """A model starts with the length of its header, which is JSON."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"' or path.suffix == ".imgfeat"
    return False


def _model_facts(path: Path) -> Facts:
    from imgfeat.model import load

    model = load(path)
    legend, describer = model.legend, model.describer
    stage, countable = model.spatial, model.separation.classes if model.separation else ()
    return {
        "kind": "model",
        "path": str(path),
        "classes": [entry._asdict() for entry in legend.classes],
        "background": legend.background,
        "channels": list(describer.scaling.channels),
        "depth": describer.scaling.depth,
        "chosen_channels": model.channels and str(model.channels),
        "pixel_size_um": model.pixel_size_um,
        "spatial_stage": stage and {"parameters": _size(stage)},
        "countable": [entry.name for entry in legend.classes if entry.number in countable],
        "adjustments": model.adjustments,
        "features": len(describer.names),
        "reach_px": describer.reach,
        "slabs": describer.to_fields().get("slabs"),
        "fingerprint": model.fingerprint,
        "training": dict(model.training),
    }


def _size(stage: Any) -> int:
    return sum(each.weights.size + each.bias.size for each in (*stage.down, *stage.up, *stage.head))


def _image_facts(path: Path, options: ReadOptions) -> Facts:
    image, files = open_image(path, options), image_files(path, options)
    geometry, plane, place = image.geometry, image.planes[0], image.georeference
    assert isinstance(plane, PlaneRaster)
    stored = plane.stored
    holes = {
        "transparency": stored.alpha is not None or stored.clear_colour is not None,
        f"the value {stored.no_data}": stored.no_data is not None,
        "a mask": stored.coverage is not None,
        f"the data bar, from row {stored.data_rows}": stored.data_rows is not None,
    }
    return {
        "path": str(path),
        "format": reader_for(files[0]).name,
        "files": list(map(str, files)),
        "width": image.shape[1],
        "height": image.shape[0],
        "stack": image.stack,
        "channels": plane.channel_count,
        "channel_names": plane.channel_names and list(plane.channel_names),
        "type": str(plane.dtype),
        "scale_and_offset": stored.calibration if plane.is_calibrated else None,
        "pixel_size_um": geometry.pixel_size_um,
        "spacing": geometry.spacing,
        "translation": {axis: one.translation for axis, one in geometry.placement.items()} or None,
        "crs": place and (place.crs or place.wkt),
        "transform": place and list(place.transform),
        "no_data": [mark for mark, is_there in holes.items() if is_there],
        "exif_orientation": stored.orientation,
        "pyramid_levels": len(stored.overviews),
        "by_window": stored.by_window,
    }


def facts_text(facts: Facts) -> str:
    """What `file_facts` gives, for people to read."""
    if facts["kind"] == "model":
        return _block(facts["path"], _model_lines(facts))
    return "\n\n".join(_block(one["path"], _image_lines(one)) for one in facts["images"])


def _block(title: str, lines: Iterator[tuple[str, object]]) -> str:
    rows = (
        f"  {name:<12}{textwrap.indent(str(text), ' ' * 14).lstrip()}"
        for name, text in lines
        if text
    )
    return "\n".join([title, *rows])


def _model_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    named = (
        f"{one['number']} {one['name']}" + " (background)" * (one["number"] == facts["background"])
        for one in facts["classes"]
    )
    yield "Classes", ", ".join(named)
    yield "Channels", f"{', '.join(facts['channels'])}; {facts['depth']}"
    yield "Picked", facts["chosen_channels"] and f"--channels {facts['chosen_channels']}"
    yield "Countable", ", ".join(facts["countable"])
    yield "Pixel size", f"{size:g} µm" if (size := facts["pixel_size_um"]) else "not known"
    yield "Features", f"{facts['features']}, which reach {facts['reach_px']} px"
    if slabs := facts["slabs"]:
        unit = "px" if slabs["plane_step"] else "planes"
        yield "Volumes", f"needed; the features reach {slabs['edges'][-1]:.3g} {unit} along z"
    stage = facts["spatial_stage"]
    yield "Spatial", f"{stage['parameters']:,} parameters" if stage else "none"
    yield from facts["adjustments"].items()
    yield "Training", facts["training"].get("report")


def _image_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    further = [Path(file).name for file in facts["files"] if file != facts["path"]]
    stack = ", ".join(f"{axis}={size}" for axis, size in facts["stack"].items())
    steps = (f"{a} {step:g} {'s' if a == 'T' else 'µm'}" for a, step in facts["spacing"].items())
    names = ", ".join(facts["channel_names"] or ())
    yield "Format", facts["format"]
    yield (
        "Read from",
        ", ".join(further if len(further) < 6 else [*further[:3], "...", further[-1]]),
    )
    yield "Size", f"{facts['width']} x {facts['height']} pixels"
    yield "Stack", stack + " (I is not named by the file: see --axes)" * ("I" in facts["stack"])
    yield "Channels", f"{facts['channels']} of {facts['type']}" + f": {names}" * bool(names)
    yield "Values", facts["scale_and_offset"] and "with the file's scale and offset applied"
    yield "Spacing", ", ".join(steps) or "not stated: see --pixel-size"
    yield (
        "Translation",
        ", ".join(f"{a} {at:g}" for a, at in (facts["translation"] or {}).items() if at),
    )
    if transform := facts["transform"]:
        corner = f"top left corner at {transform[2]:.10g}, {transform[5]:.10g}"
        yield "Map", f"{facts['crs'] or 'CRS not known'}, {corner}"
    yield "No data", ", ".join(facts["no_data"])
    yield "Turned", facts["exif_orientation"] != 1 and "upright, as its orientation tag says"
    yield "Pyramid", facts["pyramid_levels"] and f"{facts['pyramid_levels']} coarser levels"
