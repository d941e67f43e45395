"""The package's public names."""

import subprocess
import sys


def test_every_public_name_loads_without_optional_dependencies():
    optional_modules = ["pytest", "matplotlib", "dask", "statsmodels", "sklearn", "pyfixest", "rpy2", "polars"]
    program = f"import sys; sys.modules.update(dict.fromkeys({optional_modules})); from parity import *; print(suite)"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert process.stdout.startswith("<function suite"), process.stderr
