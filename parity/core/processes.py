"""The description of how a child process ended."""

import signal


def get_signal_name(number: int) -> str:
    """Return the name of a signal, such as "SIGKILL", or the number of a real-time signal, which has no name."""
    return signal.Signals(number).name if number in signal.Signals else str(number)
