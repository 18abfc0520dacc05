"""A model as a job's options would have it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from imgfeat.errors import ImgfeatError
from imgfeat.legend import Legend
from imgfeat.model import Model, load

_USUAL_FAVOUR = 2.0


def as_model(
    model: Model | str | PathLike[str],
    device: str = "cpu",
    gain: float | None = None,
    favour: Mapping[str, float] | Sequence[str] | str | None = None,
) -> Model:
    """A model or its file, as the options of a job would have it.

    ``favour`` holds factors by class name, or is spelled as the option is: CLASS or CLASS=FACTOR.
    """
    model = model if isinstance(model, Model) else load(Path(model), device=device)
    if not isinstance(favour, Mapping):
        spellings = [favour] if isinstance(favour, str) else favour or ()
        favour = dict(_parse_favour(spelling, model.legend) for spelling in spellings)
    return (model if gain is None else model.with_gain(gain)).favour(favour)


def _parse_favour(spelling: str, legend: Legend) -> tuple[str, float]:
    if "=" not in spelling or spelling.casefold() in map(str.casefold, legend.names):
        return spelling.strip(), _USUAL_FAVOUR
    name, _, factor = spelling.rpartition("=")
    try:
        return name.strip(), float(factor)
    except ValueError:
        raise ImgfeatError(
            f"--favour {spelling!r} has no number after its =. Write CLASS, or CLASS=1.5."
        ) from None
