"""Label files that are read whole."""

from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.limits import MOST_ANNOTATION_BYTES


def check_bytes(path: Path, byte_count: int) -> None:
    if byte_count > MOST_ANNOTATION_BYTES:
        raise ImgfeatError(
            f"{path} holds more than {MOST_ANNOTATION_BYTES >> 20} MiB of annotations. "
            "Split it, or export the labels as masks."
        )


def read_text(path: Path) -> str:
    try:
        check_bytes(path, path.stat().st_size)
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ImgfeatError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise ImgfeatError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if "\0" in text:
        raise ImgfeatError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    return text
