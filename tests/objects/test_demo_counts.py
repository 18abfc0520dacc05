from imgfeat.cli import run
from imgfeat.pipelines import demo


def test_the_demo_counts_the_coins_from_strokes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "NAMES", ("coins",))
    assert run(["demo", "-o", str(tmp_path), "--quick", "--offline"]) == 0
    assert "coin count: 24" in capsys.readouterr().out
    assert "coin count: 24" in (tmp_path / demo.PAGE).read_text()
