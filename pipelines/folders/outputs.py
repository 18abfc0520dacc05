"""A job that writes files for each image: named safely, resumable, and sparing users' work.

Tasks write drafts. For each image, its old files are then removed, the journal gets its record, and
the drafts take their names. So after a kill at any moment, a file that is not as the journal says
has been changed by someone else.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.files.fingerprints import digest_of
from imgfeat.files.own_folders import claims_in
from imgfeat.images import ImageFile
from imgfeat.images.source_file import SourceFile
from imgfeat.model import Model
from imgfeat.pipelines.folders.journal import Journal, JournalRecord
from imgfeat.pipelines.folders.naming import output_stems
from imgfeat.pipelines.folders.overwrite_checks import check_targets
from imgfeat.pipelines.folders.ownership import OutputFolder, output_stamp
from imgfeat.pipelines.folders.runner import explain_error, process_files
from imgfeat.pipelines.scheduling import Execution, Progress, Runner
from imgfeat.version import __version__


@dataclass(frozen=True, slots=True)
class InputFile(SourceFile):
    stem: str  # of its outputs, within each product's folder
    settings: str  # a digest of the job's


class TileProgress(NamedTuple):
    done: int
    total: int


class ImageOutputs(NamedTuple):
    paths: list[str]  # within the output folder
    findings: Any  # for the journal to remember: None, or a sequence of JSON values


class Job(Protocol):
    """What is done to each image. It pickles, and is used from many threads at once."""

    kind: ClassVar[str]  # jobs of different kinds can share an output folder
    most_pixels_in_a_task: ClassVar[int]

    @property
    def out(self) -> Path: ...

    @property
    def model(self) -> Model | None: ...

    @property
    def products(self) -> tuple[str, ...]:
        """The folders in ``out`` that get files for each image."""

    def settings(self, name: str) -> str:
        """All that the results depend on, besides the input itself."""

    def run(
        self, image: ImageFile, file: InputFile, runner: Runner
    ) -> Iterator[TileProgress | ImageOutputs]:
        """Write the files, all named after ``file.stem``, and yield them last."""


@dataclass(frozen=True)
class Outcome:
    """How a run over a folder ended."""

    out: Path
    written: int  # images done by this run
    skipped: int  # images whose outputs were already current
    failures: tuple[Failure, ...]

    @property
    def done(self) -> int:
        return self.written + self.skipped

    def __str__(self) -> str:
        parts = {"already current": self.skipped, "failed": len(self.failures)}
        others = "".join(f", {count:,} {what}" for what, count in parts.items() if count)
        return f"{self.written:,} image{'s' * (self.written != 1)} done{others}"


class _Drafts(NamedTuple):
    stamps: dict[str, str]  # by path within the output folder
    findings: Any


def _write_drafts(
    job: Job, drafts: str, image: ImageFile, file: InputFile, runner: Runner
) -> Iterator[TileProgress | _Drafts]:
    for part in job.run(image, replace(file, stem=f"{drafts}/{file.stem}"), runner):
        if isinstance(part, TileProgress):
            yield part
        else:
            stamps = {path: output_stamp(f"{job.out}/{path}") for path in part.paths}
            yield _Drafts(stamps, part.findings)


class FolderRun:
    """One job over some files. ``overwrite`` gives up other images' outputs and edited ones."""

    def __init__(
        self, job: Job, files: Sequence[SourceFile], progress: Progress | None, overwrite: bool
    ) -> None:
        self._job, self._overwrite = job, overwrite
        self._progress = progress or (lambda done, total: None)
        self._journal, self._folder = Journal(job.out, job.kind), OutputFolder(job.out)
        self._digest = cache(lambda settings: digest_of([__version__, settings])[:24])
        self.files = [
            InputFile(file.name, file.path, file.options, file.stamp, stem, self._settings(file))
            for file, stem in zip(files, output_stems([file.name for file in files]), strict=True)
        ]
        self._failures: dict[str, Failure] = {}

    @contextmanager
    def run_all(
        self, execution: Execution, *, files: Sequence[str] = (), reads: Sequence[Path] = ()
    ) -> Iterator[Outcome]:
        """Do every image, then keep the folder locked while the caller adds its own ``files``."""
        job, names = self._job, [*self._job.products, *files]
        # What earlier runs wrote counts too, as their stale files are removed.
        targets = sorted({*names, *claims_in(job.out, job.kind)})
        check_targets(job.out, targets, [*(file.path for file in self.files), *reads])
        with self._journal:
            self.files = list(map(self._with_content, self.files))
            if not self._overwrite:
                self._refuse_other_images()
            self._journal.begin_run(names, job.model.fingerprint if job.model else None)
            due = [file for file in self.files if not self._keep_if_current(file)]
            try:
                self._run([file for file in due if not self._fail_if_edited(file)], execution)
            finally:
                self._folder.remove_drafts(targets)
            failures = tuple(self._failures[name] for name in sorted(self._failures))
            yield Outcome(job.out, len(due) - len(failures), len(self.files) - len(due), failures)

    def record(self, name: str) -> JournalRecord:
        """Of an image that is done."""
        record = self._journal.find(name)
        assert record is not None
        return record

    def records(self) -> Iterator[JournalRecord]:
        """Of the images that are done, in order of name."""
        return (self.record(file.name) for file in self.files if file.name not in self._failures)

    def _settings(self, file: SourceFile) -> str:
        return self._digest(self._job.settings(file.name))

    def _with_content(self, file: InputFile) -> InputFile:
        """It is read only if it has been done before, and has since been moved or touched."""
        was = (record := self._journal.find(file.name)) and record.source
        if not was:
            return file
        is_untouched = was.stamp == file.stamp and was.is_at(self._folder.source_of(file))
        return replace(file, content=was.content if is_untouched else file.read_content())

    def _earlier_records(self, file: InputFile) -> list[JournalRecord]:
        """Those whose files this one replaces: of its stem, and of its name under another stem."""
        holder, own = self._journal.find_by_stem(file.stem), self._journal.find(file.name)
        if own and own != holder and self._journal.find_by_stem(own.stem) == own:
            return [own, holder] if holder else [own]
        return [holder] if holder else []

    def _refuse_other_images(self) -> None:
        by_name = {file.name: file for file in self.files}
        for file in self.files:
            for record in self._earlier_records(file):
                # A new neighbour of almost the same name can take over an image's stem.
                if self._folder.is_same_image(by_name.get(record.name, file), record):
                    continue
                for path in filter(Path.exists, map(self._job.out.joinpath, record.outputs)):
                    raise ImgfeatError(
                        f"{path} was made from {record.source and record.source.path}, and "
                        f"{file.path} is another image. Choose another output folder, or give "
                        "--overwrite."
                    )

    def _keep_if_current(self, file: InputFile) -> bool:
        """The record of a moved or copied image is renewed, so that next time nothing is read."""
        record, products = self._journal.find_by_stem(file.stem), set(self._job.products)
        if not (record and _is_alike(record, file)):
            return False
        wanted = [path for path in record.outputs if path.partition("/")[0] in products]
        stamps = {path: self._folder.current_stamp(path, record.outputs[path]) for path in wanted}
        if {path.partition("/")[0] for path in wanted} != products or not all(stamps.values()):
            return False
        outputs = {path: stamps.get(path) or was for path, was in record.outputs.items()}
        renewed = record._replace(outputs=outputs, source=self._folder.source_of(file))
        if renewed != record:
            self._journal.add(renewed)
        return True

    def _fail_if_edited(self, file: InputFile, drafts: dict[str, str] | None = None) -> bool:
        """Before the work, to spare it, and again with its ``drafts``, which settles the matter."""
        record = self._journal.find_by_stem(file.stem)
        known = record.outputs if record else {}
        wanted = (path for path in known if path.partition("/")[0] in self._job.products)
        if self._overwrite or not (drafts or (record and record.source)):
            return False
        if path := self._folder.find_edited(drafts or wanted, known, drafts or {}):
            self._failures[file.name] = Failure(
                file.name,
                f"{self._job.out / path} is not as imgfeat wrote it, so it is kept and {file.name} "
                "is left out. Move it elsewhere, or give --overwrite to replace it.",
            )
        return path is not None

    def _run(self, due: list[InputFile], execution: Execution) -> None:
        total, write = len(self.files), partial(_write_drafts, self._job, self._folder.drafts)
        self._progress(done := total - len(due), total)
        with closing(
            process_files(write, due, execution, self._job.most_pixels_in_a_task)
        ) as parts:
            for file, part in parts:
                if isinstance(part, TileProgress):
                    self._progress(*(part if total == 1 else (done, total)))
                    continue
                if isinstance(part, Failure):
                    self._failures[file.name] = part
                else:
                    try:
                        self._publish(file, part)
                    except (ImgfeatError, OSError) as error:
                        self._failures[file.name] = Failure(file.name, explain_error(file, error))
                self._progress(done := done + 1, total)

    def _publish(self, file: InputFile, drafts: _Drafts) -> None:
        """An earlier run's other outputs stay if they still hold, or if they have been edited."""
        folder = self._folder
        paths = {draft: draft.replace(f"/{folder.drafts}/", "/", 1) for draft in drafts.stamps}
        outputs = {path: drafts.stamps[draft] for draft, path in paths.items()}
        if self._settings(file) != file.settings:
            raise ImgfeatError(f"The mask of {file.path} changed while it was read. Run again.")
        if not all(os.path.lexists(f"{folder.path}/{draft}") for draft in paths):
            raise ImgfeatError(
                f"What a worker wrote for {file.path} is not in {folder.path}. "
                "Choose an output folder that every worker shares."
            )
        if self._fail_if_edited(file, outputs):
            return
        for path in outputs:
            folder.remove(path)
        findings = drafts.findings
        for record in self._earlier_records(file):
            if _is_alike(record, file):
                outputs = record.outputs | outputs
                if findings:  # those that go with the other outputs are None in this run
                    pairs = zip_longest(findings, record.findings)
                    findings = [old if new is None else new for new, old in pairs]
                continue
            for path, recorded in record.outputs.items():
                if self._journal.covers(path) and folder.current_stamp(path, recorded):
                    folder.remove(path)
        source = folder.source_of(file)
        self._journal.add(
            JournalRecord(file.name, file.stem, file.settings, outputs, findings, source)
        )
        for draft, path in paths.items():
            folder.publish(draft, path)


def _is_alike(record: JournalRecord, file: InputFile) -> bool:
    """Whether doing the file again would give the record's outputs."""
    is_same_file = record.source is not None and record.source.content == file.content
    return is_same_file and record[:3] == (file.name, file.stem, file.settings)
