"""Jobs on this machine's cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import islice
from typing import Any

from statewise.batch.job import Job, Result, work

ATTEMPTS = 3
DIED = "Its worker died each time it was tried, perhaps for want of memory. Try fewer workers."


def on_cores(jobs: Iterator[Job], workers: int, threads: int) -> Generator[tuple[Job, Result], None, None]:
    """Results as they come. Each worker is a pool of its own, because a death breaks a whole pool."""
    context = multiprocessing.get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    running: dict[Future[Result], tuple[ProcessPoolExecutor, Job, int]] = {}

    def start(pool: ProcessPoolExecutor | None, job: Job, attempt: int = 1) -> None:
        pool = pool or ProcessPoolExecutor(1, context, _begin, (watched,))
        try:
            running[pool.submit(work, job, threads)] = pool, job, attempt
        except BrokenProcessPool:  # it died between jobs
            start(None, job, attempt)

    try:
        for job in islice(jobs, workers):
            start(None, job)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, job, attempt = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                if died and attempt < ATTEMPTS:
                    start(None, job, attempt + 1)
                    continue
                if (following := next(jobs, None)) is not None:
                    start(pool, following)
                else:
                    pool.shutdown(wait=False)
                yield job, Result.failure(DIED) if died else future.result()
    finally:
        held.close()
        for pool, _, _ in running.values():
            pool.shutdown()


def _begin(watched: Any) -> None:
    """Set a worker up to end when the coordinator does, however that happens, and to start no idle threads."""

    def end_with_coordinator() -> None:
        with suppress(EOFError, OSError):
            watched.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threading.Thread(target=end_with_coordinator, daemon=True).start()
