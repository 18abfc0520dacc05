"""The reference pages against the product."""

import re
from pathlib import Path

import pytest
from manual_inputs import provide_inputs

from imgfeat import limits
from imgfeat.cli import run

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "sample_images/README.md"])
OPTION = r"(?<![\w-])--[a-z][a-z-]*"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.fixture
def helps(capsys, monkeypatch):
    """The help text of every command that has no commands of its own."""
    monkeypatch.setenv("COLUMNS", "500")

    def below(*command):
        run([*command, "--help"])
        text = capsys.readouterr().out
        if " Commands " not in text:
            yield " ".join(command), text
        for name in re.findall(r"^\W ([a-z]+) ", text.partition(" Commands ")[2], re.M):
            yield from below(*command, name)

    return dict(below())


def test_each_command_is_listed_with_its_options_and_no_others(helps):
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", page("commands.md"), re.M))
    shared = set(re.findall(OPTION, sections["Shared options"]))
    assert {name for name in sections if name.islower()} == set(helps)
    for command, text in helps.items():
        assert set(re.findall(OPTION, sections[command])) == set(re.findall(OPTION, text)), command
        assert set(re.findall(OPTION, sections[command].partition("Shared:")[2])) <= shared


@pytest.mark.parametrize(
    "path", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_python_blocks_of_a_page_run_in_order(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.S), {}
    exec(provide_inputs("".join(blocks), monkeypatch), names)
    if path.name == "api.md":
        assert names["outcome"].written == 2
        assert names["rough"].segment(names["image"])[64, [20, 100]].tolist() == [1, 2]


def test_every_link_leads_to_a_file_and_a_heading():
    for path in PAGES:
        for link in re.findall(r"\]\((?!http)(\S+?)\)", path.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = path.parent / (file or path.name)
            assert target.exists(), (path.name, link)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in map(str.lower, anchors), (path.name, link)


def test_the_stated_limits_are_those_in_force():
    stated = dict(re.findall(r"^\| ([^|:]+).*\| (.+) \|$", page("formats.md"), re.M))
    stated = {what.strip(): most for what, most in stated.items()}
    assert f"({limits.MOST_PIXELS / 1e9:.0f} billion)" in stated["Pixels in a plane"]
    assert stated["Decoded in one piece"] == f"{limits.MOST_DECODED_BYTES >> 30} GiB"
    assert stated["Planes in a stack"] == f"{limits.MOST_PLANES:,}"
    assert stated["Channels in use"] == f"{limits.MOST_CHANNELS}"
    assert stated["Classes"] == f"{limits.MOST_CLASSES}"
    assert stated["One annotation file"] == f"{limits.MOST_ANNOTATION_BYTES >> 30} GiB"
    assert stated["Vertices in the shapes of one image"] == f"{limits.MOST_VERTICES:,}"
    assert stated["A model file"] == f"{limits.MOST_MODEL_BYTES >> 20} MiB"


def test_the_map_of_the_code_names_every_package():
    packages = [
        path.parent.name
        for folder in ("filters", "imgfeat", "pipelines")
        for path in (ROOT / folder).glob("*/__init__.py")
    ]
    assert packages
    assert [name for name in packages if f"| `{name}`" not in page("architecture.md")] == []
