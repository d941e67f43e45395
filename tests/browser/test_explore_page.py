"""The explore page in a browser. Mean squared errors are R's, rounded as the page shows them."""

import pandas as pd
import pytest

from parity.catalog import dataset
from parity.plots.explore import explore_page, galton_page

pytestmark = pytest.mark.browser


@pytest.fixture
def open_html(open_page, tmp_path):
    def open_html(html, **options):
        path = tmp_path / "explore.html"
        path.write_text(html, encoding="utf-8")
        return open_page(path, **options)

    return open_html


def read_outputs(page, name):
    return page.locator(f"#{name}-experiment output").all_inner_texts()


@pytest.mark.parametrize(("name", "value", "mse"), [("mu", "62", "43.40"), ("beta", "0.8", "5.076")])
def test_slider_updates_mse_line_and_point(open_html, name, value, mse):
    page = open_html(galton_page(dataset("galton")))
    shapes = [page.locator(f"#{name}-experiment .{class_name}") for class_name in ("current-line", "current-point")]
    initial_boxes = [shape.bounding_box() for shape in shapes]
    page.locator(f"#{name}").fill(value)
    assert read_outputs(page, name) == [value, mse]
    assert all(shape.bounding_box() != box for shape, box in zip(shapes, initial_boxes, strict=True))


def test_button_selects_minimum(open_html):
    page = open_html(galton_page(dataset("galton")))
    experiment = page.locator("#mu-experiment")
    experiment.get_by_role("button").click()
    assert read_outputs(page, "mu") == ["68.088", "6.333"]
    assert page.locator("#mu").input_value() == "68"
    for attribute in ("cx", "cy"):
        assert experiment.locator(".current-point").get_attribute(attribute) == experiment.locator(
            ".minimum"
        ).get_attribute(attribute)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (0.1, 1e9), (1e-30, 0), (1e30, 0)])
def test_keyboard_selects_state_of_each_slider_value(open_html, scale, offset):
    page = open_html(explore_page(pd.Series([1, 2, 4, 7]), pd.Series([3, 1, 4, 9]) * scale + offset))
    for name in ("mu", "beta"):
        slider = page.locator(f"#{name}")
        step = float(slider.get_attribute("step"))
        for key in ("Home", "ArrowRight", "PageUp", "End", "ArrowLeft"):
            slider.press(key)
            assert float(read_outputs(page, name)[0]) == pytest.approx(
                float(slider.input_value()), rel=0, abs=step / 100
            )


@pytest.mark.parametrize("width", [340, 1400])
def test_long_name_with_markup_neither_executes_nor_overflows(open_html, width):
    name = "</script><script>throw 1</script>" + "w" * 80
    page = open_html(explore_page(pd.Series([1, 2, 4, 7], name=name), pd.Series([3, 1, 4, 9])), width=width)
    assert name in page.locator("h1").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
