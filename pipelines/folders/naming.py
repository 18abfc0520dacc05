"""Output names that never collide, even where the file system ignores case and accents' form."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

_OUTPUT_ENDINGS = (".png", ".tif", ".zarr", ".csv", ".geojson")


def output_stems(names: Sequence[str]) -> list[str]:
    """For each relative input path, the path to which an output adds its extension.

    >>> output_stems(["a.jpg", "a.png", "b.jpg", "c/D.png", "c/d.png"])
    ['a.jpg', 'a.png', 'b', 'c/D.png', 'c/d.png~2']
    """
    wanted = Counter(stem_key(posixpath.splitext(name)[0]) for name in names)
    taken = _keys_of_folders(names)
    stems = []
    for name in names:
        stem = posixpath.splitext(name)[0]
        if wanted[stem_key(stem)] > 1 or stem_key(stem) in taken:
            stem = name
        copy = 1
        while stem_key(stem) in taken:
            copy += 1
            stem = f"{name}~{copy}"
        taken.add(stem_key(stem))
        stems.append(stem)
    return stems


def stem_key(stem: str) -> str:
    """Equal for stems that could lead to one file."""
    return normalize("NFC", stem.casefold()).removesuffix(".ome")


def with_ending(stem: str, ending: str) -> str:
    """
    >>> with_ending("cells.ome", ".ome.tif"), with_ending("cells.ome", ".png")
    ('cells.ome.tif', 'cells.ome.png')
    """
    return stem + (ending.removeprefix(".ome") if stem.lower().endswith(".ome") else ending)


def _keys_of_folders(names: Sequence[str]) -> set[str]:
    """The stems whose outputs would have the name of a folder, as a.jpg has beside a.png/."""
    keys = set()
    for folder in {posixpath.dirname(name) for name in names}:
        while folder:
            stem, ending = posixpath.splitext(folder)
            if ending.lower() in _OUTPUT_ENDINGS:
                keys.add(stem_key(stem))
            folder = posixpath.dirname(folder)
    return keys
