"""The hidden files of a labels folder that the studio made, as far as others need to know them."""

import json
from pathlib import Path

from imgfeat.annotations.drawing import SCAN_SIDE
from imgfeat.files.own_folders import STUDIO_MARKER, is_studio_folder
from imgfeat.images import open_mask
from imgfeat.reports.text import count_noun
from imgfeat.windows import tiles

# From the name of a mask. They are hidden, so that training takes none of them for a mask.
OBJECTS_FILE = ".instances/{}.tif"
ACCEPTED_CLASSES_FILE = ".accepted/classes/{}.tif"
ACCEPTED_OBJECTS_FILE = ".accepted/instances/{}.tif"


def studio_folder_of(mask: Path) -> Path | None:
    """The studio's labels folder that a mask lies in, at any depth."""
    return next(filter(is_studio_folder, mask.absolute().parents), None)


def note_on_unreviewed(folder: Path) -> tuple[str, ...]:
    """A sentence on the accepted predictions that the masks lack until their review, if any."""
    try:
        records = json.loads((folder / STUDIO_MARKER).read_bytes()).get("masks", {})
        count = sum(
            _awaits_review(folder / ACCEPTED_CLASSES_FILE.format(name), record["reviewed"])
            for name, record in records.items()
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return ()  # no folder of the studio's, or a damaged one, whose masks are still good
    note = (
        f"Accepted predictions in {count_noun(count, 'image')} are left out, as they have not "
        "been reviewed. To use them, check them in the studio and mark the image as reviewed."
    )
    return (note,) if count else ()


def _awaits_review(accepted: Path, reviewed: list[int]) -> bool:
    planes = open_mask(accepted).planes if accepted.is_file() else ()
    return any(
        plane.read(window).any()
        for plane in planes
        if plane.plane not in reviewed
        for window in tiles(plane.shape, SCAN_SIDE)
    )
