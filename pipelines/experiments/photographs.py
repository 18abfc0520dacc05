"""Lena and the Delft photographs, with the model-labelled regions in ``sample_images``.

The photographs may not be bundled. They come from ``$IMGFEAT_DATA/photos`` if that is there, and
are otherwise downloaded once into the user's cache. Either way their checksums must match.
"""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from platformdirs import user_cache_path

from imgfeat.annotations import LabelledImages, load_labelled
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.images import in_memory
from imgfeat.sample_images import FOLDER
from imgfeat.sample_images.downloads import SHA256, address_of

_TIMEOUT_S = 4


class PhotographsUnavailable(ImgfeatError):
    """They are neither on this machine nor to be downloaded."""


def lena() -> LabelledImages:
    """Lena at 256x256, held in memory: skin, hat, boa, hair and background."""
    with TemporaryDirectory() as folder, Image.open(fetch("lena") / "lena/lena.png") as full:
        small = Path(folder, "lena.png")
        full.reduce(2).save(small)
        labelled = load_labelled(small, FOLDER / "lena/labels")
        (example,) = labelled.examples
        held = replace(example, path=None, raster=in_memory(example.raster))
    return replace(labelled, examples=(held,))


def delft() -> LabelledImages:
    """Delft and other Dutch scenes: grass, sky, water, trees, stone and wood.

    Eleven photographs are labelled. One of Delft and one of Hoorn are in ``unlabelled``.
    """
    root = fetch("delft", "holland")
    labelled = load_labelled(root, FOLDER / "delft/labels")
    listed = {root / file for file in _files("delft", "holland")}
    return replace(labelled, unlabelled=tuple(sorted(listed.intersection(labelled.unlabelled))))


def fetch(*groups: str) -> Path:
    """The folder that holds these groups of photographs, a subfolder each."""
    local = Path(os.environ.get("IMGFEAT_DATA", ""), "photos")
    is_local = bool(os.environ.get("IMGFEAT_DATA")) and local.is_dir()
    root = local if is_local else user_cache_path("imgfeat") / "photos"
    for file in _files(*groups):
        path = root / file
        if checksum(path) == SHA256[file]:
            continue
        if is_local:
            raise PhotographsUnavailable(
                f"{path} is missing or is not the file that was labelled. "
                "Restore it, or unset IMGFEAT_DATA to download it."
            )
        _download(file, path)
    return root


def _files(*groups: str) -> list[str]:
    return [file for file in SHA256 if file.split("/")[0] in groups]


def _download(file: str, path: Path) -> None:
    import pooch

    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S)
        pooch.retrieve(
            address_of(file), SHA256[file], path.name, path.parent, downloader=downloader
        )
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
        raise PhotographsUnavailable(
            f"{path.name} could not be downloaded ({cause}). Try again online, or set "
            f"IMGFEAT_DATA to a folder that holds photos/{file} and the others."
        ) from None
    finally:
        logger.disabled = was_disabled
