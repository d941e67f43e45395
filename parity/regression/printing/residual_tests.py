"""R's layout for an object of class htest."""

from collections.abc import Mapping

from parity.regression.printing.digits import format_number, format_p_values
from parity.regression.printing.layout import escape_unprintable


def format_htest(
    method: str, data_name: str, statistic: tuple[str, float], parameters: Mapping[str, int], p_value: float
) -> str:
    """Format a test from its title, its data's name, its (name, value) `statistic` and its degrees of freedom."""
    statistic_name, statistic_value = statistic
    p_value_text = format_p_values([p_value], 4)[0]
    fields = [
        f"{statistic_name} = {format_number(statistic_value, 5)}",
        *(f"{name} = {value}" for name, value in parameters.items()),
        f"p-value {p_value_text}" if p_value_text.startswith("<") else f"p-value = {p_value_text}",
    ]
    return f"\n\t{method}\n\ndata:  {escape_unprintable(data_name)}\n{', '.join(fields)}\n"
