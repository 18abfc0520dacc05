"""Small openly licensed images with model-labelled regions."""
