"""imgfeat info"""

from json import dumps
from pathlib import Path

from imgfeat.cli import options
from imgfeat.cli.terminal import say
from imgfeat.options import ReadOptions


def info(
    file: Path, /, *, json: options.Json = False, reading: options.Reading = ReadOptions()
) -> int:
    """Show what was understood of a model or an image.

    Parameters
    ----------
    file
        A model, an image, or a folder of images.
    """
    from imgfeat.pipelines.info import facts_text, file_facts

    facts = file_facts(file, reading)
    print(dumps(facts, indent=1) if json else facts_text(facts))
    for message in facts.get("failures", ()):
        say(message)
    return int(bool(facts.get("failures")))
