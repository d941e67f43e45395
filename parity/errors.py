"""Exception and warning classes."""

# Every character with the Unicode property Bidi_Control.
BIDIRECTIONAL_CONTROLS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_BIDIRECTIONAL_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in BIDIRECTIONAL_CONTROLS}


class ParityError(Exception):
    """Base class of the errors that parity raises for invalid input or an unusable environment.

    Examples
    --------
    >>> import parity
    >>> try:
    ...     parity.dataset("absent")
    ... except ParityError as error:
    ...     print(str(error).partition(":")[0])
    the catalog has no data set 'absent'
    """

    def __str__(self) -> str:
        return super().__str__().translate(_BIDIRECTIONAL_ESCAPES)


class FormulaError(ParityError):
    """A formula has invalid syntax, exceeds a limit, or uses an R feature that parity does not support."""


class ParityWarning(UserWarning):
    """Category of the warnings that parity issues when it returns a result that needs a caveat."""

    def __str__(self) -> str:
        return super().__str__().translate(_BIDIRECTIONAL_ESCAPES)
