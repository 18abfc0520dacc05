"""Building a dataset from images and labels, or bringing one up to date with them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from dask.delayed import Delayed
from pydantic import ValidationError

from imgfeat.annotations import Example, LabelledImages, labelled_arrays, load_labelled
from imgfeat.describing import Describer
from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.own_folders import DATASET_FORMAT, is_dataset
from imgfeat.images.normalisation import sample_pixels
from imgfeat.options import split_options
from imgfeat.pipelines.dataset.arrays import as_files
from imgfeat.pipelines.dataset.entries import EntryWriter, LabelledPlane
from imgfeat.pipelines.dataset.folder import StagingFolder
from imgfeat.pipelines.dataset.manifest import (
    VERSION,
    DatasetEntry,
    DatasetManifest,
    Settings,
    checksum,
    digest_of,
    read_manifest,
    write_manifest,
)
from imgfeat.pipelines.dataset.page import write_dataset_page
from imgfeat.pipelines.dataset.sets import Sets, assign_sets, whole_image_sets
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.pipelines.splitting import ENOUGH_IMAGES, SplitMethod, take_census
from imgfeat.pipelines.splitting.notes import describe_split, notes_on
from imgfeat.pipelines.splitting.sampling import nothing_labelled

_MOST_GLANCES = 64
_SAMPLES_PER_CLASS, _SAMPLES_PER_IMAGE = 20_000, (50, 2_000)


@dataclass(frozen=True)
class Built:
    """How a build ended."""

    folder: Path
    manifest: DatasetManifest
    description: str  # what is held out
    notes: tuple[str, ...]
    reused: int  # images whose files were current
    failures: tuple[Failure, ...]


def build_dataset(
    images: Any,
    labels: Any,
    output: str | PathLike[str],
    *,
    classes: Any = None,
    background: str | None = None,
    split: SplitMethod | None = None,
    seed: int | None = None,
    bank: str | None = None,
    samples: int | None = None,
    copy: bool | None = None,
    fresh: bool = False,
    channel_axis: int = -1,
    progress: Progress | None = None,
    **shared: Any,
) -> Built:
    """Split labelled images into learn, validation and test sets, and write them to ``output``.

    ``images`` and ``labels`` are two paths, with ``classes`` a file; or two arrays or lists of
    arrays, with ``classes`` a list of names, and then the dataset holds the images as TIFFs.
    If ``output`` is a dataset already, its images keep their sets, only what has changed is
    computed, and settings left as None stay as they were. ``fresh`` forgets all of that.
    ``samples`` is the number of Parquet rows per image, class and set.
    """
    workshop = StagingFolder(Path(output).resolve())
    asked = {"split": split, "seed": seed, "bank": bank, "samples": samples, "copies": copy}
    reading, running = split_options(shared)
    with workshop.open(), Execution(**vars(running)) as execution:
        last = read_manifest(workshop.target) if is_dataset(workshop.target) and not fresh else None
        settings = _settings(asked | vars(reading), last, workshop.target)
        if isinstance(labels, str | PathLike):
            inputs = Path(images).absolute(), Path(labels).absolute()
            labelled = load_labelled(
                *inputs, classes=classes, background=background, options=settings.reading
            )
        else:
            labelled = labelled_arrays(
                images, labels, names=classes, background=background, channel_axis=channel_axis
            )
            labelled = as_files(labelled, workshop.scratch)
            settings = settings.model_copy(update={"copies": True, "axes": None, "channels": None})
        if last is None and samples is None:
            fewest, most = _SAMPLES_PER_IMAGE
            share = _SAMPLES_PER_CLASS // len(labelled.examples)
            settings = settings.model_copy(update={"samples": min(max(share, fewest), most)})
        return _Build(workshop, labelled, settings, last, execution, progress).run()


def _settings(asked: dict[str, Any], last: DatasetManifest | None, folder: Path) -> Settings:
    asked = {name: value for name, value in asked.items() if value is not None}
    start = {"split": "auto", "seed": 0, "bank": "default", "samples": 1, "copies": False}
    start = last.settings.model_dump() if last else start | {"axes": None, "channels": None}
    for name in ("split", "seed") if last else ():
        if asked.get(name, start[name]) != start[name]:
            raise ImgfeatError(
                f"{folder} was built with --{name} {start[name]}, and its split is fixed. "
                "Add --fresh to split it anew."
            )
    try:
        return Settings.model_validate(start | asked)
    except ValidationError as error:
        first = error.errors()[0]
        raise ImgfeatError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}.") from None


@dataclass
class _Build:
    workshop: StagingFolder
    labelled: LabelledImages
    settings: Settings
    last: DatasetManifest | None
    execution: Execution
    progress: Progress | None

    def __post_init__(self) -> None:
        self.failures = list(self.labelled.failures)
        self.earlier = {entry.name: entry for entry in self.last.images} if self.last else {}
        self.reads_alike = bool(self.last and self.last.settings.reading == self.settings.reading)
        self.steps = 0

    def run(self) -> Built:
        target, draft = self.workshop.target, self.workshop.draft
        sources = self._sources()
        describer = self._describer(sources)
        sets = assign_sets(
            sources, self.last, target, self.settings, describer.reach, self.execution
        )
        stored = json.loads(describer.to_json())
        recipe = digest_of([stored, self.settings.model_dump(exclude={"copies"})])
        writer = EntryWriter(target, draft, self.labelled.legend, describer, self.settings, recipe)
        pairs = zip(sources, sets.parts, strict=True)
        entries: list[DatasetEntry] = self._results(task(writer.write, *pair) for pair in pairs)
        self._check_few_leave(entries)
        if self.settings.copies:
            done = {entry.name for entry in entries}
            files = {s.path: s for s in sources if s.census.example.name in done}
            list(self.execution.stream(task(writer.copy_image, s) for s in files.values()))
        manifest = self._manifest(entries, sets, describer)
        description, notes = (
            describe_split(manifest.tallies, sets.unit, sets.gap),
            self._notes(manifest),
        )
        write_manifest(draft, manifest)
        write_dataset_page(draft, manifest, target.name, description, notes)
        self.workshop.publish(outdated=_products(target))
        reused = sum(
            entry.name in self.earlier and entry.products == self.earlier[entry.name].products
            for entry in entries
        )
        return Built(target, manifest, description, notes, reused, tuple(self.failures))

    def _results(self, tasks: Iterable[Delayed]) -> list[Any]:
        """Of one of the two passes over the images."""
        results: list[Any] = []
        for result in self.execution.stream(tasks):
            (self.failures if isinstance(result, Failure) else results).append(result)
            self.steps += 1
            if self.progress is not None:
                self.progress(self.steps, 2 * len(self.labelled.examples))
        if not results:
            raise nothing_labelled(self.failures)
        return results

    def _sources(self) -> list[LabelledPlane]:
        examples = self.labelled.examples
        paths = list({example.path: None for example in examples})
        sums = dict(
            zip(paths, self.execution.stream(task(checksum, p) for p in paths), strict=True)
        )
        return self._results(
            task(
                _source, e, sums[e.path], self.earlier.get(e.name), self.reads_alike, len(examples)
            )
            for e in examples
        )

    def _describer(self, sources: Sequence[LabelledPlane]) -> Describer:
        """The last one if it will do, so that old and new samples are on one scale."""
        if self.last and self.reads_alike and self.last.settings.bank == self.settings.bank:
            try:
                return Describer.from_json(json.dumps(self.last.describer))
            except ImgfeatError as error:
                raise ImgfeatError(f"{self.workshop.target}: {error} Add --fresh.") from None
        some = sorted(sources, key=lambda source: source.picture_digest)[:_MOST_GLANCES]
        pixel_samples = self.execution.stream(
            task(sample_pixels, s.census.example.raster) for s in some
        )
        return Describer.from_samples(list(pixel_samples), self.settings.bank)

    def _leaving(self, entries: Sequence[DatasetEntry]) -> list[str]:
        """The images of the last build that are not here, under their name or another."""
        names, pictures = {e.name for e in entries}, {e.picture_digest for e in entries}
        absent = (entry for entry in self.earlier.values() if entry.name not in names)
        return [entry.name for entry in absent if entry.picture_digest not in pictures]

    def _check_few_leave(self, entries: Sequence[DatasetEntry]) -> None:
        leaving = self._leaving(entries)
        if self.last and self.last.settings.copies:  # which another image of the name would replace
            files = {entry.image.sha256 for entry in entries}
            leaving = [e.name for e in self.earlier.values() if e.image.sha256 not in files]
        if 2 * len(leaving) > len(self.earlier):
            raise ImgfeatError(
                f"{self.workshop.target} holds {len(leaving)} images that these inputs lack, such "
                f"as {leaving[0]}. Give old and new images together, or replace it with --fresh."
            )

    def _manifest(
        self, entries: Sequence[DatasetEntry], sets: Sets, describer: Describer
    ) -> DatasetManifest:
        legend, present = self.labelled.legend, {entry.picture_digest for entry in entries}
        former = whole_image_sets(self.last)
        return DatasetManifest.model_validate(
            {
                "format": DATASET_FORMAT,
                "version": VERSION,
                "classes": [entry._asdict() for entry in legend.classes],
                "background": legend.background,
                "settings": self.settings,
                "unit": sets.unit,
                "gap_px": sets.gap,
                "features": describer.names,
                "describer": json.loads(describer.to_json()),
                "images": entries,
                "former": {digest: former[digest] for digest in sorted(former.keys() - present)},
            }
        )

    def _notes(self, manifest: DatasetManifest) -> tuple[str, ...]:
        notes = notes_on(manifest.tallies, manifest.legend)
        if leaving := self._leaving(manifest.images):
            more = f" and {len(leaving) - 1} more" if len(leaving) > 1 else ""
            notes += (f"Left out, as no longer among the labelled images: {leaving[0]}{more}.",)
        is_outgrown = 0 < len(self.earlier) < ENOUGH_IMAGES <= len(manifest.images)
        if is_outgrown and self.settings.split == "auto":
            notes += ("There are now enough images to hold out whole ones: add --fresh for that.",)
        return notes


def _source(
    example: Example, sha256: str, last: DatasetEntry | None, reads_alike: bool, images: int
) -> LabelledPlane | Failure:
    assert example.path is not None
    if any("\ud800" <= letter <= "\udfff" for letter in str(example.path)):
        return Failure(example.name, f"{str(example.path)!a} is not a Unicode name. Rename it.")
    known = last.picture_digest if last and reads_alike and last.image.sha256 == sha256 else None
    census = take_census(example, images, digest_picture=known is None)
    if isinstance(census, Failure):
        return census
    if not census.counts.any():
        return Failure(example.name, f"{example.path} has no labelled pixel. Label some.")
    census = replace(census, picture_digest=census.picture_digest or known)
    return LabelledPlane(census, example.path, sha256, last)


def _products(folder: Path) -> set[str]:
    """The files that the last build made; if its manifest is damaged, those that it could have."""
    try:
        return {file.path for entry in read_manifest(folder).images for file in entry.products}
    except ImgfeatError:
        hexadecimal = "[0-9a-f]" * 16
        made = [f"samples/{hexadecimal}.parquet", f"previews/{hexadecimal}.jpg"]
        return {path.relative_to(folder).as_posix() for kind in made for path in folder.glob(kind)}
