"""From drawings to examples: the steps that files and arrays share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from imgfeat.annotations import ambiguities
from imgfeat.annotations.classes_file import ClassList, name_key
from imgfeat.annotations.completeness import Outlines, background_for
from imgfeat.annotations.drawing import MOST_VALUES, Drawing
from imgfeat.annotations.instances import check_numbered, with_class_names, with_numbered_masks
from imgfeat.annotations.labelled import DrawnImage, Example, LabelledImages
from imgfeat.annotations.numbering import Numbering
from imgfeat.errors import ImgfeatError
from imgfeat.images.geometry import plane_position
from imgfeat.legend import Legend
from imgfeat.limits import MOST_CLASSES


@dataclass(frozen=True)
class LabelReading:
    """What the user has said of some labels; the fields are those of `load_labelled`.

    ``catch`` may note an `ImgfeatError` about one label file, so that the others are used.
    """

    source: object
    background: str | None
    legend: Legend | None
    instances: str | Sequence[str] | None
    detect_instances: bool
    catch: Callable[[Path | str], AbstractContextManager[None]] = lambda source: nullcontext()

    @property
    def countable(self) -> list[str]:
        names = [self.instances] if isinstance(self.instances, str) else self.instances or ()
        return list({name_key(name): name.strip() for name in names if name.strip()}.values())

    def examples(
        self, images: Sequence[DrawnImage], *, keep_blank: bool = False
    ) -> LabelledImages | None:
        """Number the classes; None if the labels mark nothing that can be learnt or scored."""
        given = (self.background or "").strip() or None
        images, listed = self._with_one_list(self._with_objects(images), given)
        drawings = [drawing for image in images for drawing in image.drawings]

        outlines = None
        if self.countable and any(drawing.objects for drawing in drawings):
            if not (outlines := self._outlines(drawings, listed, given)):
                return None
            numbering = outlines.numbering
        elif self.countable and not self.detect_instances and drawings:
            raise ImgfeatError(
                f"{self.source} outlines no objects. Give --separate CLASS in place of --instances."
            )
        else:
            numbering = Numbering(
                self.source, drawings, listed=listed, background=given, legend=self.legend
            )
            ambiguities.check_not_shifted(self.source, images, listed, self.legend, given)
        # Pure background can be scored, but there is nothing to learn from it.
        can_be_blank = self.legend and numbering.background_number
        if not can_be_blank and all(map(numbering.is_blank, drawings)):
            return None
        examples_of = outlines.examples if outlines else partial(_examples, numbering, keep_blank)
        examples: list[Example] = []
        for image in images:
            names = [_example_name(image, drawing.plane) for drawing in image.drawings]
            with self.catch(image.source):
                examples += list(examples_of(image, names))
        labelled = LabelledImages(numbering.legend, tuple(sorted(examples, key=lambda e: e.name)))
        if outlines:
            labelled = replace(labelled, instances=outlines.classes, notes=outlines.notes())
        elif not (given or self.legend or numbering.background_number):
            labelled = replace(labelled, notes=ambiguities.note_on_zero(images))
        return labelled if examples else None

    def _outlines(
        self, drawings: list[Drawing], listed: ClassList | None, given: str | None
    ) -> Outlines | None:
        """The classes, with one that surrounds the objects; None if there is nothing to learn."""
        number = partial(Numbering, self.source, drawings, listed=listed, legend=self.legend)
        probe, names = number(background=ambiguities.NO_BACKGROUND), self.countable
        if not (drawn := [d for d in drawings if not probe.is_blank(d)]) and not self.legend:
            return None
        exhaustive = all(drawing.is_exhaustive for drawing in drawn)
        zero = background_for(
            self.source, probe, names, exhaustive=exhaustive, can_add=not self.legend
        )
        zero = given if given and name_key(given) != ambiguities.NO_BACKGROUND else zero
        return Outlines.of(
            number(background=zero) if zero else probe, names, given, bool(self.legend)
        )

    def _with_objects(self, images: Sequence[DrawnImage]) -> list[DrawnImage]:
        """Read numbered masks and numbered names as objects if that is asked for, or else stop."""
        names = self.countable
        masks = [image for image in images if any(d.is_mask for d in image.drawings)]
        numbered = bool(names and masks)
        if not names and (found := ambiguities.find_object_numbers(images, self.legend)):
            raise ambiguities.object_numbers_error(found)
        if numbered and self.detect_instances:
            numbered = bool(ambiguities.find_object_numbers(masks, self.legend))
        elif numbered:
            check_numbered(masks)
        if numbered and len(names) > 1:
            raise ImgfeatError(
                f"{masks[0].source} numbers objects without their classes. Give --instances one "
                "class, or outline the objects as shapes with a class each."
            )
        kept = []
        for image in images:
            with self.catch(image.source):
                if numbered and any(drawing.is_mask for drawing in image.drawings):
                    image = with_numbered_masks(image, names[0])
                elif any(d.is_mask and len(d.marks) > MOST_VALUES for d in image.drawings):
                    raise ImgfeatError(
                        f"{image.source} holds more than {MOST_CLASSES} different values. If they "
                        "number objects, give --instances CLASS."
                    )
                kept.append(with_class_names(image, names) if names else image)
        return kept

    def _with_one_list(
        self, images: list[DrawnImage], background: str | None
    ) -> tuple[list[DrawnImage], ClassList | None]:
        """Where lists differ, each names the classes of the labels that it lies with."""
        groups = defaultdict(list)
        for image in images:
            groups[image.listed].append(image)
        if len(groups) < 2:
            return images, next(iter(groups), None)
        named = groups.pop(None, [])
        for listed, group in groups.items():
            drawings = [drawing for image in group for drawing in image.drawings]
            own = ambiguities.NO_BACKGROUND if self.countable else background
            numbering = Numbering(self.source, drawings, listed=listed, background=own)
            ambiguities.check_not_shifted(self.source, group, listed, None, background)
            for image in group:
                with self.catch(image.source):
                    drawings = [numbering.by_name(image.source, d) for d in image.drawings]
                    named.append(replace(image, drawings=drawings, listed=None))
        return named, None


def _examples(
    numbering: Numbering, keep_blank: bool, image: DrawnImage, names: Sequence[str]
) -> Iterator[Example]:
    for name, drawing in zip(names, image.drawings, strict=True):
        labels = numbering.labels(image.source, drawing)
        # A blank mask shows pure background, but a blank plane of a stack was not looked at.
        shows_background = numbering.background_number and numbering.has_undrawn(drawing)
        if not numbering.is_blank(drawing) or (
            not image.stack and (shows_background or keep_blank)
        ):
            yield Example(name, image.path, image.planes[drawing.plane], labels, drawing.plane)


def _example_name(image: DrawnImage, plane: int) -> str:
    if not image.stack:
        return image.name
    axes = zip(image.stack.items(), plane_position(image.stack, plane).values(), strict=True)
    return (
        image.name + "#" + "".join(f"{axis}{at:0{len(str(size - 1))}}" for (axis, size), at in axes)
    )
