"""Find a region in a whole collection of images."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from imgfeat import model_file
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images import ReadOptions, as_raster, find_images, in_memory, open_raster
from imgfeat.index.catalogue import Plane
from imgfeat.index.descriptor import Descriptor
from imgfeat.index.manifest import MANIFEST, Manifest, new_generation, read_manifest
from imgfeat.index.store import Regions, Store
from imgfeat.model import Model
from imgfeat.pipelines.segmenting.journal import stamp
from imgfeat.windows import Window


@dataclass(frozen=True)
class Hit:
    path: Path  # absolute
    box: tuple[int, int, int, int]  # x, y, width, height
    score: float
    plane: dict[str, int] = field(default_factory=dict)  # its place in a stack


@dataclass(frozen=True)
class Changes:
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    failures: tuple[Failure, ...] = ()


class Index:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def add(self, images, *, model=None, workers=None, scheduler=None, progress=None) -> Changes:
        """Index what is new or changed. Another model than the index's own needs `rebuild`."""
        paths = find_images(Path(images), exclude=self.path)
        model = model if model is None or isinstance(model, Model) else model_file.load(model)
        if not (self.path / MANIFEST).exists():
            self._start(paths, model, {})
        manifest = read_manifest(self.path)
        descriptor = Descriptor.load(self.path / manifest.generation)
        if model and model.fingerprint != getattr(descriptor.model, "fingerprint", None):
            raise ImgfeatError(f"{self.path} was made with another model. Rebuild it.")
        manifest.with_source(manifest.stored(Path(images)), ReadOptions()).save(self.path)
        store = Store(self.path / manifest.generation)
        store.sweep()
        listed = store.snapshot().catalogue
        files, first = listed.files(), int(listed.ids.max(initial=0)) + 1
        planes, parts, dropped, failures = [], [], [], []
        for done, path in enumerate(paths):
            name = manifest.stored(path)
            origin, ids = files.get(name, (None, ()))
            if origin != stamp(path):
                try:
                    raster = in_memory(open_raster(path))
                    boxes, vectors = descriptor.regions(raster)
                except ImgfeatError as error:
                    failures.append(Failure(str(path), str(error)))
                    continue
                dropped += ids
                planes.append(
                    Plane(first + done, name, stamp(path), {}, *raster.shape, len(boxes), [])
                )
                parts.append(Regions(np.full(len(boxes), first + done), boxes, vectors))
            if progress:
                progress(done + 1, len(paths))
        if planes:
            store.append(Regions(*map(np.concatenate, zip(*parts, strict=True))))
            store.commit(planes, dropped)
            store.tidy()
        unchanged = len(paths) - len(planes) - len(failures)
        return Changes(len(planes) - len(dropped), len(dropped), unchanged, 0, tuple(failures))

    def rebuild(self, *, model=None, workers=None, scheduler=None, progress=None) -> Changes:
        """Describe every image again with a new model."""
        manifest = read_manifest(self.path)
        roots = [manifest.located(source) for source in manifest.sources]
        model = model if model is None or isinstance(model, Model) else model_file.load(model)
        self._start([path for root in roots for path in find_images(root)], model, {})
        return [self.add(root, progress=progress) for root in roots][-1]

    def query(self, image, *, box=None, top=10) -> list[Hit]:
        manifest = read_manifest(self.path)
        raster = in_memory(as_raster(image))
        x, y, width, height = box or (0, 0, *raster.shape[::-1])
        if not (0 <= x < x + width <= raster.shape[1] and 0 <= y < y + height <= raster.shape[0]):
            raise ImgfeatError(f"The box {box} lies outside {raster.name}.")
        descriptor = Descriptor.load(self.path / manifest.generation)
        vector = descriptor.vector(raster, Window(y, x, y + height, x + width))
        snapshot = Store(self.path / manifest.generation).snapshot()
        among, hits = np.ones(len(snapshot.catalogue), bool), []
        while among.any() and len(hits) < top:
            found = snapshot.nearest(vector, 50 * top, among, np.empty(0, np.int64))
            for at, place, distance in zip(snapshot.catalogue.positions(found.planes), *found[1:]):
                if among[at]:
                    among[at] = False
                    path = manifest.located(snapshot.catalogue[at].path)
                    hits.append(Hit(path, tuple(place.tolist()), 1 - float(distance) / 4))
        return hits[:top]

    def _start(self, paths, model, sources) -> None:
        rasters = []
        for path in paths[:: max(len(paths) // 32, 1)]:
            try:
                rasters.append(in_memory(open_raster(path)))
            except ImgfeatError:
                continue
        descriptor = Descriptor.fitted(rasters, model, None)
        manifest = Manifest(new_generation(), str(self.path.resolve()), sources)
        Store(self.path / manifest.generation).create(descriptor.dimensions)
        descriptor.save(self.path / manifest.generation)
        manifest.save(self.path)
