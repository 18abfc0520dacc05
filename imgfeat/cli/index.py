"""imgfeat index"""

from dataclasses import asdict, dataclass
from functools import partial
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

import imgfeat
from imgfeat.cli import options
from imgfeat.cli.terminal import exit_status, run_job, say
from imgfeat.errors import ImgfeatError
from imgfeat.index.query import Hit, Region, parse_box, parse_plane, parse_region, plane_text
from imgfeat.options import ReadOptions, RunOptions

if TYPE_CHECKING:
    from imgfeat.pipelines.indexing import Changes

index = App(name="index", help="Index an image collection and search it by region.")


@options.flat
@dataclass(frozen=True)
class _RankingOptions:
    """Which hits are listed.

    Parameters
    ----------
    where
        A condition on class shares, alone or with examples: "water > 0.2 and sky < 10%".
    top
        How many hits: by default 10, or all for --where alone.
    per_image
        The most hits in one file.
    anywhere
        In upright photographs, do not favour regions at the example's height.
    """

    where: str | None = None
    top: options.Count | None = None
    per_image: options.Count = 1
    anywhere: bool = False


@index.command(sort_key=0)
def add(
    db: Path,
    images: options.Images,
    /,
    *,
    model: Path | None = None,
    bank: str | None = None,
    gain: options.Gain = None,
    reading: options.Reading = ReadOptions(),
    running: options.Running = RunOptions(),
    device: options.DeviceOption = "cpu",
) -> int:
    """Index the new and changed images of a folder, and make the index if there is none.

    Parameters
    ----------
    db
        The index: a folder of its own.
    model
        Gives better matches, and class shares. The index keeps its own copy.
    bank
        The filters that describe regions: default, thesis or dino.
    """
    job = partial(
        imgfeat.Index(db, device=device).add, images, model=_with_gain(model, gain), bank=bank
    )
    return _report(run_job("Indexing", job, reading, running))


@index.command(sort_key=1)
def query(
    db: Path,
    image: Path | None = None,
    /,
    *,
    box: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    mask: Path | None = None,
    plane: str | None = None,
    like: options.Repeated = (),
    unlike: options.Repeated = (),
    ranking: _RankingOptions = _RankingOptions(),
    json: options.Json = False,
    html: Path | None = None,
    reading: options.Reading = ReadOptions(),
    device: options.DeviceOption = "cpu",
) -> int:
    """List the images that hold regions like an example, best first, each with its best box.

    Parameters
    ----------
    db
        The index.
    image
        The example; it need not be in the index.
    box
        The part of it to look for: X,Y,WIDTH,HEIGHT in pixels from the top left.
    mask
        Or an image of the same size, which is not zero on that part.
    plane
        The plane of a stack, counted from 0: Z=3 or T=2,Z=0.
    like
        One more example: IMAGE, IMAGE@X,Y,W,H, IMAGE@MASK, or X,Y,W,H in the first image.
    unlike
        A counter-example, written the same way. Both can be repeated.
    html
        Also write a contact sheet to this file.
    """
    window = None if box is None else parse_box(box)
    place = None if plane is None else parse_plane(plane)
    main = None if image is None else Region(image, window, mask, place)
    liked, unliked = ([parse_region(text, main) for text in texts] for texts in (like, unlike))
    opened = imgfeat.Index(db, device=device)
    examples = {"like": liked, "unlike": unliked, **vars(reading)}
    hits = opened.query(image, box=window, mask=mask, plane=place, **examples, **vars(ranking))
    if html:
        examples["like"] = [main, *liked] if main else liked
        opened.write_sheet(html, hits, where=ranking.where, **examples)
    if json:
        print(dumps([hit.as_json() for hit in hits], indent=1))
    elif hits:
        print(*map(_line, hits), sep="\n")
    else:
        say("No image matches.")
    return 0


@index.command(sort_key=2)
def sync(
    db: Path,
    /,
    *,
    running: options.Running = RunOptions(),
    device: options.DeviceOption = "cpu",
) -> int:
    """Drop the images that are gone, and index what is new or changed in the added folders."""
    return _report(run_job("Indexing", imgfeat.Index(db, device=device).sync, running))


@index.command(sort_key=3)
def remove(db: Path, path: Path, /, *paths: Path) -> int:
    """Take images or folders out of the index. The files themselves stay."""
    return _report(imgfeat.Index(db).remove(path, *paths))


@index.command(sort_key=4)
def rebuild(
    db: Path,
    /,
    *,
    model: Path | None = None,
    bank: str | None = None,
    gain: options.Gain = None,
    running: options.Running = RunOptions(),
    device: options.DeviceOption = "cpu",
) -> int:
    """Describe every image afresh; the old index answers until the new one is complete.

    Parameters
    ----------
    model
        A new model; by default, the index's own.
    bank
        Other filters to describe regions: default, thesis or dino.
    """
    job = partial(
        imgfeat.Index(db, device=device).rebuild, model=_with_gain(model, gain), bank=bank
    )
    return _report(run_job("Indexing", job, running))


@index.command(sort_key=5)
def info(db: Path, /, *, json: options.Json = False) -> int:
    """Say what an index holds."""
    facts = imgfeat.Index(db).info()
    shares = ", ".join(f"{name} {share:.1%}" for name, share in facts.shares.items())
    lines = {
        "images": f"{facts.images:,}"
        + f" ({facts.planes:,} planes)" * (facts.planes > facts.images),
        "regions": f"{facts.regions:,}, of {facts.dimensions} numbers each",
        "search": facts.search + ", favouring the example's height" * facts.uses_height,
        "model": facts.model[:12] if facts.model else "none; learned without labels",
        "bank": facts.bank,
        "classes": shares or "none",
        "size": f"{facts.bytes / 1e6:,.1f} MB",
        "sources": f"\n{'':9}".join(map(_printable, facts.sources)) or "none",
    }
    text = "\n".join(f"{name:9}{value}" for name, value in lines.items())
    print(dumps(asdict(facts), indent=1) if json else text)
    return 0


def _report(changes: "Changes") -> int:
    words = ("added", "replaced", "unchanged", "removed")
    counts = {word: getattr(changes, word) for word in words}
    print(*(f"{n} {word}," for word, n in counts.items()), len(changes.failures), "failed")
    for note in changes.notes:
        say(note)
    return exit_status(changes.failures, any_done=any(counts.values()) or not changes.failures)


def _line(hit: Hit) -> str:
    box, plane = ",".join(map(str, hit.box)), plane_text(hit.plane)
    return f"{hit.score:.3f}\t{box}\t{_printable(str(hit.path))}" + f"\t{plane}" * bool(plane)


def _printable(name: str) -> str:
    """A file name can hold line breaks, and bytes that are no text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)


def _with_gain(model: Path | None, gain: float | None) -> Any:
    if gain is None:
        return model
    if model is None:
        raise ImgfeatError("--gain brings images to a model's scale. Give --model with it.")
    return imgfeat.load(model).with_gain(gain)
