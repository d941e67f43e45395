"""The Jinja environment that the HTML pages share."""

import jinja2

from parity.plots.charts import HEIGHT, WIDTH


def create_template_environment(*extra_loaders: jinja2.BaseLoader) -> jinja2.Environment:
    """Create an autoescaping environment that loads from `extra_loaders`, then from this package's templates."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*extra_loaders, jinja2.PackageLoader("parity.plots")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(chart_width=WIDTH, chart_height=HEIGHT)
    return environment
