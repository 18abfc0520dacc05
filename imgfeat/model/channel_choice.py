"""The channels that were picked from the training files, to be picked again from others."""

from dataclasses import dataclass, replace
from typing import Any, Self

from imgfeat.errors import ImgfeatError
from imgfeat.images.planes import PlaneRaster, origin_of
from imgfeat.images.raster import Raster
from imgfeat.notices import say_once
from imgfeat.options import ReadOptions


@dataclass(frozen=True)
class ChannelChoice:
    """What ``--channels`` meant in training."""

    numbers: tuple[int, ...]  # from 1
    count: int  # of the channels that the training files offer; 0 if they open only with a choice
    names: tuple[str, ...] = ()  # of all those, if the files name them

    @classmethod
    def of(cls, raster: Raster) -> Self | None:
        """None if the image was opened with no choice."""
        if not (plane := origin_of(raster)) or not plane.choice:
            return None
        numbers = tuple(at + 1 for at in plane.chosen)
        try:
            whole = PlaneRaster(plane.unsettled, None)
        except ImgfeatError:  # too many channels, or one that may be transparency
            return cls(numbers, 0)
        names = whole.channel_names if max(numbers) <= whole.channel_count else None
        return cls(numbers, whole.channel_count, names or ())

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        self = cls(tuple(fields["numbers"]), fields["count"], tuple(fields["names"]))
        if not (
            all(type(number) is int for number in (*self.numbers, self.count))
            and all(isinstance(name, str) for name in self.names)
            and min(self.numbers) >= 1
            and (not self.names or max(self.numbers) <= len(self.names))
        ):
            raise ValueError("bad choice of channels")
        return self

    def __str__(self) -> str:
        return ",".join(self._chosen_names or map(str, self.numbers))

    def options(self, given: ReadOptions) -> ReadOptions:
        """With the choice, if such files cannot be opened without it."""
        return given if given.channels or self.count else replace(given, channels=str(self))

    def apply(self, raster: Raster) -> Raster:
        """The same channels of another image: by name, or by number if it has as many.

        An image that was opened with a choice keeps it. So does one of another layout, which may
        hold the chosen channels alone.
        """
        if not (plane := origin_of(raster)):
            return raster
        names = [name.casefold() for name in plane.channel_names or ()]
        wanted = [name.casefold() for name in self._chosen_names]
        is_named = bool(wanted) and set(wanted) <= set(names)
        if plane.choice:
            if not is_named and tuple(at + 1 for at in plane.chosen) != self.numbers:
                say_once(
                    ("channels", plane.choice, self),
                    f"This model learned from --channels {self}, and is now given "
                    f"--channels {plane.choice}. Leave the option out to use the model's choice.",
                )
            return raster
        if is_named:
            numbers = tuple(names.index(name) + 1 for name in wanted)
        elif set(names) & {name.casefold() for name in self.names}:
            raise ImgfeatError(
                f"{raster.name} has channels {', '.join(plane.channel_names or ())}, but this "
                f"model learned from {self}. Give --channels to use another."
            )
        elif plane.channel_count == self.count and max(self.numbers) <= max(
            self.count, plane.stored.sample_count
        ):
            numbers = self.numbers
        else:
            return raster
        return PlaneRaster(plane.unsettled, ",".join(map(str, numbers))).at(plane.plane)

    @property
    def _chosen_names(self) -> list[str]:
        return [self.names[number - 1] for number in self.numbers] if self.names else []
