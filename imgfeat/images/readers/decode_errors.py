"""Turning a decoder's errors, raised or logged, into one error."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from imgfeat import limits
from imgfeat.errors import ImgfeatError

_MAP_AND_NAME_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50838, 50839
_logged: ContextVar[list[str]] = ContextVar("logged")


class _ErrorCollector(logging.Handler):
    """tifffile logs a broken chain of pages, and goes on with the pages that it found."""

    def emit(self, record: logging.LogRecord) -> None:
        tag = re.search(r"TiffTag (\d+) @", record.getMessage())
        is_aside = record.funcName == "read_tags" or (tag and not _is_needed(int(tag[1])))
        if record.levelno >= logging.ERROR and not is_aside:
            _logged.get([]).append(record.getMessage())


def _is_needed(tag_code: int) -> bool:
    """Instruments often write faulty tags of their own, which spoil no pixel."""
    return tag_code < 700 or tag_code in _MAP_AND_NAME_TAGS


logging.getLogger("tifffile").addHandler(_ErrorCollector())
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())
# Pillow warns of faulty EXIF blocks, which cameras often write and which spoil no pixel.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


def damage_error(name: object, cause: object) -> ImgfeatError:
    """The error for a file that cannot be decoded, with the library's cause on one line."""
    cause = " ".join(str(cause).split())[:200]
    return ImgfeatError(f"{name} is damaged or cut short ({cause}). Copy or export it again.")


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Blame the file for whatever goes wrong inside; decoders raise errors of every kind."""
    errors: list[str] = []
    token = _logged.set(errors)
    try:
        yield
    except (ImgfeatError, NameError):
        raise
    except ImportError as error:
        raise ImgfeatError(
            f"Reading {name} needs a library that did not load ({error}). Install imgfeat again."
        ) from error
    except MemoryError as error:
        raise ImgfeatError(f"{name} does not fit in memory. Save it as a tiled TIFF.") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise ImgfeatError(
                f"{name} cannot be read: {error.strerror}. Check its path and permissions."
            ) from error
        raise damage_error(name, str(error) or type(error).__name__) from error
    finally:
        _logged.reset(token)
    if errors:
        raise damage_error(name, errors[0])


def check_decoded_size(name: object, byte_count: int) -> None:
    """Refuse a piece of an image that is too large to decode at once."""
    if byte_count > limits.MOST_DECODED_BYTES:
        raise ImgfeatError(
            f"{name} needs {byte_count / 2**30:,.1f} GiB decoded in one piece; the limit is "
            f"{limits.MOST_DECODED_BYTES / 2**30:g} GiB. Use a TIFF or OME-Zarr with small tiles."
        )
