import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def node_modules(here):
    Path("node_modules").symlink_to(os.environ["NODE_PATH"])
