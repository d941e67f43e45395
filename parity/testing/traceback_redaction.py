"""The removal of variables from pytest's report of a failed assertion.

pytest prints the arguments of each function in a traceback, and with `--showlocals` its local variables. A fixture
that holds the user's rows would therefore appear in the CI log.
"""

from collections.abc import Generator
from typing import Any

lazy import pytest

from parity.testing import current_test


def redact_current_traceback() -> None:
    """Omit the values of variables from the running test's traceback. Outside pytest, do nothing."""
    if current_test.running_test is None:
        return
    failing_item = current_test.running_test.item
    plugin_manager = failing_item.config.pluginmanager

    class RedactionPlugin:
        """A plugin that edits the next report of `failing_item`, and then unregisters itself."""

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
            """Remove the variables from the report."""
            report = yield
            if item is failing_item:
                _remove_variables(report.longrepr)
                plugin_manager.unregister(self)
            return report

    plugin_manager.register(RedactionPlugin())


def _remove_variables(exception_repr: Any) -> None:
    for traceback_repr, _, _ in getattr(exception_repr, "chain", ()):
        for entry in traceback_repr.reprentries:
            entry.reprfuncargs = entry.reprlocals = None
