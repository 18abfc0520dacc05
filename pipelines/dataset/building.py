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
from imgfeat.files.fingerprints import digest_of
from imgfeat.files.own_folders import DATASET_FORMAT, is_dataset
from imgfeat.images.normalisation import sample_pixels
from imgfeat.options import ReadOptions, split_options
from imgfeat.pipelines.dataset.arrays import as_files
from imgfeat.pipelines.dataset.entries import EntryWriter, LabelledPlane
from imgfeat.pipelines.dataset.folder import StagingFolder
from imgfeat.pipelines.dataset.manifest import (
    VERSION,
    DatasetClass,
    DatasetEntry,
    DatasetManifest,
    Settings,
    image_checksum,
    read_manifest,
    write_manifest,
)
from imgfeat.pipelines.dataset.page import write_dataset_page
from imgfeat.pipelines.dataset.sets import assign_sets, whole_image_sets
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.pipelines.splitting import SplitMethod
from imgfeat.pipelines.splitting.counting import count_labels
from imgfeat.pipelines.splitting.notes import describe_split, notes_on
from imgfeat.pipelines.splitting.sampling import nothing_labelled

_READING_DEFAULTS = vars(ReadOptions())
_MOST_SAMPLED_IMAGES = 64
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
    instances: str | Sequence[str] = (),
    split: SplitMethod | None = None,
    group: str | None = None,
    seed: int | None = None,
    bank: str | None = None,
    samples: int | None = None,
    copy: bool | None = None,
    fresh: bool = False,
    channel_axis: int = -1,
    progress: Progress | None = None,
    **shared: Any,
) -> Built:
    """Split labelled images into learn, validation and test sets, and write them as a folder.

    If ``output`` is a dataset already, its images keep their sets, only what has changed is
    computed, and settings left as None stay as they were.

    Parameters
    ----------
    images, labels
        Two paths; or two arrays or lists of arrays, and then the dataset holds the images as TIFFs.
        An image has shape (row, col) or (row, col, channel). Its labels have shape (row, col),
        with 0 for unlabelled pixels. A volume has its depth first in both.
    output
        The dataset's folder.
    classes
        A file that names the classes; for arrays, a list of names.
    background
        The class that zero or undrawn pixels belong to.
    instances
        The classes whose objects the labels tell apart. The dataset keeps their numbers.
    split
        What to hold out: "auto", "images", "strokes" or "thesis".
    group
        Keep together what shares a "folder", or the part of its name that this regular expression
        matches.
    seed
        Another seed gives another split.
    bank, samples
        The filter bank of the Parquet rows, and their number per image, class and set.
    copy
        Keep copies of the images in the dataset, in place of their paths.
    fresh
        Forget the split and the settings of an existing dataset.
    channel_axis
        Of arrays.
    progress
        Called with (done, total).
    **shared
        The command's options for reading and running, such as ``channels`` and ``workers``.

    Returns
    -------
    Built
        The folder, its manifest, what was held out, and the images that were skipped.
    """
    staging = StagingFolder(Path(output).resolve())
    reading, running = split_options(shared)
    asked: dict[str, Any] = {
        "split": split,
        "seed": seed,
        "bank": bank,
        "samples": samples,
        "copies": copy,
        "group": group,
        "instances": [instances] if isinstance(instances, str) else instances or None,
        **{key: value for key, value in vars(reading).items() if value != _READING_DEFAULTS[key]},
    }
    with staging.open(), Execution(**vars(running)) as execution:
        last = read_manifest(staging.target) if is_dataset(staging.target) and not fresh else None
        settings = _settings(asked, last, staging.target)
        meaning: dict[str, Any] = {"background": background, "instances": settings.instances}
        if isinstance(images, str | PathLike) and isinstance(labels, str | PathLike):
            inputs = Path(images).absolute(), Path(labels).absolute()
            labelled = load_labelled(*inputs, classes=classes, options=settings.reading, **meaning)
        else:
            meaning |= {"names": classes, "channel_axis": channel_axis, "options": reading}
            # The TIFFs state their axes, and hold only the chosen channels.
            as_written = _READING_DEFAULTS | {"pixel_size": settings.reading.pixel_size}
            settings = settings.model_copy(update={"copies": True, **as_written})
            labelled = labelled_arrays(images, labels, **meaning)
            labelled = as_files(labelled, staging.scratch, settings.reading)
        if last is None and samples is None:
            fewest, most = _SAMPLES_PER_IMAGE
            share = _SAMPLES_PER_CLASS // len(labelled.examples)
            settings = settings.model_copy(update={"samples": min(max(share, fewest), most)})
        return _Build(staging, labelled, settings, last, execution, progress).run()


def _settings(asked: dict[str, Any], last: DatasetManifest | None, folder: Path) -> Settings:
    asked = {name: value for name, value in asked.items() if value is not None}
    start = _READING_DEFAULTS | (last.settings if last else Settings()).model_dump()
    for name in ("split", "group", "seed") if last else ():
        if asked.get(name, start[name]) != start[name]:
            how = f"without --{name}" if start[name] is None else f"with --{name} {start[name]}"
            raise ImgfeatError(
                f"{folder} was built {how}, and its split is fixed. Add --fresh to split it anew."
            )
    try:
        return Settings.model_validate(start | asked)
    except ValidationError as error:
        first = error.errors()[0]
        raise ImgfeatError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}.") from None


