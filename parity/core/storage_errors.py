"""The failure to create a temporary file, which must end a check and never become a finding."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from parity.errors import FormulaError


class StorageError(FormulaError):
    """A temporary file cannot be created. Like an unsupported formula, it is never a refusal by one side."""


_storage_failures: ContextVar[list[str] | None] = ContextVar("storage_failures", default=None)


@contextmanager
def propagate_storage_errors() -> Iterator[None]:
    """Raise `StorageError` after the block if one was raised inside it, even if that one was caught.

    Adapters and diagnostic rules catch every exception, so a full disk would otherwise change the findings.
    """
    outer_messages = _storage_failures.get()
    messages = [] if outer_messages is None else outer_messages
    token = _storage_failures.set(messages)
    try:
        yield
    finally:
        _storage_failures.reset(token)
    if messages:
        raise StorageError(messages[0])


@contextmanager
def explain_storage_failure(description: str) -> Iterator[None]:
    """Convert an `OSError` in the block, which creates the files of `description`, to `StorageError`."""
    try:
        yield
    except OSError as error:
        message = f"cannot create {description} ({error.strerror}): set TMPDIR to a writable directory with more space"
        if (messages := _storage_failures.get()) is not None:
            messages.append(message)
        raise StorageError(message) from None
