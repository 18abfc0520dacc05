"""Time and memory of building a dataset as it grows."""

from pathlib import Path

from benchmarks.measuring import Cost, Workspace, command


def run(workspace: Workspace) -> dict[str, float]:
    dense, scratch = workspace.task("scenes-dense") / "train", workspace.scratch
    figures = {}
    _build(dense, 5, scratch, "warm-up")  # compiles the filters
    for count in (57, 572):
        seconds, megabytes, _ = _build(dense, count, scratch, f"set-{count}")
        figures |= {f"build_{count}_images_s": seconds, f"build_{count}_images_peak_mb": megabytes}
    figures["build_time_ratio_572_to_57"] = seconds / figures["build_57_images_s"]
    _build(dense, 562, scratch, "grown")
    figures["add_10_images_to_562_s"] = _build(dense, 572, scratch, "grown").seconds
    return figures


def _build(source: Path, count: int, scratch: Path, name: str) -> Cost:
    """The whole command, on the first ``count`` images."""
    inputs = [scratch / f"{name}-{kind}" for kind in ("images", "labels")]
    for folder, kind in zip(inputs, ("images", "labels"), strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        for path in sorted((source / kind).iterdir())[:count]:
            if not (folder / path.name).exists():
                (folder / path.name).symlink_to(path.resolve())
    # The default draws fewer samples from each of more images, which would flatter the ratio.
    options = ["-o", scratch / name, "--classes", source.parent / "classes.txt", "--samples", "50"]
    return command("dataset", "build", *inputs, *options)
