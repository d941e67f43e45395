"""Configuration shared by all tests."""

import os
from pathlib import Path

if data_directory := os.environ.get("PARITY_DATA"):  # Some tests change the working directory.
    os.environ["PARITY_DATA"] = str(Path(data_directory).resolve())
