"""Stated limits, set well above real use; input beyond them is refused before it is decoded."""

MOST_PIXELS = 2**38  # per plane of an image that is read by window
MOST_DECODED_BYTES = 2**31  # of an image, strip or tile that can only be decoded whole
MOST_PLANES = 100_000
MOST_CHANNELS = 256
MOST_CLASSES = 254  # label 0 is unlabelled, and 255 is "ignore" in many formats
MOST_ANNOTATION_BYTES = 2**30
MOST_VERTICES = 20_000_000  # over the shapes of one image
MOST_MODEL_BYTES = 2**28
