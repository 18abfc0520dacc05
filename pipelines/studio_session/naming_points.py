"""One session of naming the class at each point of a points file. It opens no model."""

from pathlib import Path
from threading import Lock

from imgfeat.labelling.collection import ImageCollection
from imgfeat.labelling.viewing import Viewer
from imgfeat.pipelines.checking.points import name_point, read_points


class PointsSession:
    """Each answer is written to the file at once."""

    def __init__(self, path: Path) -> None:
        self.file, self._lock = read_points(path), Lock()
        self.collection = ImageCollection(self.file.folder, self.file.design.reading)
        names = {self.file.folder / point.image: point.image for point in self.file.points}
        self.collection.update(names, dict.fromkeys(names, ""))
        self.viewer = Viewer(self.collection)

    def name(self, number: int, answer: str) -> None:
        with self._lock:
            self.file = name_point(self.file.path, number, answer)
