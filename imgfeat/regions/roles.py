"""What a labelled pixel is used for."""

from enum import IntEnum


class Role(IntEnum):
    LEARN = 1
    VALIDATION = 2
    TEST = 3
    BUFFER = 4  # eroded away where two sets meet; only a final refit may use it


SETS = (Role.LEARN, Role.VALIDATION, Role.TEST)
