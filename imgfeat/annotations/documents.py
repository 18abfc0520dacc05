"""Label files that are read whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.limits import MOST_ANNOTATION_BYTES


def check_bytes(path: Path, byte_count: int) -> None:
    """Refuse a label file, or its unpacked content, that is too large to read whole."""
    if byte_count > MOST_ANNOTATION_BYTES:
        raise ImgfeatError(
            f"{path} holds more than {MOST_ANNOTATION_BYTES >> 20} MiB of annotations. "
            "Split it, or export the labels as masks."
        )


@contextmanager
def reading_binary(path: Path, kind: str, remedy: str) -> Iterator[None]:
    """Name the file in whatever a parser raises for bytes that it does not expect."""
    try:
        yield
    except (ImgfeatError, MemoryError):
        raise
    except Exception as error:
        raise ImgfeatError(f"{path} is not a readable {kind} ({error!r:.80}). {remedy}") from None


def read_text(path: Path) -> str:
    """The content of a UTF-8 file; `ImgfeatError` if it is none, or too large."""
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
