"""Turning a model's map into labels: accepting, filling, and editing objects."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.annotations.shapes import Coverage, Shape, Stroke
from imgfeat.errors import ImgfeatError
from imgfeat.labelling.blocks import block_window
from imgfeat.labelling.collection import PlaneId
from imgfeat.labelling.painting import LabelArrays, Painting, PlaneLabels
from imgfeat.legend import Labels
from imgfeat.windows import Window

MOST_CORRECTED_PIXELS = 2**25
_FIRST_REACH, _FARTHEST_REACH = 512, 2048  # from a click to the edge of its region
_OBJECT_REACH = 256  # beyond a box or a line, within which an object that it meets must end
_SLIVER_SHARE = 0.1  # of the piece that a line was meant to cut off; less is a slip of the hand

ReadClasses = Callable[[Window], Labels]
ReadObjects = Callable[[Window], NDArray[np.integer]]


@dataclass(frozen=True)
class Corrector:
    """Edits of one plane. Each gives a new painting; points are (x, y) in pixels."""

    painting: Painting
    place: PlaneId
    shape: tuple[int, int]

    @property
    def labels(self) -> PlaneLabels:
        return self.painting.at(self.place, self.shape)

    def brush(self, stroke: Stroke, number: int) -> Painting:
        """Paint a stroke. One that starts on an object of its own class adds to that object."""
        start = self.labels.read(Window(0, 0, 1, 1).shift(*self._pixel(stroke.points[0])))
        if not start.objects.item() or start.classes.item() != number:
            return self.painting.with_shape(self.place, self.shape, stroke, number)
        extended = start.objects.item(), start.is_accepted_object.item()
        return self._with(self.labels.with_shape(stroke, number, *extended))

    def outline(self, area: Shape, number: int, beside: Iterable[PlaneId] = ()) -> Painting:
        """Draw a new object. It continues one that it mostly lies on in a plane ``beside``."""
        continued = self._object_under(area, number, beside)
        labels = self.labels.with_shape(area, number, continued or self._free_number())
        return self._with(labels).with_counting(number, True)

    def accept(self, box: Window, classes: ReadClasses, objects: ReadObjects) -> Painting:
        """Take a map for the unlabelled pixels of a box, and for all of each object it meets."""
        box = box.with_margin(0, self.shape)
        box.require_inside(self.shape, "the image")
        if math.prod(box.shape) > MOST_CORRECTED_PIXELS:
            raise ImgfeatError("That is too large to accept at once. Drag a smaller box.")
        window = box.with_margin(_OBJECT_REACH * bool(self.painting.countable), self.shape)
        where = np.zeros(window.shape, bool)
        where[box.relative_to(window).slices] = True
        return self._accept(window, where, classes(window), objects(window))

    def accept_region(
        self, point: tuple[float, float], classes: ReadClasses, objects: ReadObjects
    ) -> Painting:
        """Take the map's object under a point, or else its connected pixels of that class."""
        window, where = self._region(point, lambda at: [classes(at)])
        found, (row, col) = objects(window), self._pixel(point)
        if clicked := found[row - window.top, col - window.left]:
            where = found == clicked
        return self._accept(window, where, classes(window), found)

    def fill(self, point: tuple[float, float], number: int, shown: ReadClasses | None) -> Painting:
        """Give a class to the region under a point, as far as its labels or the shown map reach.

        What merely agrees with the map counts as accepted, not as drawn.
        """

        def visible(window: Window) -> list[NDArray[np.integer]]:
            classes, _, objects, _ = self.labels.read(window)
            return [classes, objects, *([shown(window) * (classes == 0)] if shown else [])]

        self.painting.class_of(number)
        window, where = self._region(point, visible)
        arrays = self.labels.read(window)
        if shown and not arrays.classes[where].any() and (shown(window)[where] == number).all():
            return self._accept(window, where, shown(window), np.zeros(window.shape, np.uint8))
        arrays.paint(where & (arrays.classes != number), number)
        return self._with(self.labels.with_arrays(window, arrays))

    def split(self, line: Stroke) -> Painting:
        """Cut objects along a line. Slivers and the pixels under it go to the nearest piece."""
        window, arrays, crossed, met = self._objects_on(line)
        cuts = []
        for number in met:
            own = arrays.objects == number
            pieces = _components(own & ~crossed)
            if pieces.max() > _components(own).max():
                cuts.append((own, pieces, np.bincount(pieces.ravel())[1:]))
        if not cuts:
            raise ImgfeatError("The line cuts no object in two. Draw it right across one.")
        least = _SLIVER_SHARE * max(np.sort(sizes)[-2] for *_, sizes in cuts)
        free = max(self._free_number(), int(arrays.objects.max()) + 1)
        for own, pieces, sizes in cuts:
            if len(kept := 1 + np.flatnonzero(sizes >= least)) > 1:
                nearest = np.searchsorted(kept, _nearest(pieces * np.isin(pieces, kept))[own])
                arrays.objects[own] = np.where(nearest, free + nearest - 1, arrays.objects[own])
                free += len(kept) - 1
        return self._with(self.labels.with_arrays(window, arrays))

    def merge(self, line: Stroke) -> Painting:
        """Make one object of those that a line meets."""
        window, arrays, _, met = self._objects_on(line, 2)
        own = np.isin(arrays.objects, met)
        if len(met) < 2 or len(np.unique(arrays.classes[own])) > 1:
            raise ImgfeatError("Draw the line through two or more objects of one class.")
        arrays.objects[own] = min(met)
        arrays.is_accepted_object[own] = arrays.is_accepted_object[own].any()
        return self._with(self.labels.with_arrays(window, arrays))

    def delete(self, line: Stroke) -> Painting:
        """Give the objects that a line meets the class around them, or leave them unlabelled."""
        window, arrays, _, met = self._objects_on(line)
        for number in met:
            own = arrays.objects == number
            rim = cv2.dilate(own.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
            around = arrays.classes[rim & (arrays.objects == 0)]
            around = around[~np.isin(around, [*self.painting.countable, *arrays.classes[own][:1]])]
            arrays.paint(own, int(np.bincount(around, minlength=1).argmax()))
        return self._with(self.labels.with_arrays(window, arrays))

    def review(self, is_reviewed: bool) -> Painting:
        if self.labels.is_blank:
            raise ImgfeatError("There are no labels here to review. Paint or accept some first.")
        return self._with(self.labels.with_review(is_reviewed))

    def discard_accepted(self) -> Painting:
        return self._with(self.labels.without_accepted())

    def _accept(
        self, window: Window, where: Coverage, classes: Labels, objects: NDArray[np.integer]
    ) -> Painting:
        arrays = self.labels.read(window)
        found = np.unique(objects[where])
        where = where | np.isin(objects, found[found > 0])
        # The rim of an object that is labelled already would become a sliver of its own.
        has_other = (arrays.objects > 0) | ((arrays.classes > 0) & (arrays.classes != classes))
        sizes = np.bincount(objects.ravel())
        is_known = 2 * np.bincount(objects[has_other], minlength=len(sizes)) > sizes
        where &= ~has_other & ~(is_known[objects] & (objects > 0))
        new, in_object = where & (arrays.classes == 0) & (classes > 0), where & (objects > 0)
        if not (new.any() or in_object.any()):
            raise ImgfeatError("All of that has labels already, and accepting replaces none.")
        arrays.classes[new], arrays.is_accepted[new] = classes[new], True
        numbers = np.unique(objects[in_object], return_inverse=True)[1]
        arrays.objects[in_object] = self._free_number() + numbers
        arrays.is_accepted_object[in_object] = True
        return self._with(self.labels.with_review(False).with_arrays(window, arrays))

    def _region(
        self, point: tuple[float, float], read: Callable[[Window], list[NDArray[np.integer]]]
    ) -> tuple[Window, Coverage]:
        """The connected pixels that equal the one under a point in each of some layers."""
        (row, col), reach = self._pixel(point), _FIRST_REACH
        while True:
            window = Window(row, col, row + 1, col + 1).with_margin(reach, self.shape)
            at = row - window.top, col - window.left
            pieces = _components(np.all([each == each[at] for each in read(window)], axis=0), 4)
            where = pieces == pieces[at]
            if reach >= _FARTHEST_REACH or not (where & self._cut_edges(window)).any():
                return window, where
            reach *= 2

    def _objects_on(
        self, line: Stroke, wanted: int = 1
    ) -> tuple[Window, LabelArrays, Coverage, list[int]]:
        """A window around the objects that a line meets, the line's pixels, and their numbers.

        If it meets fewer than are wanted, regions of a countable class become objects too.
        """
        box = line.box.intersection(Window.whole(self.shape))
        if box is None or math.prod(box.shape) > MOST_CORRECTED_PIXELS:
            raise ImgfeatError("Draw a short line inside the image.")
        on_line = line.coverage(box)
        numbers = set(self.labels.read(box).objects[on_line].tolist())
        blocks = (item for layer in self.labels.layers[1::2] for item in layer.blocks.items())
        holders = [block_window(at) for at, block in blocks if numbers & block.counts.keys()]
        edges = np.array([box.with_margin(_OBJECT_REACH, self.shape), *holders])
        window = Window(*edges[:, :2].min(axis=0).tolist(), *edges[:, 2:].max(axis=0).tolist())
        window = window.with_margin(0, self.shape)
        arrays, crossed = self.labels.read(window), np.zeros(window.shape, bool)
        crossed[box.relative_to(window).slices] = on_line
        free = self._free_number()
        for number in self.painting.countable if len(numbers - {0}) < wanted else ():
            pieces = _components((arrays.classes == number) & (arrays.objects == 0))
            for piece in np.setdiff1d(pieces[crossed], [0, *pieces[self._cut_edges(window)]]):
                arrays.objects[own := pieces == piece], free = free, free + 1
                arrays.is_accepted_object[own] = arrays.is_accepted[own].any()
        met = np.setdiff1d(arrays.objects[crossed], 0).tolist()
        if not met:
            raise ImgfeatError(
                "There is no labelled object there. Outline one, or switch on counting (#) for "
                "its class and accept it."
            )
        return window, arrays, crossed, met

    def _object_under(self, area: Shape, number: int, places: Iterable[PlaneId]) -> int:
        box = area.box.intersection(Window.whole(self.shape))
        for place in places:
            if box:
                classes, _, objects, _ = self.painting.at(place, self.shape).read(box)
                under = (objects * (classes == number))[area.coverage(box)]
                for found, pixels in zip(*np.unique(under, return_counts=True), strict=True):
                    if found and 2 * pixels > len(under):
                        return int(found)
        return 0

    def _cut_edges(self, window: Window) -> Coverage:
        """The outermost pixels of a window, on the sides where the image goes on."""
        wider = window.with_margin(1, self.shape)
        edges = np.zeros(window.shape, bool)
        edges[0] |= wider.top < window.top
        edges[-1] |= wider.bottom > window.bottom
        edges[:, 0] |= wider.left < window.left
        edges[:, -1] |= wider.right > window.right
        return edges

    def _free_number(self) -> int:
        return self.painting.free_object_number(self.place.image)

    def _pixel(self, point: tuple[float, float]) -> tuple[int, int]:
        row, col = np.clip(np.floor(point[::-1]), 0, np.array(self.shape) - 1)
        return int(row), int(col)

    def _with(self, labels: PlaneLabels) -> Painting:
        return self.painting.with_labels({self.place: labels})


def _components(where: Coverage, connectivity: int = 8) -> NDArray[np.integer]:
    _, numbers = cv2.connectedComponents(where.view(np.uint8), connectivity=connectivity)
    return np.asarray(numbers, np.int32)


def _nearest(pieces: NDArray[np.integer]) -> NDArray[np.integer]:
    """For each pixel, the number of the nearest piece."""
    from scipy.ndimage import distance_transform_edt

    return np.asarray(pieces[tuple(distance_transform_edt(pieces == 0, None, False, True))])
