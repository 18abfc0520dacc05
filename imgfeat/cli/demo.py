"""imgfeat demo"""

from functools import partial
from itertools import chain

from imgfeat.cli import options
from imgfeat.cli.terminal import run_job, say


def demo(
    *,
    output: options.Output,
    offline: options.Flag = False,
    quick: options.Flag = False,
    workers: options.Count | None = None,
) -> int:
    """Train on the bundled sample images and segment them.

    Parameters
    ----------
    offline
        Leave out Lena and Delft, whose photographs may have to be downloaded.
    quick
        Train as imgfeat train --quick does.
    workers
        Threads to use; by default, every core.
    """
    from imgfeat.pipelines import demo as job
    from imgfeat.pipelines.experiments.photographs import PhotographsUnavailable

    done = []
    try:
        thesis = () if offline else job.thesis_subjects(output)
        for subject in chain(job.samples(), job.volumes(output), thesis):
            say(f"Learning {subject.name}: {', '.join(subject.labelled.legend.names)}")
            make = partial(job.make_maps, subject, output, quick=quick, workers=workers)
            overlays = run_job("Training", make)
            print(f"{subject.name}: {overlays}", *job.counts(subject, output), sep="\n", flush=True)
            done.append(subject)
    except PhotographsUnavailable as error:
        missing = "Delft" if done[-1].name == "lena" else "Lena and Delft"
        say(f"No {missing} maps: {error}")
    print(f"All the pictures on one page: {job.write_gallery(done, output)}")
    return 0
