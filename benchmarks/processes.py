"""Child processes of the benchmarks."""

import os
import subprocess
from typing import Any

from parity import ParityError
from parity.references.r.installation import find_r_home

# Defines get_peak_bytes() in a child process. Linux's ru_maxrss would include the peak of the parent.
PEAK_MEMORY_CODE = """
import pathlib, re, resource, sys
def get_peak_bytes():
    if sys.platform == "linux":
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
"""


def run_command(command: list[Any], **options: Any) -> str:
    """Run `command` and return its standard output. Raise `ParityError` if its exit status is not 0."""
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if process.returncode:
        output_tail = "\n".join((process.stderr.strip() or process.stdout).splitlines()[-5:])
        raise ParityError(f"{' '.join(map(str, command))} exited with status {process.returncode}:\n{output_tail}")
    return process.stdout


def build_r_environment() -> dict[str, str]:
    """Return the environment variables for running R, with no limit on its BLAS thread count."""
    r_home = find_r_home()
    library_paths = filter(None, [str(r_home / "lib"), str(r_home.parent), os.environ.get("LD_LIBRARY_PATH")])
    return os.environ | {"R_HOME": str(r_home), "LD_LIBRARY_PATH": os.pathsep.join(library_paths)}
