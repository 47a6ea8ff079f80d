"""The error and the warning that statewise raises about what it is given."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_ONE_THREAD = threading.RLock()


class StatewiseError(ValueError):
    """Input that statewise cannot use. The message names the place, the cause and the way out."""


class StatewiseWarning(UserWarning):
    """Something that does not stop the job, but that the user should know."""


@contextmanager
def quiet_parsing() -> Iterator[None]:
    """Silence a library's parser. Threads take turns: they share the warning filters, and Python 3.11's ast."""
    with _ONE_THREAD, warnings.catch_warnings():
        for category in (SyntaxWarning, DeprecationWarning, FutureWarning):
            warnings.simplefilter("ignore", category)
        yield
