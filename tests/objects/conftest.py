import pytest

from imgfeat.objects import blocks


@pytest.fixture
def cut_small(monkeypatch):
    """Call it to have maps worked through in blocks and bands of a few pixels."""

    def cut(rows=7):
        monkeypatch.setattr(blocks, "IMAGE_BLOCK", (1, 2 * rows + 3, 3 * rows + 2))
        monkeypatch.setattr(blocks, "VOLUME_BLOCK", (rows, 2 * rows + 3, 3 * rows + 2))
        monkeypatch.setattr(blocks, "BAND_ROWS_STEP", rows)
        monkeypatch.setattr(blocks, "BAND_PIXELS", 1)

    return cut


@pytest.fixture(params=[None, 2, 7])
def any_blocks(request, cut_small):
    if request.param:
        cut_small(request.param)
