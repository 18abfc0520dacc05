import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data, which is not part of the project."""
    if not os.environ.get("IMGFEAT_DATA"):
        pytest.skip("needs the public test data: set IMGFEAT_DATA")
    return Path(os.environ["IMGFEAT_DATA"])
