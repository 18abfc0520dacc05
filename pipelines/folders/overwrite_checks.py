"""Which files are inputs, and the checks that writing outputs destroys nothing of the user's."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import identity
from imgfeat.files.own_folders import claims_in
from imgfeat.images import ReadOptions, name_images
from imgfeat.images.finding import no_images_error
from imgfeat.images.source_file import SourceFile, image_stamp


def find_inputs(
    images: Path, out: Path, options: ReadOptions, *, others: Iterable[Path] = ()
) -> list[SourceFile]:
    """Files by their relative names, leaving out outputs and the ``others``, such as masks."""
    real_images = images.resolve()
    exclude = out if real_images in out.resolve().parents else None
    found = name_images(images, options=options, exclude=exclude)
    paths = {name: path.absolute() for path, name in found.items()}
    for other in others:
        if (real := other.parent.resolve() / other.name).is_relative_to(real_images):
            paths.pop(real.relative_to(real_images).as_posix(), None)
    if not paths:
        raise no_images_error(images)
    return [
        SourceFile(name, path, options, image_stamp(path, options)) for name, path in paths.items()
    ]


def check_targets(out: Path, names: Sequence[str], inputs: Iterable[str | Path]) -> None:
    """Refuse to write to a name in ``out`` that holds an input, or files that are not ours."""
    if out.exists() and not out.is_dir():
        raise ImgfeatError(f"{out} is a file. Give a folder for the outputs.")
    targets = [out / name for name in names if (out / name).exists()]
    by_identity = {identity(target): target for target in targets}

    @cache
    def target_holding(folder: str) -> Path | None:
        real = Path(folder).resolve()
        holders = (
            by_identity.get(identity(each)) for each in (real, *real.parents) if each.exists()
        )
        return next(filter(None, holders), None)

    for path in inputs if targets else ():
        real = os.path.realpath(path) if os.path.islink(path) else path  # noqa: PTH114
        if target := target_holding(os.path.dirname(real)):  # noqa: PTH120
            raise ImgfeatError(
                f"{path} is an input, but lies in {target}, where this run writes. "
                "Choose another output folder."
            )
    ours = claims_in(out) if targets else set()
    for target in targets:
        if target.name not in ours and (target.is_file() or any(target.iterdir())):
            raise ImgfeatError(
                f"{target} was not written by imgfeat, and this run would write over it. "
                "Choose another output folder."
            )
