"""Conditions on class shares, such as ``water > 0.2 and sky < 10%``."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "≥": operator.ge,
    "≤": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_NAME = r"""\s*(?:"(?P<double>.*?)"|'(?P<single>.*?)'|(?P<bare>[^<>=≥≤]+?))\s*"""
_NUMBER = r"\s*(?P<number>(?:\d+(?:\.\d*)?|\.\d+)(?:e-?\d+)?)\s*(?P<percent>%?)"
_TERM = re.compile(
    rf"{_NAME}(?P<sign>{'|'.join(_COMPARISONS)}){_NUMBER}(?:\s*(?P<joint>and|or)\b|\s*\Z)",
    re.IGNORECASE | re.DOTALL,
)
_MOST_CHARACTERS = 2000


class Term(NamedTuple):
    column: int  # the class's place in the legend
    sign: str
    share: float


class Condition(NamedTuple):
    """Holds where every term of any one alternative does."""

    alternatives: list[list[Term]]

    def holds(self, shares: NDArray[np.float64]) -> NDArray[np.bool_]:
        """For each row of shares, shape (plane, class)."""
        results = [
            np.all([_COMPARISONS[sign](shares[:, at], share) for at, sign, share in terms], axis=0)
            for terms in self.alternatives
        ]
        return np.asarray(np.any(results, axis=0))

    def scores(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of the first class named, or 1 minus it if less is asked for."""
        column, sign, _ = self.alternatives[0][0]
        return 1 - shares[:, column] if sign[0] in "<≤" else shares[:, column]


def parse_condition(text: str, names: Sequence[str]) -> Condition:
    """Comparisons joined by ``and`` and ``or``, of which ``and`` binds first.

    >>> parse_condition("bare soil >= 20%", ["water", "bare soil"]).alternatives
    [[Term(column=1, sign='>=', share=0.2)]]
    """
    if len(text) > _MOST_CHARACTERS:
        raise ImgfeatError(f"--where is longer than {_MOST_CHARACTERS} characters. Shorten it.")
    alternatives: list[list[Term]] = []
    joint, position, text = "or", 0, " ".join(text.split())
    while joint:
        if not (match := _TERM.match(text, position)):
            raise ImgfeatError(
                f"--where {text!r} cannot be read from {text[position:].strip()!r} on. "
                "Write it as in: water > 0.2 and sky < 10%"
            )
        alternatives += [[]] if joint == "or" else []
        name = match["double"] or match["single"] or match["bare"] or ""
        alternatives[-1].append(Term(_column(name, names), match["sign"], _share(match)))
        joint, position = (match["joint"] or "").lower(), match.end()
    return Condition(alternatives)


def _column(name: str, names: Sequence[str]) -> int:
    spaced = [" ".join(known.split()) for known in names]
    for spelt in str, str.casefold:
        if (spellings := list(map(spelt, spaced))).count(spelt(name)) == 1:
            return spellings.index(spelt(name))
    raise ImgfeatError(f"--where: there is no class {name!r}. Choose from {', '.join(names)}.")


def _share(match: re.Match[str]) -> float:
    share = float(match["number"]) / (100 if match["percent"] else 1)
    if share > 1:
        raise ImgfeatError(
            f"--where: a share of {match['number']}{match['percent']} is more than the whole "
            "image. Write a fifth as 0.2 or as 20%."
        )
    return share
