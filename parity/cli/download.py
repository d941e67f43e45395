"""`parity download`"""

from argparse import Namespace

from parity.catalog import download


def run(arguments: Namespace) -> int:
    """Download the data sets whose rows parity does not include, and print their paths."""
    for path in download():
        print(path)
    return 0
