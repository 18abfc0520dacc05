"""Adding to an index, syncing, removing and rebuilding. The caller holds the lock."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.images.source_file import SourceFile
from imgfeat.index.descriptor_file import MODEL, load_descriptor, save_descriptor
from imgfeat.index.fitting import bank_name_for
from imgfeat.index.manifest import IndexManifest, holders, holds, read_manifest
from imgfeat.index.source_files import Changes, digest, list_collection
from imgfeat.index.store import Store
from imgfeat.model import Model
from imgfeat.model.job_options import as_model
from imgfeat.pipelines.indexing import describing
from imgfeat.pipelines.indexing.writing import (
    FEW_FILES,
    OUTGROWN,
    IndexWriter,
    drop_other_generations,
)
from imgfeat.pipelines.scheduling import Execution, Progress


@dataclass(frozen=True)
class Upkeep:
    """The jobs that describe images, for the index in ``folder``."""

    folder: Path
    device: str
    execution: Execution
    progress: Progress | None

    def add(
        self,
        manifest: IndexManifest,
        source: str,
        files: Sequence[SourceFile],
        model: Model | Path | str | None,
        bank: str | None,
    ) -> Changes:
        """``manifest`` lists the source already, and ``files`` are its images."""
        if manifest.generation:
            self._check_same(manifest, model, bank)
            if manifest != read_manifest(self.folder):
                own = load_descriptor(manifest, self.folder / manifest.generation, "cpu")
                describing.check_any_fits(own, files, self.execution)
            manifest = self._refit_if_outgrown(manifest)
        else:
            manifest = self._begin_generation(manifest, files, model, bank)
        writer = IndexWriter(self.folder, manifest, self.device, source=source)
        writer.update(files, self.execution, self.progress)
        return writer.finish({source: digest(files)})

    def sync(self, manifest: IndexManifest) -> Changes:
        files, missing = list_collection(manifest, self.folder)
        writer = IndexWriter(self.folder, self._refit_if_outgrown(manifest), self.device)
        writer.update(files, self.execution, self.progress)  # first, as some may only have moved
        absent = writer.listed.keys() - {file.name for file in files}
        writer.drop(name for name in absent if not any(holds(root, name) for root in missing))
        changes = writer.finish({})
        return replace(changes, failures=(*missing.values(), *changes.failures))

    def rebuild(
        self, manifest: IndexManifest, model: Model | Path | str | None, bank: str | None
    ) -> Changes:
        files, missing = list_collection(manifest, self.folder)
        if missing or not files:
            empty = f"{self.folder} has no images to rebuild from. Use `imgfeat index add`."
            raise ImgfeatError(next((each.message for each in missing.values()), empty))
        bank = bank or (manifest.bank if model is None else None)
        drop_other_generations(self.folder, manifest)
        manifest = self._begin_generation(manifest, files, model or self._own_model(manifest), bank)
        writer = IndexWriter(self.folder, manifest, self.device, is_live=False)
        writer.update(files, self.execution, self.progress)
        writer.check_most_were_done()
        return writer.finish({})

    def _own_model(self, manifest: IndexManifest) -> Path | None:
        return self.folder / manifest.generation / MODEL if manifest.model else None

    def _check_same(
        self, manifest: IndexManifest, model: Model | Path | str | None, bank: str | None
    ) -> None:
        """Vectors of two models or two banks cannot be compared."""
        own = self._own_model(manifest)
        if model and as_model(model).fingerprint != (own and as_model(own).fingerprint):
            made, option, value = "another model" if own else "no model", "--model", "MODEL"
        elif bank and bank != manifest.bank:
            made, option, value = f"the bank {manifest.bank}", "--bank", bank
        else:
            return
        raise ImgfeatError(
            f"{self.folder} was made with {made}, and vectors of two kinds cannot be mixed. Leave "
            f"out {option}, or run `imgfeat index rebuild {self.folder} {option} {value}`."
        )

    def _begin_generation(
        self,
        manifest: IndexManifest,
        files: Sequence[SourceFile],
        model: Model | Path | str | None,
        bank: str | None,
    ) -> IndexManifest:
        """A new descriptor and empty tables; they count for nothing until the manifest is saved."""
        model = as_model(model) if model else None
        bank = bank or bank_name_for(model)
        descriptor = describing.fit(files, model, bank, self.device, self.execution)
        generation = f"data-{os.urandom(6).hex()}"
        checksum = save_descriptor(descriptor, self.folder / generation)
        Store(self.folder / generation).create(descriptor.dimensions)
        fingerprint = model.fingerprint if model else ""
        return replace(
            manifest, generation=generation, model=fingerprint, bank=bank, descriptor=checksum
        )

    def _refit_if_outgrown(self, manifest: IndexManifest) -> IndexManifest:
        """A descriptor learned from a few first images is replaced while that is still cheap."""
        data = self.folder / manifest.generation
        if (own := load_descriptor(manifest, data, self.device)).sample_size >= FEW_FILES:
            return manifest
        listed = Store(data).catalogue().files()
        files, missing = list_collection(manifest, self.folder)
        is_cheap = len(listed) <= OUTGROWN * FEW_FILES and not missing
        if not is_cheap or len(files) <= OUTGROWN * own.sample_size:
            return manifest
        with suppress(ImgfeatError):  # then the old one serves on, and the writer leaves a note
            fresh = self._begin_generation(manifest, files, own.model, manifest.bank)
            writer = IndexWriter(self.folder, fresh, self.device, is_live=False)
            writer.update([file for file in files if file.name in listed], self.execution, None)
            if not writer.failures:
                writer.finish({})
                return read_manifest(self.folder)
        return manifest


def remove(folder: Path, manifest: IndexManifest, paths: Sequence[Path | str]) -> Changes:
    """Take files and folders out; those that the index does not hold are failures."""
    listed = Store(folder / manifest.generation).catalogue().files()
    known = {*manifest.roots, *(holder for name in listed for holder in holders(name))}
    sources = {path: manifest.stored_path(Path(path)) for path in paths}
    failures = tuple(
        Failure(str(path), f"{path} is not in {folder}. See `imgfeat index info`.")
        for path, source in sources.items()
        if source not in known
    )
    removed = known.intersection(sources.values())
    writer = IndexWriter(folder, manifest.without_sources(removed), "cpu")
    writer.drop(name for name in listed if not removed.isdisjoint(holders(name)))
    return replace(writer.finish({}), failures=failures)
