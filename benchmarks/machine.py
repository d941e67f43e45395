"""A description of the hardware and library versions used for the measurements."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import scipy.linalg  # noqa: F401 - loads its BLAS
from threadpoolctl import threadpool_info

from benchmarks.peers import find_fereg_version, run_benchmark_script

_PARITY_PACKAGES = ("lm-parity", "numpy", "scipy", "pandas")
_PEER_PACKAGES = ("statsmodels", "scikit-learn", "pyfixest", "polars", "polars-ds", "dask", "rpy2")


def describe_machine() -> list[str]:
    """Return lines that describe the processor, memory, BLAS and package versions."""
    core_count = os.process_cpu_count()
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    blas_libraries = sorted(
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')} kernel, {pool['num_threads']} threads)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return [
        f"{_get_processor_name()}, {core_count} cores, {memory_gib:.0f} GiB, {platform.system()} {platform.machine()}",
        f"BLAS: {', '.join(blas_libraries) or 'unknown'}",
        f"Python {platform.python_version()}, {', '.join(map(_describe_package, _PARITY_PACKAGES))}",
        ", ".join(map(_describe_package, _PEER_PACKAGES)),
        f"{run_benchmark_script('about').strip()}; fereg {find_fereg_version() or 'is not installed'}",
    ]


def _get_processor_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    match = (
        re.search(r"^model name\s*: (.+)", cpuinfo_path.read_text(), re.MULTILINE) if cpuinfo_path.exists() else None
    )
    return match[1] if match else platform.processor() or "unknown processor"


def _describe_package(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} is not installed"
