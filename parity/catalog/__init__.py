"""The built-in verification cases and their data sets."""

from parity.catalog.datasets import dataset
from parity.catalog.listing import cases
from parity.catalog.summaries import SummaryStatistics, download, load_summary_statistics

__all__ = ["SummaryStatistics", "cases", "dataset", "download", "load_summary_statistics"]
