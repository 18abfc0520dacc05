"""The formats of scanners and tomography: DICOM, NIfTI, NRRD and MRC."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgfeat.errors import ImgfeatError
from imgfeat.images.axes import UNSTATED
from imgfeat.images.geometry import spacing_from
from imgfeat.images.readers.arrays import ChunkedArray, ImageArray, frame_arrays, import_extra
from imgfeat.images.readers.decode_errors import check_decoded_size

_EXTRA = "volumes"


@contextmanager
def read_dicom(path: Path) -> Iterator[list[ImageArray]]:
    """Open a DICOM file of one frame or many."""
    pydicom = import_extra("pydicom", _EXTRA, path)
    tags = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in tags:
        raise ImgfeatError(f"{path} is a DICOM file without an image. Move it elsewhere.")
    count = int(tags.get("NumberOfFrames") or 1)
    check_decoded_size(
        path, tags.Rows * tags.Columns * tags.SamplesPerPixel * tags.BitsAllocated // 8
    )
    is_palette = tags.PhotometricInterpretation == "PALETTE COLOR"
    decode = _dicom_decoder(pydicom, path, tags.file_meta.get("TransferSyntaxUID"))

    def read(place: dict[str, int]) -> NDArray[Any]:
        index = place.get("I", 0)
        values = decode(index)
        if is_palette:
            return np.asarray(pydicom.pixels.apply_color_lut(values, tags)[..., :3])
        rescale = _frame_tags(tags, "PixelValueTransformationSequence", index)
        if rescale.get("RescaleSlope") is None:
            return np.asarray(values)
        gain, offset = float(rescale.RescaleSlope), float(rescale.get("RescaleIntercept") or 0)
        return np.asarray(values * gain + offset, np.float32)

    measures = _frame_tags(tags, "PixelMeasuresSequence", 0)
    sides = measures.get("PixelSpacing") or tags.get("ImagerPixelSpacing") or (None, None)
    steps = {"Y": (sides[0], "mm"), "X": (sides[1], "mm"), "T": (tags.get("FrameTime"), "ms")}
    depths = [_depth_um(tags, index) for index in range(count)]
    gaps = np.abs(np.diff(np.array(depths, float)))
    if count > 1 and gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=0.01):
        steps["Z"] = gaps[0], "um"
    elif count > 1 and "PerFrameFunctionalGroupsSequence" not in tags:
        steps["Z"] = abs(float(tags.get("SpacingBetweenSlices") or 0)), "mm"
    spacing, first = spacing_from(steps), read({})
    sizes = {"I": count, "Y": tags.Rows, "X": tags.Columns, "S": np.atleast_3d(first).shape[2]}
    sizes = {axis: size for axis, size in sizes.items() if size > 1 or axis in "YX"}
    (array,) = frame_arrays(sizes, first.dtype, read)
    axes = "".join(sizes).replace("I", next((axis for axis in "TZ" if axis in spacing), UNSTATED))
    series, depth_um = str(tags.get("SeriesInstanceUID")), depths[0]
    position = None if count > 1 or depth_um is None else (series, depth_um)
    yield [ImageArray(array, axes, spacing, slice_position=position)]


def _dicom_decoder(pydicom: Any, path: Path, coding: str | None) -> Callable[[int], Any]:
    """Gives a frame by its number. Only those that pydicom needs plug-ins for are decoded here."""
    uids = pydicom.uid
    codecs = dict.fromkeys(uids.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode) | dict.fromkeys(
        (uids.JPEGExtended12Bit, uids.JPEGLossless, uids.JPEGLosslessSV1), imagecodecs.jpeg8_decode
    )
    if coding not in (None, uids.DeflatedExplicitVRLittleEndian, *codecs):
        return lambda index: pydicom.pixels.pixel_array(path, index=index)
    whole = pydicom.dcmread(path, force=True)
    if coding not in codecs:  # a file without a header has the standard's default coding
        whole.file_meta.TransferSyntaxUID = coding or uids.ImplicitVRLittleEndian
        return lambda index: pydicom.pixels.pixel_array(whole, index=index)

    def decode(index: int) -> Any:
        count = int(whole.get("NumberOfFrames") or 1)
        frame = pydicom.encaps.get_frame(whole.PixelData, index, number_of_frames=count)
        values = codecs[coding](frame).astype(pydicom.pixels.utils.pixel_dtype(whole))
        spare_bits = whole.BitsAllocated - whole.BitsStored
        return values << spare_bits >> spare_bits  # carries the sign up

    return decode


def _frame_tags(tags: Any, group: str, index: int) -> Any:
    """A file of several frames keeps its tags in groups, for each frame or for all."""
    own = tags.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    holders = (*own, *tags.get("SharedFunctionalGroupsSequence", []))
    return next((holder.get(group)[0] for holder in holders if holder.get(group)), tags)


def _depth_um(tags: Any, index: int) -> float | None:
    corner = _frame_tags(tags, "PlanePositionSequence", index).get("ImagePositionPatient")
    along = _frame_tags(tags, "PlaneOrientationSequence", index).get("ImageOrientationPatient")
    if not (corner and along):
        return None
    return 1000 * float(np.cross(*np.array(along, float).reshape(2, 3)) @ np.array(corner, float))


@contextmanager
def read_nifti(path: Path) -> Iterator[list[ImageArray]]:
    """Voxels stay in their stored order, whatever way the patient lay."""
    # An open file spares unpacking a compressed one from its start for each plane.
    image = import_extra("nibabel", _EXTRA, path).load(path, mmap=False, keep_file_open=True)
    voxels, header = image.dataobj, image.header
    stored = dict(zip("XYZTC", voxels.shape, strict=False))
    if len(stored) < voxels.ndim:
        raise ImgfeatError(f"{path} has {voxels.ndim} axes; the limit is 5. Split it.")
    is_rgb = bool(voxels.dtype.names)

    def read(place: dict[str, int]) -> NDArray[Any]:
        frame = np.asarray(voxels[tuple(place.get(axis, slice(None)) for axis in stored)]).T
        return np.stack([frame[name] for name in "RGB"], axis=2) if is_rgb else frame

    dtype = np.uint8 if is_rgb else voxels.dtype
    sizes = dict(reversed(stored.items())) | ({"S": 3} if is_rgb else {})
    (array,) = frame_arrays(sizes, dtype if (voxels.slope, voxels.inter) == (1, 0) else "f4", read)
    length, time = header.get_xyzt_units() if hasattr(header, "get_xyzt_units") else (None, None)
    steps = zip(stored, header.get_zooms(), (length, length, length, time), strict=False)
    spacing = spacing_from({axis: (f"{step:.7g}", unit) for axis, step, unit in steps})
    yield [ImageArray(array, "".join(sizes), spacing)]


@contextmanager
def read_nrrd(path: Path) -> Iterator[list[ImageArray]]:
    """The library reads a file only whole, which it does when the first pixel is wanted."""
    nrrd = import_extra("nrrd", _EXTRA, path)
    header = nrrd.read_header(str(path))
    counts, dtype = header["sizes"].tolist(), nrrd.reader._determine_datatype(header)
    check_decoded_size(path, math.prod(counts) * dtype.itemsize)
    lengths = header.get("spacings", [math.nan] * len(counts))
    if "space directions" in header:
        lengths = np.linalg.norm(np.array(header["space directions"], float), axis=1)
    kinds = header.get("kinds", ["domain"] * len(counts))
    spatial = iter("XYZT")
    letters = [
        next(spatial, "I") if kind in ("domain", "space", "???") else "T" if kind == "time" else "C"
        for kind in kinds
    ]
    units = header.get("units") or header.get("space units", [None])[:1] * len(counts)
    steps = zip(letters, lengths, units, strict=True)
    spacing = spacing_from({axis: (abs(step), unit) for axis, step, unit in steps if axis != "C"})
    whole = cache(lambda: nrrd.read(str(path), index_order="C")[0])
    sizes = dict(zip(map(str, range(len(counts))), counts[::-1], strict=True))
    array = ChunkedArray(sizes, dtype, {}, lambda box: whole()[tuple(box.values())])
    array.chunks = ()  # it is in memory, and needs no cache
    yield [ImageArray(array, "".join(letters[::-1]), spacing)]


@contextmanager
def read_mrc(path: Path) -> Iterator[list[ImageArray]]:
    """Rows stay in their stored order, which IMOD shows from the bottom up."""
    with import_extra("mrcfile", _EXTRA, path).mmap(path, permissive=True) as file:
        if file.data is None:
            raise ValueError("its header does not fit its size")
        depth = UNSTATED if file.is_image_stack() else "Z"
        axes = f"{UNSTATED}{depth}YX"[-file.data.ndim :]
        sides = {axis: float(file.voxel_size[axis.lower()]) for axis in "ZYX" if axis in axes}
        is_default = set(sides.values()) == {1.0}  # as programs write where they know of none
        steps = {axis: (f"{side:.7g}", "angstrom") for axis, side in sides.items()}
        yield [ImageArray(file.data, axes, {} if is_default else spacing_from(steps))]
