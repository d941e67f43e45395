"""The command `parity install-r`."""

import os
from argparse import Namespace

from parity.references.r.installation import NoRError, find_r_home, get_private_r_home, install_r_packages
from parity.references.r.live import LiveR


def run(arguments: Namespace) -> int:
    """Install or repair the private R, add the requested packages, check that R starts, and return the exit status."""
    packages = getattr(arguments, "packages", None) or []
    prefix = install_r_packages(packages)
    try:
        r_home = find_r_home()
        if r_home != get_private_r_home():
            print(f"your own R in {r_home} takes precedence: set PARITY_R=private to use the private one")
    except NoRError:
        print("your own R takes precedence but does not run: set PARITY_R=private to use the private one")
    os.environ["PARITY_R"] = "private"
    suffix = f", with {', '.join(packages)}" if packages else ""
    print(f"R {LiveR().version} is ready in {prefix}{suffix}")
    return 0
