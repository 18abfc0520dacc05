from imgfeat.cli import run
from imgfeat.pipelines import demo
from imgfeat.sample_images.grains import generate_grains


def test_the_demo_counts_the_coins_and_the_grains_from_strokes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "NAMES", ("coins",))
    assert run(["demo", "-o", str(tmp_path), "--quick", "--offline"]) == 0
    printed = capsys.readouterr().out
    assert "coin count: 24" in printed
    assert f"grain count: {generate_grains().numbers.max()}" in printed
    assert "coin count: 24" in (tmp_path / demo.PAGE).read_text()
