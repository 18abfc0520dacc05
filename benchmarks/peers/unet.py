"""A small U-Net for images or volumes. Like RootPainter's, it learns from labelled pixels only."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn

_WIDTHS = 16, 24, 32, 48
_STEPS, _WARM_UP_SHARE, _PEAK_RATE, _WEIGHT_DECAY = 800, 0.1, 6e-3, 0.05
_PATCH_PX, _BATCH = {2: 64, 3: 32}, {2: 12, 3: 2}  # by the number of axes
# In standard deviations of the pixel values, except for the gain, which is a logarithm.
_GAIN, _OFFSET, _CHANNEL_OFFSET, _MOST_NOISE = 0.2, 0.3, 0.05, 0.15
_UNLABELLED = -1


class UNet(nn.Module):
    """Two convolutions at each level going down, and one going up."""

    def __init__(self, channels: int, classes: int, axes: int) -> None:
        super().__init__()
        kinds = "Conv", "BatchNorm", "MaxPool"
        convolution, batch_norm, max_pool = (getattr(nn, f"{kind}{axes}d") for kind in kinds)

        def block(*widths: int) -> nn.Sequential:
            layers = nn.Sequential()
            for inputs, outputs in pairwise(widths):
                layers.append(convolution(inputs, outputs, kernel_size=3, padding=1, bias=False))
                layers.extend([batch_norm(outputs), nn.ReLU(inplace=True)])
            return layers

        levels = list(pairwise(_WIDTHS))
        self.first = block(channels, _WIDTHS[0], _WIDTHS[0])
        self.pool = max_pool(2, ceil_mode=True)
        self.encoders = nn.ModuleList(block(fine, coarse, coarse) for fine, coarse in levels)
        self.decoders = nn.ModuleList(block(fine + coarse, fine) for fine, coarse in levels)
        self.last = convolution(_WIDTHS[0], classes, kernel_size=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = [self.first(images)]
        for encoder in self.encoders:
            levels.append(encoder(self.pool(levels[-1])))
        for decoder in reversed(self.decoders):
            coarse, fine = levels.pop(), levels.pop()
            enlarged = nn.functional.interpolate(coarse, size=fine.shape[2:])
            levels.append(decoder(torch.cat((fine, enlarged), dim=1)))
        return self.last(levels[0])


class PatchSampler:
    """Patches round random labelled pixels, mirrored, turned and changed in brightness."""

    def __init__(self, examples: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self.axes = examples[0][1].ndim
        self.side = _PATCH_PX[self.axes]
        self.random = np.random.default_rng(0)
        rim = ((self.side // 2, self.side // 2),) * self.axes
        self.sources = [
            (
                np.pad(image, (*rim, (0, 0)), mode="reflect"),
                np.pad(labels.astype(np.int64) - 1, rim, constant_values=_UNLABELLED),
                np.argwhere(labels),  # with the rim, the corners of patches centred on labels
            )
            for image, labels in examples
            if labels.any()
        ]

    def batch(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Images as (patch, channel, ...), and their classes from 0."""
        images, labels = zip(*(self._patch() for _ in range(_BATCH[self.axes])), strict=True)
        batch = torch.from_numpy(np.stack(images, dtype=np.float32)).movedim(-1, 1)
        noise = torch.randn_like(batch) * self.random.uniform(0, _MOST_NOISE)
        return batch + noise, torch.from_numpy(np.stack(labels))

    def _patch(self) -> tuple[np.ndarray, np.ndarray]:
        random, side = self.random, self.side
        image, labels, corners = self.sources[random.integers(len(self.sources))]
        centred = corners[random.integers(len(corners))]
        shifted = centred + random.integers(-side // 3, side // 3, size=self.axes)
        starts = shifted.clip(0, np.subtract(labels.shape, side))
        box = tuple(slice(start, start + side) for start in starts)
        mirrors = tuple(slice(None, None, -1 if random.random() < 0.5 else 1) for _ in box)
        turn = {"k": random.integers(4), "axes": (self.axes - 2, self.axes - 1)}
        image, labels = (np.rot90(each[box][mirrors], **turn) for each in (image, labels))
        gain, offset = random.lognormal(sigma=_GAIN), random.normal(scale=_OFFSET)
        offsets = offset + random.normal(scale=_CHANNEL_OFFSET, size=image.shape[-1])
        return gain * image + offsets, labels


def train_unet(
    examples: list[tuple[np.ndarray, np.ndarray]], steps: int = _STEPS
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The class numbers, and a function from an image to their probabilities."""
    channels = examples[0][0].shape[-1]
    values = np.concatenate([image.reshape(-1, channels)[::7] for image, _ in examples])
    mean, deviation = values.mean(axis=0), values.std(axis=0)

    def standardise(image: np.ndarray) -> np.ndarray:
        return ((image - mean) / deviation).astype(np.float32)

    sampler = PatchSampler([(standardise(image), labels) for image, labels in examples])
    classes = np.arange(1, max(int(labels.max()) for _, labels in examples) + 1)
    torch.manual_seed(0)
    network = UNet(channels, len(classes), sampler.axes)
    network.to(memory_format={2: torch.channels_last, 3: torch.channels_last_3d}[sampler.axes])
    _optimise(network, sampler, steps)

    def probabilities(image: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            scores = network(torch.from_numpy(standardise(image)[None]).movedim(-1, 1))
        return np.ascontiguousarray(scores.softmax(dim=1).movedim(1, -1)[0].numpy())

    return classes, probabilities


def _optimise(network: UNet, sampler: PatchSampler, steps: int) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY)
    one_cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=_PEAK_RATE, total_steps=steps, pct_start=_WARM_UP_SHARE
    )
    loss = nn.CrossEntropyLoss(ignore_index=_UNLABELLED)
    for _ in range(steps):
        images, labels = sampler.batch()
        optimiser.zero_grad()
        loss(network(images), labels).backward()
        optimiser.step()
        one_cycle.step()
    network.eval()
