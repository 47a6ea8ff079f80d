"""How numerical work is compiled and spread over cores."""

import os
import stat
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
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
    return compiled(function)


def vector_kernel(function: Function) -> Function:
    """As `kernel`, and let sums be reordered into SIMD registers. NaN and infinity keep their meaning.

    It must neither call a kernel nor be called by one: numba would then order its sums differently in the process that
    compiles it and in those that load it.
    """
    return compiled(function, fastmath={"reassoc", "contract", "nsz"})


def compiled(function: Function, **options: Any) -> Function:
    """A kernel with further options for numba."""
    options = {"nogil": True, "error_model": "numpy"} | options
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home folder can be written to, as on many cluster nodes
        return numba.njit(cache=_cache_in_temporary_folder(), **options)(function)


def _cache_in_temporary_folder() -> bool:
    """numba runs what it finds in its cache, so the folder is used only if nobody else can write to it."""
    if not hasattr(os, "getuid"):
        return False
    folder = Path(tempfile.gettempdir(), f"statewise-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if private := status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700:
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = str(folder)
    return private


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
    # ArviZ and pandas silence warnings for a moment. Two threads that do so at once can leave them silenced for good.
    with warnings.catch_warnings():
        try:
            return list(pool.map(work, jobs))
        finally:
            pool.shutdown(cancel_futures=True)
