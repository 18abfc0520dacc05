"""The samples that a dataset stores, as one feature table with the dataset's split."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from imgfeat.errors import ImgfeatError
from imgfeat.pipelines.dataset.manifest import SET_NAMES, read_manifest
from imgfeat.regions import Role
from imgfeat.tables import FeatureTable


def dataset_table(folder: Path, *, most_per_class: int, seed: int) -> FeatureTable:
    """The learn and test rows, thinned at random to about ``most_per_class`` in each set."""
    manifest, rng = read_manifest(folder), np.random.default_rng(seed)
    stored = Counter[tuple[int, int]]()
    for counts in manifest.counts:
        stored.update({key: min(n, manifest.settings.samples) for key, n in counts.items()})
    chances = np.zeros((256, len(Role) + 1))
    for (label, role), count in stored.items():
        chances[label, role] = most_per_class / count * (role in (Role.LEARN, Role.TEST))
    role_named = {name: role for role, name in SET_NAMES.items()}
    parts = []
    for entry in manifest.images:
        if not entry.samples.is_intact(folder):
            raise ImgfeatError(
                f"{folder / entry.samples.path} is missing or has changed. "
                "Run `imgfeat dataset build` again."
            )
        samples = pq.read_table(folder / entry.samples.path)
        labels = samples["label"].to_numpy()
        roles = np.array([role_named[name] for name in samples["split"].to_pylist()], np.uint8)
        kept = rng.random(len(labels)) < chances[labels, roles]
        rows = np.column_stack([samples[name].to_numpy()[kept] for name in manifest.features])
        parts.append((rows, labels[kept], roles[kept]))
    rows, labels, roles = map(np.concatenate, zip(*parts, strict=True))
    legend = manifest.legend
    return FeatureTable(
        rows.astype(np.float64),
        np.searchsorted(legend.numbers, labels),
        legend.names,
        manifest.features,
        roles=roles,
    )
