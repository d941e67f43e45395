"""Fixtures for the tests of the file readers."""

import pytest

from parity.files import read_table


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, *args, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, *args, **options)

    return write_and_read
