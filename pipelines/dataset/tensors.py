"""One set of a dataset, or of its export, for torch's ``DataLoader``."""

from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from imgfeat.annotations import Example
from imgfeat.errors import ImgfeatError
from imgfeat.files.own_folders import is_dataset
from imgfeat.images import open_raster
from imgfeat.legend import LabelClass, Labels, Legend, default_colour
from imgfeat.pipelines.dataset.exporting import CLASSES_FILE
from imgfeat.pipelines.dataset.opening import StoredMask, open_dataset
from imgfeat.pipelines.dataset.patches import (
    FOLDER_NAMES,
    check_patch_size,
    classes_from_zero,
    set_windows,
)
from imgfeat.pipelines.splitting import ImageSplit, one_role
from imgfeat.regions import SETS, Role
from imgfeat.windows import Window

_ROLES = {name: role for role in SETS for name in (role.name.lower(), FOLDER_NAMES[role])}


class TorchDataset(torch.utils.data.Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Pairs of an image and its mask. It holds no pixels, so any number of workers can load it.

    An image is float32 of shape (channel, row, col). Whole numbers are divided by the largest of
    their type, so 8-bit images run from 0 to 1. A mask is int64 of shape (row, col), with
    classes from 0, and 255 for pixels that are unlabelled or of another set.

    Parameters
    ----------
    folder
        A dataset, or an export of one as masks or patches.
    split
        "train" (or "learn"), "val" (or "validation") or "test".
    patch
        Give squares of so many pixels a side, none crossing a split, in place of whole images.

    Attributes
    ----------
    classes : list of str
        The name of each value of a mask.
    channels : int
        Of the images.
    """

    def __init__(
        self, folder: str | PathLike[str], split: str, *, patch: int | None = None
    ) -> None:
        if split not in _ROLES:
            raise ImgfeatError(f"There is no set {split!r}. Give train, val or test.")
        check_patch_size(patch)
        role, folder = _ROLES[split], Path(folder).absolute()
        if is_dataset(folder):
            dataset = open_dataset(folder)
            self._legend, parts = dataset.manifest.legend, dataset.split.parts
        else:
            self._legend, parts = _open_export(folder, role)
        parts = [part for part in parts if any(own == role for _, own in part.counts)]
        self._views = [v for part in parts for v in set_windows(part, patch) if v.role == role]
        if not self._views:
            remedy = "Give a smaller patch." if parts else "Label more images."
            raise ImgfeatError(f"{folder} has nothing for the set {split!r}. {remedy}")
        self.classes = [entry.name for entry in classes_from_zero(self._legend)]
        self.channels = parts[0].example.raster.channel_count

    def __len__(self) -> int:
        return len(self._views)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        view = self._views[index]
        values, mask = view.pixels(view.whole), view.mask(self._legend, view.whole)
        image = values.transpose(2, 0, 1).astype(np.float32, order="C")
        image[~np.isfinite(image)] = 0
        image /= np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
        return torch.from_numpy(image), torch.from_numpy(mask.astype(np.int64))


@dataclass(frozen=True)
class _ExportedMask(StoredMask):
    def read(self, window: Window) -> Labels:
        return np.asarray(super().read(window) + 1, np.uint8)  # 255 wraps round to unlabelled


def _open_export(folder: Path, role: Role) -> tuple[Legend, list[ImageSplit]]:
    if not (folder / CLASSES_FILE).is_file():
        raise ImgfeatError(f"{folder} is neither a dataset, nor one exported as masks or patches.")
    lines = (folder / CLASSES_FILE).read_text(encoding="utf-8-sig").strip().splitlines()[:-1]
    names = enumerate((line.partition(": ")[2] for line in lines), 1)
    legend = Legend(tuple(LabelClass(n, name, default_colour(n)) for n, name in names))
    home, parts = folder / FOLDER_NAMES[role], []
    masks = {path.stem: path for path in home.glob("masks/[!.]*")}
    for path in sorted(home.glob("images/[!.]*")):
        if path.stem not in masks:
            raise ImgfeatError(f"{path} has no mask. Export the dataset again.")
        raster = open_raster(path)
        example = Example(path.name, path, raster, _ExportedMask(masks[path.stem], raster.shape))
        parts.append(ImageSplit(example, {(1, role): 1}, partial(one_role, role)))  # not counted
    return legend, parts
