"""An index's own copy of its descriptor and model: safetensors, with no code in them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save as serialise

from imgfeat.describing import Describer
from imgfeat.errors import ImgfeatError
from imgfeat.files.fingerprints import checksum
from imgfeat.index.descriptor import Descriptor
from imgfeat.index.manifest import IndexManifest
from imgfeat.layers import Affine
from imgfeat.model import load

MODEL, DESCRIPTOR = "model.imgfeat", "descriptor.safetensors"


def save_descriptor(descriptor: Descriptor, folder: Path) -> str:
    """Gives the checksum for the manifest."""
    layers = descriptor.projection, *descriptor.squeeze
    arrays, activations = {}, []
    for number, layer in enumerate(layers):
        arrays[f"{number}.weights"] = np.ascontiguousarray(layer.weights)
        arrays[f"{number}.bias"] = np.ascontiguousarray(layer.bias)
        activations.append(layer.activation)
    header = {
        "describer": descriptor.describer.to_json(),
        "activations": activations,
        "height_weight": descriptor.height_weight,
        "sample_size": descriptor.sample_size,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / DESCRIPTOR).write_bytes(serialise(arrays, {"imgfeat": json.dumps(header)}))
    if descriptor.model:
        descriptor.model.save(folder / MODEL)
    return checksum(folder / DESCRIPTOR)


def load_descriptor(manifest: IndexManifest, folder: Path, device: str) -> Descriptor:
    """Open the descriptor in a generation's folder, checked against the manifest's checksums."""
    for name, expected in (DESCRIPTOR, manifest.descriptor), (MODEL, manifest.model):
        if (expected or name == DESCRIPTOR) and (checksum(folder / name) or None) != expected:
            raise _damage_error(folder / name)
    with safe_open(folder / DESCRIPTOR, "numpy") as stored:
        header = json.loads(stored.metadata()["imgfeat"])
        projection, *squeeze = (
            Affine(
                stored.get_tensor(f"{number}.weights"), stored.get_tensor(f"{number}.bias"), kind
            )
            for number, kind in enumerate(header["activations"])
        )
    describer = replace(Describer.from_json(header["describer"]), device=device)
    model = load(folder / MODEL, device=device) if manifest.model else None
    # The kernels trust these sizes.
    if projection.weights.shape != (*projection.bias.shape, len(describer.names)) or (
        model and model.describer.scaling != describer.scaling
    ):
        raise _damage_error(folder / DESCRIPTOR)
    return Descriptor(
        describer, projection, tuple(squeeze), header["height_weight"], model, header["sample_size"]
    )


def _damage_error(path: Path) -> ImgfeatError:
    return ImgfeatError(
        f"{path} is missing or is not the file that the index was made with. "
        "Restore it, or run `imgfeat index rebuild --model MODEL`."
    )
