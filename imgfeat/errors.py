"""What goes wrong that a user can put right."""

from dataclasses import dataclass


class ImgfeatError(ValueError):
    """Bad input. The message is one line that names the file, the cause and the remedy."""


class ImgfeatWarning(UserWarning):
    """Something was left out, and the job went on without it."""


@dataclass(frozen=True)
class Failure:
    """One input that was skipped while the others were done."""

    name: str
    message: str
