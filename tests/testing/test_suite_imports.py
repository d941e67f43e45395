"""A suite imports only what it uses."""

import subprocess
import sys


def test_suite_without_laws_does_not_import_hypothesis():
    code = "import parity, sys; parity.suite('numpy', 'galton', laws=False); sys.exit('hypothesis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
