"""DINOv2 features for the ``dino`` bank, computed on blocks that are fixed in the image.

A transformer's output depends on all that it is shown, so it is always shown the same blocks,
whatever the tiling. Each patch's features stand at its centre and are interpolated between.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.filters.sources import TileContext, grid_shape

DINO_WEIGHTS = {
    "name": "facebook/dinov2-small",
    "sha256": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
}
_PATCH = 14  # as the network sees it
_PATCH_IN_IMAGE = 12
_LONGEST_BLOCK = 384
_CONTEXT = 48  # shown around a block, where the image goes on
_IMAGENET_MEANS, _IMAGENET_DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CACHE_BYTES = 2**29

_lock = threading.Lock()
_recent: OrderedDict[bytes, NDArray[np.float16]] = OrderedDict()  # training asks many times


class _BlockSpan(NamedTuple):
    """A block along one axis: what it is shown, and the grid samples that it answers for."""

    start: int
    stop: int
    wanted: slice
    places: NDArray[np.int64]


class DinoSource:
    names, halo, weights = tuple(f"dino({index})" for index in range(384)), None, DINO_WEIGHTS

    def planes(self, tile: TileContext, level: int, grid: int) -> NDArray[np.float32]:
        planes = np.empty((len(self.names), *grid_shape(tile.window, grid)), np.float32)
        for down in _spans(tile.window[0], planes.shape[1], grid, tile.image_shape[0]):
            for across in _spans(tile.window[1], planes.shape[2], grid, tile.image_shape[1]):
                picture = tile.picture((down.start, across.start, down.stop, across.stop))
                patches = _patch_features(picture, tile.device).astype(np.float32)
                rows, cols = _blending(down, patches.shape[1]), _blending(across, patches.shape[2])
                planes[:, down.wanted, across.wanted] = rows @ patches @ cols.T
        return planes


def _spans(first: int, count: int, grid: int, length: int) -> Iterator[_BlockSpan]:
    blocks = -(-length // _LONGEST_BLOCK)
    side = -(-length // blocks)
    places = first + (np.arange(count) << grid)
    owners = np.minimum(places // side, blocks - 1)
    for block in np.unique(owners).tolist():
        wanted = slice(*np.searchsorted(owners, [block, block + 1]).tolist())
        start, stop = max(block * side - _CONTEXT, 0), min((block + 1) * side + _CONTEXT, length)
        yield _BlockSpan(start, stop, wanted, places[wanted])


def _blending(span: _BlockSpan, patches: int) -> NDArray[np.float32]:
    """Linear interpolation as a matrix of shape (sample, patch)."""
    at = (span.places - span.start + 0.5) * patches / (span.stop - span.start) - 0.5
    distances = np.abs(at.clip(0, patches - 1)[:, None] - np.arange(patches))
    return np.asarray(np.maximum(1 - distances, 0), np.float32)


def _patch_features(picture: NDArray[np.float32], name: str) -> NDArray[np.float16]:
    from imgfeat.extractors.neural.devices import Device, one_thread  # torch is slow to import

    device = Device(name)
    key = sha256(repr((device.name, picture.shape)).encode() + picture.tobytes()).digest()
    with _lock:
        network = _network(device.name)
        if key in _recent:
            _recent.move_to_end(key)
            return _recent[key]
    rows, cols = (max(round(side / _PATCH_IN_IMAGE), 1) for side in picture.shape[:2])
    resized = cv2.resize(picture, (cols * _PATCH, rows * _PATCH), interpolation=cv2.INTER_CUBIC)
    pixels = device.put(((resized - _IMAGENET_MEANS) / _IMAGENET_DEVIATIONS).transpose(2, 0, 1))
    with one_thread():
        tokens = network(pixels[None]).last_hidden_state[0, 1:]
    features = tokens.T.reshape(-1, rows, cols).half().cpu().numpy()
    with _lock:
        _recent[key] = features
        while len(_recent) * features.nbytes > _CACHE_BYTES:
            _recent.popitem(last=False)
    return np.asarray(features)


@cache
def _network(device: str) -> Any:
    name = DINO_WEIGHTS["name"]
    try:
        from huggingface_hub import hf_hub_download
        from transformers import Dinov2Model
        from transformers.utils.logging import disable_progress_bar
    except ImportError:
        raise ImgfeatError("The dino bank needs: pip install 'imgfeat[dino]'") from None
    try:
        if given := os.environ.get("IMGFEAT_DINO"):
            folder = Path(given)
        else:
            hf_hub_download(name, "config.json")
            folder = Path(hf_hub_download(name, "model.safetensors")).parent
        checksum = sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    except OSError as error:
        raise ImgfeatError(
            f"The weights {name} could not be had ({str(error).splitlines()[0]}). Connect to "
            "huggingface.co once, or set IMGFEAT_DINO to a folder that holds them."
        ) from error
    if checksum != DINO_WEIGHTS["sha256"]:
        raise ImgfeatError(
            f"{folder} does not hold the {name} weights that the dino bank needs (sha256 "
            f"{DINO_WEIGHTS['sha256']}). Set IMGFEAT_DINO to a folder that does."
        )
    disable_progress_bar()
    return Dinov2Model.from_pretrained(folder, use_safetensors=True).to(device).eval()
