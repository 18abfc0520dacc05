"""Finding, reading, showing and writing images."""

from imgfeat.files.own_folders import is_zarr
from imgfeat.images.finding import find_images, further_files, image_files, name_images, plane_files
from imgfeat.images.geometry import Geometry, Georeference
from imgfeat.images.label_pictures import overlay
from imgfeat.images.opening import (
    ImageFile,
    MaskFile,
    MaskPlane,
    as_image,
    as_raster,
    open_image,
    open_mask,
    open_raster,
)
from imgfeat.images.planes import in_memory
from imgfeat.images.readers.arrays import ImageArray
from imgfeat.images.readers.png import encode_png
from imgfeat.images.readers.registry import IMAGE_SUFFIXES, ImageReader
from imgfeat.images.resampling import resampled
from imgfeat.images.thumbnails import Display, thumbnail
from imgfeat.images.writers import (
    write_channel_tiles,
    write_instance_tiles,
    write_label_png,
    write_label_tiles,
    write_png,
    write_rgb_tiles,
)
from imgfeat.options import ReadOptions

__all__ = [
    "IMAGE_SUFFIXES",
    "Display",
    "Geometry",
    "Georeference",
    "ImageArray",
    "ImageFile",
    "ImageReader",
    "MaskFile",
    "MaskPlane",
    "ReadOptions",
    "as_image",
    "as_raster",
    "encode_png",
    "find_images",
    "further_files",
    "image_files",
    "in_memory",
    "is_zarr",
    "name_images",
    "open_image",
    "open_mask",
    "open_raster",
    "overlay",
    "plane_files",
    "resampled",
    "thumbnail",
    "write_channel_tiles",
    "write_instance_tiles",
    "write_label_png",
    "write_label_tiles",
    "write_png",
    "write_rgb_tiles",
]
