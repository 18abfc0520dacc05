"""Small openly licensed images with model-labelled regions; README.md has the credits."""

from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = ("palace", "astronaut", "textures", "coins")  # each has images/, labels/, labelmap.txt
COUNTABLE = {"coins": ("coin",)}
