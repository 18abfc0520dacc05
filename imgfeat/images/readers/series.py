"""Names for the images of a file that holds several: the second of scan.lif is scan#2.lif."""

import re
from pathlib import Path

from imgfeat.errors import ImgfeatError

_EXTENSION = r"(?:(?:\.ome|\.nii|\.companion)?\.[^./]+)?"
_NAME = re.compile(rf"(.+?)({_EXTENSION})", re.IGNORECASE | re.DOTALL)
_SERIES_NAME = re.compile(rf"(.+)#([1-9]\d*)({_EXTENSION})", re.IGNORECASE | re.DOTALL)


def split_name(name: str) -> tuple[str, str]:
    """The stem and the extension.

    >>> split_name("a.b.ome.tif"), split_name("IM0001")
    (('a.b', '.ome.tif'), ('IM0001', ''))
    """
    match = _NAME.fullmatch(name)
    if not match or match[2][1:].isdecimal():  # DICOM files are named with numbers and dots
        return name, ""
    return match[1], match[2]


def series_path(file: Path, series: int) -> Path:
    """The path that stands for a file's image, counted from 0."""
    stem, extension = split_name(file.name)
    return file.with_name(f"{stem}#{series + 1}{extension}")


def whole_file_name(name: str) -> str:
    """
    >>> whole_file_name("day/scan#12.ome.tif"), whole_file_name("#1/a.tif")
    ('day/scan.ome.tif', '#1/a.tif')
    """
    match = _SERIES_NAME.fullmatch(name)
    return match[1] + match[3] if match else name


def split_series(path: Path) -> tuple[Path, int | None]:
    """The file and the number of the image, from 0; None if the path is the file itself."""
    if "#" in path.name and (match := _SERIES_NAME.fullmatch(path.name)) and not path.exists():
        file = path.with_name(match[1] + match[3])
        return (file, int(match[2]) - 1) if file.is_file() else (path, None)
    return path, None


def choose_series(file: Path, count: int, series: int | None) -> int:
    """The number of the image to read; of several, one must have been named."""
    if not count:
        raise ImgfeatError(f"{file} holds no image. Export it again.")
    if (series is None and count > 1) or (series or 0) >= count:
        first, last = series_path(file, 0), series_path(file, count - 1)
        raise ImgfeatError(
            f"{file} holds {count} image{'s' * (count > 1)}. Name one, from {first} to {last.name}."
        )
    return series or 0
