"""imgfeat compare"""

from functools import partial
from pathlib import Path
from typing import Literal

from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.errors import ImgfeatError
from imgfeat.options import RunOptions


def compare(
    table: Path,
    /,
    *,
    output: options.Output | None = None,
    extractors: str = "pca,fisher,nlpca,nlfld,mlp,diabolo",
    dimensions: str | None = None,
    classifiers: str = "nearest-mean,mahalanobis,1-nn,knn",
    repeats: int = 5,
    test_share: float = 0.3,
    per_class: int = 1000,
    standardise: bool = True,
    label: str | None = None,
    features: options.Repeated = (),
    ignore: options.Repeated = (),
    group: str | None = None,
    unlabelled: str | None = None,
    exact_labels: options.Flag = False,
    decimal: Literal["point", "comma"] | None = None,
    skip_incomplete: options.Flag = False,
    json: options.Json = False,
    seed: options.Seed = 0,
    running: options.Running = RunOptions(),
) -> int:
    """Print the test error of extractors by dimension by classifier; with -o, plot them too.

    Parameters
    ----------
    table
        A CSV or Parquet file with a row per sample, or a dataset folder.
    extractors
        all, or some of diabolo, pca, fisher, linear-diabolo, nlpca, nlfld, linear-extraction,
        mlp, direct, sammon, ica and som.
    dimensions
        How many features to extract, such as 1,2,5. By default 2 and 5.
    classifiers
        all, or some of nearest-mean, mahalanobis, 1-nn, knn and perceptron.
    repeats
        How many random splits to average over.
    test_share
        The share of each class to test on, unless the table has its own split.
    per_class
        The most rows of a class that a repeat learns from, and tests on.
    standardise
        Give each column unit variance first.
    label
        The column of classes, by name or by number from 1.
    features
        The columns to use. By default, all that hold measurements.
    ignore
        Columns to leave out.
    group
        A column such as the specimen or the image; its rows stay on one side of each split.
    unlabelled
        A label that means none. Empty labels always do, and by default so does -1.
    exact_labels
        Count -1 as a class, and labels that differ only in case or spelling marks as two.
    decimal
        The decimal mark, where the table does not show it.
    skip_incomplete
        Leave out rows with missing numbers.
    """
    from imgfeat.pipelines import comparing
    from imgfeat.reports.comparison import PAGE
    from imgfeat.tables import Columns

    counts = _words(dimensions or "")
    if not all(count.isdecimal() for count in counts):
        raise ImgfeatError(f"--dimensions is {dimensions!r}. Give whole numbers, such as 1,2,5.")
    methods = _words(extractors), [int(count) for count in counts], _words(classifiers)
    plan = comparing.Plan(*methods, repeats, test_share, per_class, standardise, seed)
    columns = Columns(
        label, features, ignore, group, unlabelled, decimal, skip_incomplete, exact_labels
    )
    report = run_job("Comparing", partial(comparing.compare, table, output, plan, columns), running)
    say("\n".join([*report.notes, report.sections[0].text]))
    print(report.as_json() if json else report.text())
    say(f"See {output / PAGE}" if output else "For projection plots and a page, add -o FOLDER.")
    return exit_status(report.failures)


def _words(listed: str) -> list[str]:
    return listed.lower().replace(",", " ").split()
