"""How numerical work is compiled and spread over cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numba
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]
Progress: TypeAlias = Callable[[str], None]
"""Receives a short line on what a long job is doing now."""

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread limit", default=None)


def kernel(function: Function) -> Function:
    """Compile a function, keep it on disk for later processes, and let it run without the GIL."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def vector_kernel(function: Function) -> Function:
    """As `kernel`, and let sums be reordered into SIMD registers. NaN and infinity keep their meaning."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)


def threads() -> int:
    """How many threads a job may use: the innermost `limit_threads`, else STATEWISE_THREADS, else every core."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    chosen = os.environ.get("STATEWISE_THREADS", "")
    return _limit.get() or (int(chosen) if chosen.isdigit() else 0) or cores


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Keep the enclosed work to `count` threads."""
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread. Our matrices are small, and its sums would otherwise depend on the core count."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over `items` on every allowed thread, in order. Calls nested inside share those threads."""
    jobs, allowed = list(items), threads()
    workers = min(allowed, len(jobs))
    if workers <= 1:
        return [function(job) for job in jobs]

    def work(job: Item) -> Result:
        with limit_threads(allowed // workers):
            return function(job)

    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
