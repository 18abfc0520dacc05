"""The peers' features. Each takes an image with its channels last, and gives (pixel, feature)."""

from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import cv2
import numpy as np
from scipy import ndimage

ILASTIK_SIGMAS = 0.7, 1.0, 1.6, 3.5, 5.0, 10.0
_DINO_PATCH_PX = 14
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def ilastik_features(image: np.ndarray, sigmas: tuple[float, ...] = ILASTIK_SIGMAS) -> np.ndarray:
    """Each channel, and ilastik's filters of it at each sigma, by ilastik's own SIMD library.

    That library crashes on images under 128 pixels a side, and has no 3-D filters. Ours stand in
    for those, so on volumes the peers' accuracy can be compared, but not their speed.
    """
    from fastfilters2 import compute_filters

    channels = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    respond = compute_filters if image.ndim == 3 else _volume_responses
    responses = [respond(channel, sigma) for channel in channels for sigma in sigmas]
    planes = np.concatenate([channels, *responses])
    return planes.reshape(len(planes), -1).T


def _volume_responses(volume: np.ndarray, sigma: float) -> np.ndarray:
    smoothed = ndimage.gaussian_filter(volume, sigma)
    gradient = np.gradient(smoothed)
    hessian, structure = {}, {}
    for i, j in combinations_with_replacement(range(3), 2):
        hessian[i, j] = np.gradient(gradient[i], axis=j)
        structure[i, j] = ndimage.gaussian_filter(gradient[i] * gradient[j], sigma / 2)
    difference_of_gaussians = smoothed - ndimage.gaussian_filter(volume, 0.66 * sigma)
    laplacian = hessian[0, 0] + hessian[1, 1] + hessian[2, 2]
    magnitude = np.linalg.norm(gradient, axis=0)
    scalars = smoothed, difference_of_gaussians, laplacian, magnitude
    return np.stack([*scalars, *_eigenvalues(hessian), *_eigenvalues(structure)])


def _eigenvalues(upper: dict[tuple[int, int], np.ndarray]) -> list[np.ndarray]:
    """Of symmetric 3 x 3 matrices, in closed form (Smith 1961): LAPACK's loop is far slower."""
    centre = (upper[0, 0] + upper[1, 1] + upper[2, 2]) / 3
    a, b, c = (upper[i, i] - centre for i in range(3))
    d, e, f = upper[0, 1], upper[1, 2], upper[0, 2]
    radius = np.sqrt((a * a + b * b + c * c) / 6 + (d * d + e * e + f * f) / 3) + 1e-6
    determinant = a * b * c + 2 * d * e * f - a * e * e - b * f * f - c * d * d
    phase = np.arccos((determinant / radius**3 / 2).clip(-1, 1))
    return [centre + 2 * radius * np.cos((phase + 2 * np.pi * k) / 3) for k in range(3)]


def skimage_features(image: np.ndarray) -> np.ndarray:
    """Intensity, edges and texture at sigmas 1 to 16, on one thread as images run side by side."""
    from skimage.feature import multiscale_basic_features

    found = multiscale_basic_features(image, channel_axis=-1, sigma_min=1, sigma_max=16, workers=1)
    return found.reshape(image.shape[0] * image.shape[1], -1)


def dino_features(image: np.ndarray) -> np.ndarray:
    """DINOv2-small's patch tokens, interpolated to every pixel."""
    import torch

    shape = image.shape[:2]
    grid = [round(side / _DINO_PATCH_PX) for side in shape]
    black, white = (0, 255) if image.dtype == np.uint8 else np.percentile(image, [0.1, 99.9])
    unit = (np.flip(image, -1).astype(np.float32) - black) / (white - black)
    standard = ((unit - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).astype(np.float32)  # grey to RGB too
    resized = cv2.resize(standard, [patches * _DINO_PATCH_PX for patches in reversed(grid)])
    with torch.inference_mode():
        output = _dino_network()(torch.from_numpy(resized)[None].movedim(-1, 1))
        patches = output.last_hidden_state[:, 1:].unflatten(1, grid).movedim(-1, 1)
        pixels = torch.nn.functional.interpolate(patches, shape, mode="bilinear")
    return pixels.movedim(1, -1).flatten(end_dim=2).numpy()


@cache
def _dino_network() -> Any:
    from transformers import AutoModel

    return AutoModel.from_pretrained("facebook/dinov2-small").eval()
