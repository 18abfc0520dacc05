"""Whether the pixels between outlined objects are background, or may hold further objects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imgfeat.annotations.ambiguities import BACKGROUND_WORDS, NO_BACKGROUND
from imgfeat.annotations.classes_file import name_key
from imgfeat.annotations.drawing import Drawing
from imgfeat.annotations.evidence import spread_evenly
from imgfeat.annotations.instances import RIM_PX, ObjectNumbers, RimmedLabels, volumes_of
from imgfeat.annotations.labelled import DrawnImage, Example, LabelSource
from imgfeat.annotations.numbering import Numbering
from imgfeat.annotations.undrawn_objects import OutlinedPlane, undrawn_objects
from imgfeat.errors import ImgfeatError
from imgfeat.reports.text import count_noun

_FEW_UNDRAWN, _MANY_UNDRAWN = 0.15, 1.5  # objects, for each one that is outlined
_MOST_PLANES = 6
_LEAST_OBJECTS = 8  # fewer may be the clearest ones, and unlike the rest


def background_for(
    source: object, probe: Numbering, names: Sequence[str], *, exhaustive: bool, can_add: bool
) -> str | None:
    """The name of the class that surrounds objects; None where several classes may.

    ``probe`` holds the classes that the labels have when nothing is done about their background.
    """
    legend, keys = probe.legend, [name_key(name) for name in names]
    drawn = [entry.name for entry in legend.classes if entry.number in probe.drawn_numbers]
    for name, key in zip(names, keys, strict=True):
        if key not in map(name_key, legend.names):
            known = ", ".join(legend.names[:8])
            raise ImgfeatError(
                f"--instances {name} is none of the classes in {source} ({known}). Choose one."
            )
    others = [entry.name for entry in legend.classes if name_key(entry.name) not in keys]
    if legend.background:
        return legend.background_name
    if named := [name for name in others if name_key(name) in BACKGROUND_WORDS]:
        return named[0]
    if can_add and probe.stated_background:
        return probe.stated_background
    # A class that is never drawn in full masks, or the only other one among strokes.
    if len(others) == 1 and (others[0] in drawn) != exhaustive:
        return others[0]
    return "background" if can_add and (exhaustive or not set(others) & set(drawn)) else None


@dataclass
class Outlines:
    """Gives examples their objects, and decides image by image whether all are outlined.

    ``complete`` is the user's word on that, if any. Labels that are only scored (``scoring``) and
    are made to hold every object are always believed.
    """

    numbering: Numbering
    classes: tuple[int, ...]
    complete: bool | None
    scoring: bool
    partial: int = 0  # images that were found to be outlined in part
    presumed: int = 0  # images that were taken as complete, though their format need not be

    @classmethod
    def of(
        cls, numbering: Numbering, names: Sequence[str], given: str | None, scoring: bool
    ) -> Self:
        keys = set(map(name_key, names))
        classes = tuple(e.number for e in numbering.legend.classes if name_key(e.name) in keys)
        zero = numbering.background_number
        if zero in classes:
            raise ImgfeatError(
                f"{given!r} cannot be both the objects and their background. Name two classes."
            )
        if given:
            return cls(numbering, classes, name_key(given) != NO_BACKGROUND, scoring)
        # Whoever draws the background too leaves the rest unlabelled.
        is_sparse = not zero or (
            zero in numbering.drawn_numbers and not numbering.stated_background
        )
        return cls(numbering, classes, False if is_sparse else None, scoring)

    def examples(self, image: DrawnImage, names: Sequence[str]) -> Iterator[Example]:
        """``names`` has one for each of the image's drawings."""
        drawn = [d for d in image.drawings if not self.numbering.is_blank(d)]
        complete = self._is_complete(image, drawn)
        kept = {d.plane for d in drawn} | (self._blank_planes(image, drawn) if complete else set())
        for name, drawing in zip(names, image.drawings, strict=True):
            if drawing.plane not in kept:
                continue
            sparse, objects = self._sources(image, drawing)
            labels: LabelSource = self.numbering.labels(image.source, drawing)
            is_partial = not complete and self.numbering.has_undrawn(drawing)
            if is_partial:
                labels = RimmedLabels(sparse, labels, objects) if objects else sparse
            example = Example(name, image.path, image.planes[drawing.plane], labels, drawing.plane)
            yield replace(example, objects=objects, partly_outlined=is_partial)

    def _sources(
        self, image: DrawnImage, drawing: Drawing
    ) -> tuple[LabelSource, ObjectNumbers | None]:
        sparse = self.numbering.labels(image.source, drawing, sparse=True)
        objects = ObjectNumbers(drawing.objects, sparse, self.classes) if drawing.objects else None
        return sparse, objects

    def _planes(self, image: DrawnImage, drawings: Sequence[Drawing]) -> list[OutlinedPlane]:
        planes: list[OutlinedPlane] = []
        for drawing in spread_evenly(drawings, _MOST_PLANES):
            sparse, objects = self._sources(image, drawing)
            planes += [(image.planes[drawing.plane], objects, sparse)] if objects else []
        return planes

    def _is_complete(self, image: DrawnImage, drawn: Sequence[Drawing]) -> bool:
        if self.complete is not None or not drawn:
            return self.complete is not False
        exhaustive = all(drawing.is_exhaustive for drawing in drawn)
        if exhaustive and self.scoring:
            return True
        planes = self._planes(image, drawn)
        found = undrawn_objects(planes) if planes else None
        if exhaustive:
            complete = found is None or found.ratio < _MANY_UNDRAWN
        else:
            ratio, count = found or (1, 0)
            complete = ratio < _FEW_UNDRAWN and count >= _LEAST_OBJECTS
            self.presumed += complete
        self.partial += not complete
        return complete

    def _blank_planes(self, image: DrawnImage, drawn: Sequence[Drawing]) -> set[int]:
        """Those that are known to be empty: a blank image, or the ends of an outlined volume."""
        if not image.stack:
            return {0}
        planes, empty = [drawing.plane for drawing in drawn], set()
        for volume in volumes_of(image.stack):
            is_drawn = np.isin(volume, planes)
            if 2 * np.count_nonzero(is_drawn[1:] & is_drawn[:-1]) > is_drawn.sum():
                empty.update(volume[~is_drawn].tolist())
        blank = [drawing for drawing in image.drawings if drawing.plane in empty]
        outlined, searched = self._planes(image, drawn), self._planes(image, blank)
        found = undrawn_objects(outlined, searched) if outlined and searched else None
        # Without the pixels' word, a slab of outlined planes must be most of its volume.
        is_empty = found.ratio < _FEW_UNDRAWN if found else len(blank) < len(drawn)
        return empty if is_empty else set()

    def notes(self) -> tuple[str, ...]:
        """What was decided without the user's word. A model keeps these, so they name no file."""
        notes = []
        if self.partial:
            notes.append(
                f"{count_noun(self.partial, 'image')} may hold objects that are not outlined, so "
                f"only {RIM_PX} px round each outline count as background. If every object is "
                "outlined, give --background NAME."
            )
        if self.presumed:
            notes.append(
                f"In {count_noun(self.presumed, 'image')}, nothing undrawn resembles the outlined "
                "objects, so it counts as background. If more are there, give --background "
                f"{NO_BACKGROUND}."
            )
        return tuple(notes)
