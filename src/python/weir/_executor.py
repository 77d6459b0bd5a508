"""The executor, and its options."""

from __future__ import annotations

import concurrent.futures
import copy
import dataclasses
import itertools
import multiprocessing
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from . import _core, _errors, _wire
from ._session import Session

_P = ParamSpec("_P")
_T = TypeVar("_T")

Amounts = str | Mapping[str, float | str]


def _list_amounts(amounts: Amounts | None) -> str | None:
    if amounts is None or isinstance(amounts, str):
        return amounts
    return ",".join(f"{name}={amount}" for name, amount in amounts.items())


def _run_chunk(function: Callable[..., _T], chunk: list[tuple[Any, ...]]) -> list[_T]:
    return [function(*args) for args in chunk]


@dataclasses.dataclass(frozen=True)
class _Options:
    needs: Amounts | None
    class_name: str | None
    cap: int | None
    priority: int
    retries: int
    time_limit: float | None
    strategy: str | None
    on: str | None


class Executor(concurrent.futures.Executor):
    """Runs calls in the worker processes of a Weir pool.

    The arguments up to `max_tasks_per_child` are those of ProcessPoolExecutor; `mp_context` is
    ignored. It launches a private pool, with `resources` and `settings` as for `weir start`, unless
    `pool` names one that is running. The rest apply to each task; see `options()`.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: object = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_tasks_per_child: int | None = None,
        pool: str | None = None,
        resources: Amounts | None = None,
        settings: Mapping[str, object] | None = None,
        needs: Amounts | None = None,
        class_name: str | None = None,
        cap: int | None = None,
        priority: int = 0,
        retries: int = 0,
        time_limit: float | None = None,
        strategy: str | None = None,
        on: str | None = None,
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        if max_tasks_per_child is not None and not isinstance(max_tasks_per_child, int):
            raise TypeError("max_tasks_per_child must be an integer")
        if max_tasks_per_child is not None and max_tasks_per_child <= 0:
            raise ValueError("max_tasks_per_child must be >= 1")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if pool is not None and (resources or settings):
            raise ValueError("resources and settings are for a private pool, and not with pool=")

        # A manager's proxy among the arguments needs the key in order to be unpickled.
        setup = _wire.dump_bytes((initializer, tuple(initargs)))
        setup = _wire.dump_bytes((bytes(multiprocessing.current_process().authkey), setup))
        try:
            if pool is None:
                handle = _launch(max_workers, resources, settings)
            else:
                handle = _core.connect(pool)
        except _core.Error as error:
            raise _errors.from_call(error) from None

        self._session = Session(handle, setup)
        self._root: Executor | None = None
        weakref.finalize(self, self._session.close, False).atexit = False

        # In a pool that others use, max_workers is a cap on a class of this executor's own.
        self._max_workers = max_workers or os.cpu_count() or 1
        self._tasks_per_worker = max_tasks_per_child or 0
        self._shared_cap = max_workers if pool is not None else None
        if self._shared_cap and class_name is None:
            class_name = f"python-{os.getpid()}-{id(self):x}"
        self._use(_Options(needs, class_name, cap, priority, retries, time_limit, strategy, on))

    def _use(self, options: _Options) -> None:
        if options.time_limit is not None and not options.time_limit > 0:
            raise ValueError("time_limit must be greater than 0")
        if options.cap is not None and options.cap <= 0:
            raise ValueError("cap must be greater than 0")

        self._options = options
        self._queue = self._session.queue(
            (
                _list_amounts(options.needs),
                options.class_name,
                min(filter(None, [options.cap, self._shared_cap]), default=0),
                options.priority,
                options.retries,
                int(min(options.time_limit or 0, 1e9) * 1e9),
                self._tasks_per_worker,
                options.strategy,
                options.on,
            )
        )

    def options(self, **changes: Any) -> Executor:
        """Returns this executor with other options for its tasks. The two share their workers,
        and shutting either down shuts down both.

        needs       what a task holds while it runs: {"gpu": 0.25} or "cpu=2,memory=1G"
        class_name  the class whose cap and fair share it counts under
        cap         at most this many tasks of the class run at once
        priority    a higher one starts first
        retries     how many more times to run a task that crashed or timed out
        time_limit  seconds after which an attempt is ended
        strategy, on    where it runs in a cluster
        """
        view = copy.copy(self)
        view._root = self._root or self
        view._use(dataclasses.replace(self._options, **changes))
        return view

    def submit(
        self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> concurrent.futures.Future[_T]:
        """Schedules fn(*args, **kwargs). The arguments are pickled before it returns."""
        return self._session.submit(self._queue, fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., _T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **more: Any,
    ) -> Iterator[_T]:
        """Like map(), with every call submitted at once, `chunksize` to a task."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, **more)

        calls = zip(*iterables)
        chunks = iter(lambda: list(itertools.islice(calls, chunksize)), [])
        lists = super().map(_run_chunk, itertools.repeat(fn), chunks, timeout=timeout, **more)
        return (result for results in lists for result in results)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more work, and lets go of the pool when what is pending is done."""
        self._session.close(wait, cancel_futures)

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_val: BaseException | None,
        exc_tb: TracebackType | None,
    ) -> None:
        # The workers are not in the terminal's process group, so Ctrl-C has not reached them.
        interrupted = isinstance(exc_val, KeyboardInterrupt)
        self._session.close(True, interrupted, interrupted)


def _launch(
    max_workers: int | None, resources: Amounts | None, settings: Mapping[str, object] | None
) -> _core.Pool:
    words = [f"resources=cpu={max_workers}", f"workers={max_workers}"] if max_workers else []
    words += [f"resources={_list_amounts(resources) or ''}"]

    # What a worker has imported and set up is worth keeping.
    words += ["idle_timeout=1h", *(f"{key}={value}" for key, value in (settings or {}).items())]
    return _core.launch([os.fsencode(word) for word in words])
