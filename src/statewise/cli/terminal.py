"""What the user sees: results on stdout, and progress, warnings and errors on stderr."""

import io
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from statewise.exceptions import StatewiseError, StatewiseWarning

_QUIET_SECONDS = 2.0  # between lines of progress in a log


def say(result: object) -> None:
    print(_printable(result), flush=True)


def note(text: object) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def _printable(text: object) -> str:
    """A column's name could hold escape codes, which a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in str(text))


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], None]]:
    """A way to say what is being done: one live line on a terminal, and otherwise a plain line now and then."""
    if sys.stderr.isatty():
        with _live() as display:
            task = display.add_task(first, total=None)
            yield lambda line: display.update(task, description=_printable(line))
        return
    last = -_QUIET_SECONDS

    def log(line: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            note(line)

    log(first)
    yield log


@contextmanager
def counter() -> Iterator[Callable[[int, int, str], None]]:
    """A way to say how many jobs of how many are done: a bar on a terminal, and otherwise a line for each."""
    if not sys.stderr.isatty():
        yield lambda done, total, line: note(f"[{done}/{total}] {line}")
        return
    from rich.progress import BarColumn, MofNCompleteColumn, TimeRemainingColumn

    with _live(BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()) as display:
        task = display.add_task("", total=None)
        yield lambda done, total, line: display.update(task, completed=done, total=total, description=_printable(line))


def _live(*columns: Any) -> Any:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description:.70}", markup=False)
    shown = (SpinnerColumn(), TimeElapsedColumn(), *columns, text)
    return Progress(*shown, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4)


def guarded(command: Callable[[], None]) -> int:
    """Run a command with warnings as plain lines, and turn whatever stops it into one message and an exit status."""
    stopped: list[int] = []
    said: set[str] = set()

    def stop(number: int, frame: Any) -> None:
        stopped.append(number)
        raise KeyboardInterrupt  # unlike the default for a kill, this lets half-written files be removed

    def warn(message: Warning | str, *details: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            note(f"Warning: {message}")

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with warnings.catch_warnings(), ExitStack() as handlers:
        warnings.simplefilter("always", StatewiseWarning)
        warnings.showwarning = warn  # type: ignore[assignment]
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, stop))
        try:
            command()
        except BaseException as error:
            # Compiled code turns an interrupt into errors of other kinds.
            if stopped or isinstance(error, KeyboardInterrupt):
                note("Stopped. Earlier results are whole.")
                return 128 + (stopped[0] if stopped else signal.SIGINT)
            if isinstance(error, BrokenPipeError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            elif isinstance(error, MemoryError):
                note("Error: there is not enough memory. Try a longer --step, a shorter record or fewer --members.")
            elif isinstance(error, StatewiseError | OSError):
                note(f"Error: {error}")
            else:
                raise
            return 1
    return 0
