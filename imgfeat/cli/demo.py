"""imgfeat demo"""

from itertools import chain

from imgfeat.cli import options
from imgfeat.cli.terminal import progress_bar, say


def demo(
    *,
    output: options.OutputOption,
    offline: options.Flag = False,
    quick: options.Flag = False,
    workers: options.Workers = None,
) -> int:
    """Train on the bundled sample images and segment them.

    Parameters
    ----------
    offline
        Leave out Lena and Delft, whose photographs may have to be downloaded.
    quick
        Train as imgfeat train --quick does.
    """
    from imgfeat.pipelines import demo as job
    from imgfeat.pipelines.experiments.photographs import PhotographsUnavailable

    done = []
    try:
        for subject in chain(job.samples(), () if offline else job.thesis_subjects(output)):
            say(f"Learning {subject.name}: {', '.join(subject.labelled.legend.names)}")
            with progress_bar("Training") as progress:
                overlays = job.make_maps(
                    subject, output, quick=quick, workers=workers, progress=progress
                )
            print(f"{subject.name}: {overlays}", flush=True)
            done.append(subject)
    except PhotographsUnavailable as error:
        missing = "Delft" if done[-1].name == "lena" else "Lena and Delft"
        say(f"No {missing} maps: {error}")
    print(f"All the pictures on one page: {job.write_gallery(done, output)}")
    return 0
