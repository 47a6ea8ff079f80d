"""Jobs on a Dask distributed cluster."""

import logging
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from itertools import islice
from typing import Any

from statewise.batch.job import Job, Result, work
from statewise.batch.local import DIED
from statewise.exceptions import StatewiseError

_SPARE_JOBS = 4  # beyond two for each worker: a backlog is what makes an adaptive cluster grow
_LOOK_SECONDS = 5  # how often to look for workers that have joined


def on_cluster(
    jobs: Iterator[Job], address: str, say: Callable[[str], None]
) -> Generator[tuple[Job, Result], None, None]:
    """Results as they come. Only a few jobs are out at once, so memory does not grow with their number."""
    try:
        import distributed
    except ImportError:
        raise StatewiseError("--scheduler needs Dask. Install it with: pip install 'statewise[cluster]'") from None
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # they log tracebacks of what is reported below
    try:
        distributed.comm.get_address_host_port(address)  # a client given a malformed address hangs on closing
    except ValueError:
        raise StatewiseError(f"{address!r} is not a scheduler's address, such as tcp://HOST:8786.") from None
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StatewiseError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running."
        ) from None
    running: dict[Any, Job] = {}
    try:
        with client, client.as_current(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if not client.nthreads():
                say(f"Waiting for workers to join {address}")
            while True:
                room = 2 * len(client.nthreads()) + _SPARE_JOBS - len(running)
                for job in islice(jobs, max(room, 0)):
                    running[client.submit(_work, _Sealed(job), pure=False)] = job
                if not running:
                    return
                with suppress(TimeoutError):
                    distributed.wait(list(running), _LOOK_SECONDS, return_when="FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    yield running.pop(future), _outcome(future)
    except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
        raise StatewiseError(
            f"The scheduler at {address} was lost. Finished records are kept, and the same command will carry on."
        ) from error


class _Sealed:
    """Dask would search a dataclass for futures and keys, and rebuild it."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _work(sealed: _Sealed) -> Result:
    from distributed import get_worker

    return work(sealed.job, get_worker().state.nthreads)


def _outcome(future: Any) -> Result:
    from distributed import KilledWorker

    try:
        return future.result()
    except (OSError, CancelledError):
        raise
    except KilledWorker:
        return Result.failure(DIED)
    except Exception as error:
        return Result.failure(
            f"A worker could not run it. Is statewise installed there? {type(error).__name__}: {error}"
        )
