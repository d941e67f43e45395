"""The HTML report in a browser."""

import numpy as np
import pytest

from parity.cli import main

pytestmark = pytest.mark.browser


def fit_ignoring_weights(X, y, weights=None):
    coef = np.linalg.lstsq(X, y)[0]
    return {"coef": coef, "fitted": X @ coef}


@pytest.fixture(scope="module")
def failing_report_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "failing.html"
    assert main(["check", "--subject", f"{__name__}:fit_ignoring_weights", "--html", str(path)]) == 1
    return path


def get_visible_cases(page):
    return page.locator("#cases tbody th:visible").all_inner_texts()


def test_filter_shows_only_failing_cases(open_page, failing_report_path):
    page = open_page(failing_report_path)
    all_cases = get_visible_cases(page)
    page.get_by_label("Only failures").check()
    failures = get_visible_cases(page)
    assert "weighted-r-squared" in failures
    assert "galton-line" in set(all_cases) - set(failures)
    assert len(failures) == page.locator("#cases tbody tr:has(a)").count()
    page.get_by_label("Only failures").uncheck()
    assert get_visible_cases(page) == all_cases


def test_filter_shows_message_when_no_case_fails(open_page, tmp_path):
    assert main(["check", "-k", "galton", "--html", str(tmp_path / "passing.html")]) == 0
    page = open_page(tmp_path / "passing.html")
    assert not page.get_by_text("No case fails").is_visible()
    page.get_by_label("Only failures").check()
    assert page.get_by_text("No case fails").is_visible()
    assert not get_visible_cases(page)


def test_dependent_quantity_links_to_root_difference(open_page, failing_report_path):
    page = open_page(failing_report_path)
    page.locator("#cases tr", has_text="whole-number-weights").get_by_title("fitted: follows from coef").click()
    opened = page.locator(".difference[open]")
    assert opened.locator("summary").inner_text().split()[1:3] == ["whole-number-weights", "coef"]
    assert opened.get_by_text("print(coef(fit)").is_visible()


@pytest.mark.parametrize("width", [360, 1280])
def test_page_fits_viewport_with_status_visible(open_page, failing_report_path, width):
    page = open_page(failing_report_path, width=width)
    page.evaluate("document.querySelectorAll('details').forEach(element => element.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "Failed" in page.locator("h1").inner_text()
    assert page.locator("h1").bounding_box()["y"] < 200