@dataclass
class _Build:
    staging: StagingFolder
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
        target, draft, legend = self.staging.target, self.staging.draft, self.labelled.legend
        sources = self._sources()
        describer = self._describer(sources)
        split, kept = assign_sets(
            sources, self.last, target, self.settings, describer.reach, self.execution
        )
        stored = json.loads(describer.to_json())
        recipe = digest_of([stored, self.settings.model_dump(exclude={"copies"})])
        writer = EntryWriter(target, draft, legend, describer, self.settings, recipe)
        entries: list[DatasetEntry] = self._results(
            task(
                writer.write,
                source,
                part,
                part.example.name in kept,
                split.groups[part.example.name],
            )
            for source, part in zip(sources, split.parts, strict=True)
        )
        self._check_few_are_missing(entries)
        done = {entry.name: entry.counts for entry in entries}
        if self.settings.copies:
            files = {s.path: s for s in sources if s.example.name in done}
            list(self.execution.stream(task(writer.copy_image, s) for s in files.values()))
        former, present = whole_image_sets(self.last), {e.picture_digest for e in entries}
        manifest = DatasetManifest(
            format=DATASET_FORMAT,
            version=VERSION,
            classes=tuple(DatasetClass(**entry._asdict()) for entry in legend.classes),
            background=legend.background,
            instances=self.labelled.instances,
            settings=self.settings,
            unit=split.unit,
            gap_px=split.gap,
            features=describer.names,
            describer=stored,
            images=tuple(entries),
            former={digest: former[digest] for digest in sorted(former.keys() - present)},
        )
        parts = [
            replace(p, counts=done[name]) for p in split.parts if (name := p.example.name) in done
        ]
        description = describe_split(split._replace(parts=parts))
        notes = self._notes(manifest)
        write_manifest(draft, manifest)
        write_dataset_page(draft, manifest, target.name, description, notes)
        self.staging.publish(outdated=_products(target))
        reused = sum(e.products == self.earlier[e.name].products for e in entries if e.name in kept)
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
        paths = list(dict.fromkeys(example.path for example in examples))
        checksums = self.execution.stream(
            task(image_checksum, path, self.settings.reading) for path in paths
        )
        sums, lasts = dict(zip(paths, checksums, strict=True)), self.earlier
        return self._results(
            task(_source, e, sums[e.path], lasts.get(e.name), self.reads_alike, len(examples))
            for e in examples
        )

    def _describer(self, sources: Sequence[LabelledPlane]) -> Describer:
        """The last one if it will do, so that old and new samples are on one scale."""
        if self.last and self.reads_alike and self.last.settings.bank == self.settings.bank:
            try:
                return Describer.from_json(json.dumps(self.last.describer))
            except ImgfeatError as error:
                raise ImgfeatError(f"{self.staging.target}: {error} Add --fresh.") from None
        some = sorted(sources, key=lambda source: source.picture_digest)[:_MOST_SAMPLED_IMAGES]
        samples = self.execution.stream(task(sample_pixels, s.example.raster) for s in some)
        return Describer.from_samples(list(samples), self.settings.bank)

    def _missing_images(self, entries: Sequence[DatasetEntry]) -> list[str]:
        """The images of the last build that are not here, under their name or another."""
        names, pictures = {e.name for e in entries}, {e.picture_digest for e in entries}
        absent = (entry for entry in self.earlier.values() if entry.name not in names)
        return [entry.name for entry in absent if entry.picture_digest not in pictures]

    def _check_few_are_missing(self, entries: Sequence[DatasetEntry]) -> None:
        missing = self._missing_images(entries)
        if self.last and self.last.settings.copies:  # which another image of the name would replace
            files = {entry.image.sha256 for entry in entries}
            missing = [e.name for e in self.earlier.values() if e.image.sha256 not in files]
        if 2 * len(missing) > len(self.earlier):
            raise ImgfeatError(
                f"{self.staging.target} holds {len(missing)} images that these inputs lack, such "
                f"as {missing[0]}. Give old and new images together, or replace it with --fresh."
            )

    def _notes(self, manifest: DatasetManifest) -> tuple[str, ...]:
        notes = (*self.labelled.notes, *notes_on(manifest.counts, manifest.legend))
        if missing := self._missing_images(manifest.images):
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            notes += (f"Left out, as no longer among the labelled images: {missing[0]}{more}.",)
        return notes


def _source(
    example: Example, sha256: str, last: DatasetEntry | None, reads_alike: bool, images: int
) -> LabelledPlane | Failure:
    assert example.path is not None
    if any("\ud800" <= letter <= "\udfff" for letter in str(example.path)):
        return Failure(example.name, f"{str(example.path)!a} is not a Unicode name. Rename it.")
    known = last.picture_digest if last and reads_alike and last.image.sha256 == sha256 else None
    found = count_labels(example, images, with_appearance=known is None)
    if isinstance(found, Failure):
        return found
    if not found.counts.any():
        return Failure(example.name, f"{example.path} has no labelled pixel. Label some.")
    own: dict[str, Any] = {
        "picture_digest": known or found.digest,
        "path": example.path,
        "sha256": sha256,
    }
    return LabelledPlane(**vars(found) | own, last=last)


def _products(folder: Path) -> set[str]:
    """The files that the last build made; if its manifest is damaged, those that it could have."""
    try:
        return {file.path for entry in read_manifest(folder).images for file in entry.products}
    except ImgfeatError:
        hexadecimal = "[0-9a-f]" * 16
        made = [f"samples/{hexadecimal}.parquet", f"previews/{hexadecimal}.jpg"]
        return {path.relative_to(folder).as_posix() for kind in made for path in folder.glob(kind)}
