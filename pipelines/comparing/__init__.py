"""Extractors by dimension by classifier, on a user's table or dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from imgfeat.errors import Failure, ImgfeatError
from imgfeat.extractors import CLASSIFIERS, EXTRACTORS, extractor_named
from imgfeat.extractors.base import Classes, map_rows, require_at_least, require_choice, subsample
from imgfeat.files.own_folders import is_dataset
from imgfeat.pipelines.comparing import trials
from imgfeat.pipelines.comparing.dataset_table import dataset_table
from imgfeat.pipelines.comparing.trials import TableSplit, TrialResult, errors, split_units
from imgfeat.pipelines.scheduling import Execution, Progress, task
from imgfeat.regions import Role
from imgfeat.reports import plots
from imgfeat.reports.comparison import ComparisonReport, Grid, Plot, Section, require_free
from imgfeat.reports.text import count_noun
from imgfeat.tables import Columns, FeatureTable, read_table

_BASELINE = "all columns"
_USUAL_DIMENSIONS = (2, 5)
_DEFAULT_COLUMNS = Columns()
_POOL_PER_DRAW = 10  # a dataset's rows held in memory, for each that a repeat draws

ResultsByMethod = Mapping[tuple[str, int], Sequence[TrialResult]]  # by extractor and dimension


@dataclass(frozen=True)
class Plan:
    """What to compare. ``("all",)`` stands for every extractor, or every classifier."""

    extractors: Sequence[str] = ("pca", "fisher", "nlpca", "nlfld", "mlp", "diabolo")
    dimensions: Sequence[int] = ()  # by default 2 and 5, as far as the columns allow
    classifiers: Sequence[str] = ("nearest-mean", "mahalanobis", "1-nn", "knn")
    repeats: int = 5
    test_share: float = 0.3
    per_class: int = 1000  # at most, in the learn rows and in the test rows of a repeat
    standardise: bool = True
    seed: int = 0


def compare(
    source: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    plan: Plan = Plan(),
    columns: Columns = _DEFAULT_COLUMNS,
    *,
    progress: Progress | None = None,
    **running: Any,
) -> ComparisonReport:
    """Score every combination of extractor, dimension and classifier on the same splits.

    Parameters
    ----------
    source
        A CSV or Parquet file with a row per sample, or a dataset folder.
    output
        A folder for the results and a page with plots. Without it, nothing is written.
    plan, columns
        What to compare, and how to read the table.
    progress
        A function that is given (done, total).
    running
        ``workers`` (threads) or ``scheduler`` (the address of a Dask cluster).

    Returns
    -------
    ComparisonReport
        Test errors in %, with classes weighted equally. Fits that failed are its ``failures``.
    """
    path = Path(source)
    extractors = _select("extractor", plan.extractors, EXTRACTORS)
    classifiers = _select("classifier", plan.classifiers, CLASSIFIERS)
    table, units = _usable_rows(_open_table(path, plan, columns), path)
    dimensions = _dimensions(plan, table, path)
    splits = [_split(table, units, plan, repeat) for repeat in range(plan.repeats)]
    if output is not None:
        require_free(Path(output))
    methods = [(name, count) for name in extractors for count in dimensions]
    with Execution(**running) as execution:
        shared = list(enumerate(map(execution.share, splits)))
        tasks = {
            method: [
                task(_attempt, *method, each, classifiers, plan.seed + n) for n, each in shared
            ]
            for method in [(_BASELINE, table.rows.shape[1]), *methods]
        }
        results: dict[tuple[str, int], list[Any]] = trials.run_repeats(tasks, execution, progress)
    failures = {key: r for key, each in results.items() for r in each if isinstance(r, Failure)}
    outcomes = {key: each for key, each in results.items() if key not in failures}
    if len(outcomes) < 2:
        raise ImgfeatError(
            f"Nothing could be fitted to {path}. {next(iter(failures.values())).message}"
        )
    section = Section("comparison", path.resolve().name, _protocol(table, plan, splits[0]))
    section.grids.append(_grid(outcomes))
    settings = asdict(plan) | {"features": table.feature_names, "classes": table.class_names}
    settings |= {"extractors": extractors, "dimensions": dimensions, "classifiers": classifiers}
    report = ComparisonReport(
        "Extractors compared", table.notes, [section], settings, [*failures.values()]
    )
    if output is not None:
        section.plots += _plots(outcomes, classifiers, splits[0], table)
        report.write(Path(output))
    return report


def _select(option: str, names: Sequence[str], choices: Sequence[str]) -> Sequence[str]:
    for name in names or [""]:
        require_choice(option, name, [*choices, "all"])
    return choices if "all" in names else list(dict.fromkeys(names))


def _open_table(path: Path, plan: Plan, columns: Columns) -> FeatureTable:
    require_at_least(1, repeats=plan.repeats)
    require_at_least(2, per_class=plan.per_class)
    if not 0 < plan.test_share < 1:
        raise ImgfeatError(f"The test share is {plan.test_share}. Give a number between 0 and 1.")
    if not is_dataset(path):
        return read_table(path, columns)
    if columns != _DEFAULT_COLUMNS:
        raise ImgfeatError(
            f"{path} is a dataset, which names its own columns. Leave those options out."
        )
    return dataset_table(path, most_per_class=_POOL_PER_DRAW * plan.per_class, seed=plan.seed)


def _dimensions(plan: Plan, table: FeatureTable, path: Path) -> list[int]:
    width = table.rows.shape[1]
    usual = [count for count in _USUAL_DIMENSIONS if count < width] or [1]
    dimensions = sorted(set(plan.dimensions or usual))
    if not 1 <= dimensions[0] <= dimensions[-1] <= width:
        raise ImgfeatError(f"{path} has {width} feature(s). Give dimensions from 1 to {width}.")
    return dimensions


def _usable_rows(table: FeatureTable, path: Path) -> tuple[FeatureTable, Classes]:
    """The usable rows, whatever their order in the file, and the units that stay whole."""
    if table.roles is not None and table.groups is not None:
        raise ImgfeatError(
            f"{path} has a split of its own. Leave out --group, or --ignore the split."
        )
    equal = split_units(table.rows)
    if table.roles is not None:
        leaks = (table.roles == Role.TEST) & np.isin(equal, equal[table.roles == Role.LEARN])
        if leaks.any():
            note = f"Left out {leaks.sum()} test row(s) that repeat a learn row."
            table, equal = table[~leaks].with_notes(note), equal[~leaks]
    elif repeated := len(equal) - equal.max() - 1:
        table = table.with_notes(
            f"{repeated} row(s) repeat another's features, and stay on its side."
        )
    table = _without_rare_classes(table[np.lexsort((table.labels, equal))], path)
    return table, split_units(table.rows, table.groups)


def _without_rare_classes(table: FeatureTable, path: Path) -> FeatureTable:
    units, rare = split_units(table.rows, table.groups), []
    for number, name in enumerate(table.class_names):
        members = table.labels == number
        if table.roles is None:
            can_split = len(np.unique(units[members])) >= 2
        else:
            can_split = {Role.LEARN, Role.TEST} <= set(table.roles[members].tolist())
        if not can_split:
            rare.append(name)
    kept = [name for name in table.class_names if name not in rare]
    listed = ", ".join(map(repr, rare[:10])) + ", ..." * (len(rare) > 10)
    what = "rows" if table.groups is None else "groups"
    # Mostly rare classes suggest that the wrong column was taken, which a dataset rules out.
    has_label_column = not is_dataset(path)
    if len(kept) < 2 or (has_label_column and len(kept) < len(rare)):
        other_remedy = ", or give --label if these are not the classes" if has_label_column else ""
        raise ImgfeatError(
            f"{path}: class {listed} cannot be on both sides of a split. "
            f"Label more {what}{other_remedy}."
        )
    notes = [f"Left out class {listed}: too few {what} to both learn and test."] if rare else []
    return table.of_classes(kept).with_notes(*notes)


def _split(table: FeatureTable, units: Classes, plan: Plan, repeat: int) -> TableSplit:
    rng, known = np.random.default_rng([plan.seed, repeat]), table.labels >= 0
    if table.roles is None:
        is_held = trials.hold_out(table.labels[known], units[known], plan.test_share, rng)
        is_test = np.isin(units, units[known][is_held])
        is_learn = ~is_test
    else:
        is_learn, is_test = table.roles == Role.LEARN, table.roles == Role.TEST
    learn = trials.per_class(table.labels, plan.per_class, rng, is_learn & known)
    test = trials.per_class(table.labels, plan.per_class, rng, is_test & known)
    split = TableSplit.of(table.rows, table.labels, learn, test)
    if len(unlabelled := np.flatnonzero(is_learn & ~known)):
        most = plan.per_class * len(table.class_names)
        split = split.with_unlabelled(table.rows[subsample(unlabelled, most, rng)])
    return split.standardise() if plan.standardise else split


def _attempt(
    name: str, dimensions: int, split: TableSplit, classifiers: Sequence[str], seed: int
) -> TrialResult | Failure:
    seed %= 2**32
    try:
        extractor = None if name == _BASELINE else extractor_named(name, dimensions, seed)
        return trials.trial(extractor, split, classifiers, seed)
    except (ImgfeatError, np.linalg.LinAlgError) as error:
        return Failure(name, f"{name} with {dimensions} feature(s): {error}")


def _grid(outcomes: ResultsByMethod) -> Grid:
    cells = {
        f"{name}, {count}": {each: errors(repeats, by=each) for each in repeats[0].by_class}
        for (name, count), repeats in outcomes.items()
    }
    return Grid("test error %", "extractor, features", cells)


def _protocol(table: FeatureTable, plan: Plan, first: TableSplit) -> str:
    count, width = table.rows.shape
    unlabelled = int((table.labels < 0).sum())
    how = f"holds out about {plan.test_share:.0%} of each class"
    if table.roles is not None:
        how = (
            "keeps the stored split, leaves its validation rows aside and starts the networks anew"
        )
    elif table.groups is not None:
        how += ", by whole groups"
    return (
        f"{count:,} rows{f' ({unlabelled:,} unlabelled)' * bool(unlabelled)}, {width} features, "
        f"{len(table.class_names)} classes. {count_noun(plan.repeats, 'repeat')}; each {how}. "
        f"The first has {len(first.learn):,} learn and {len(first.test):,} test rows. "
        f"{'Columns are standardised on the learn rows. ' * plan.standardise}"
        "Errors weight the classes equally, and ± is the standard deviation over the repeats. "
        "The lowest of many errors is optimistic: confirm it on new rows."
    )


def _plots(
    outcomes: ResultsByMethod, classifiers: Sequence[str], first: TableSplit, table: FeatureTable
) -> list[Plot]:
    counts: dict[str, list[int]] = {}
    for name, count in outcomes:
        if name != _BASELINE:
            counts.setdefault(name, []).append(count)
    maps = {}
    for name, each in counts.items():
        count = min(each, key=lambda count: (count < 2, count))
        title = name if count == 2 else f"{name}, {'first 2 of' if count > 2 else 'just'} {count}"
        maps[title] = map_rows(outcomes[name, count][0].layers, first.test), first.test_labels
    curves = {
        classifier: {
            name: {str(count): errors(outcomes[name, count], by=classifier) for count in each}
            for name, each in counts.items()
        }
        for classifier in classifiers
    }
    maps_caption = "The test rows of the first repeat, as each extractor maps them."
    curves_caption = "Test error by the number of features, with one standard deviation."
    return [
        Plot("projections", maps_caption, plots.projections(maps, table.class_names)),
        Plot("errors", curves_caption, plots.curves(curves, x="features", y="error %")),
    ]
