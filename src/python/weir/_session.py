"""An executor's connection to its pool, and the thread that turns results into futures."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import itertools
import os
import sys
import threading
import time
import types
import weakref
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from . import _core, _errors, _pickle_file, _wire
from ._pickle_file import PickleRef

_LOOK_NS = 20_000_000
_ROOM_PAUSE_SECONDS = 0.002

_RETURN, _RAISE, _CANCEL, _SEND_AGAIN = range(4)

_BOOTSTRAP = (
    "import sys; sys.path[:] = {path!r}; import weir._worker as w; w.main({setup!r}, {argv!r})"
)


class Future(concurrent.futures.Future[Any]):
    """Whether it has started is the pool's to say, so these two ask."""

    def __init__(self, session: Session, queue: _core.Queue) -> None:
        super().__init__()
        self._session = session
        self._queue = queue
        self._function_data: bytes | None = None
        self._task = 0  # _core.submit() sets it, so that Ctrl-C cannot come in between

    def cancel(self) -> bool:
        return (self.cancelled() or self._session.withdraw(self)) and super().cancel()

    def running(self) -> bool:
        return self._session.has_started(self) and not self.done()


class Session:
    def __init__(self, pool: _core.Pool, setup: bytes) -> None:
        self._pool: _core.Pool | None = pool
        self._pid = os.getpid()
        self._setup = setup
        self._shelf = _pickle_file.PickleFile()  # released tests reach it by this name
        self._refs: weakref.WeakKeyDictionary[Any, tuple[PickleRef, bytes]]
        self._refs = weakref.WeakKeyDictionary()
        self._queues: dict[tuple[Any, ...], _core.Queue] = {}

        # The comment makes the command, and so the workers, this executor's alone.
        code = _BOOTSTRAP.format(
            path=[os.path.abspath(folder) for folder in sys.path],
            setup=self._shelf.add(setup),
            argv=[word[:1000] for word in sys.argv[:100]],
        )
        self._command = [sys.executable, "-c", f"{code} # {os.urandom(8).hex()}"]

        # Over the pool and the fields below. It is never held while a future's callbacks run.
        self._lock = threading.RLock()
        self._has_work = threading.Event()
        self._pending: dict[int, Future] = {}
        self._unsent: list[tuple[Future, bytes]] = []  # for the collector, when there is room
        self._tags = itertools.count()
        self._is_closing = False
        self._broken_by: BaseException | None = None

        self._thread = threading.Thread(target=self._collect, name="weir", daemon=True)
        self._thread.start()
        _sessions.add(self)

    # ---- Submitting

    def _open_pool(self) -> _core.Pool:
        if self._broken_by:
            raise BrokenProcessPool(str(self._broken_by)) from self._broken_by.__cause__
        if self._pool is None or self._is_closing:
            raise RuntimeError("cannot schedule new futures after shutdown")
        return self._pool

    def queue(self, terms: tuple[Any, ...]) -> _core.Queue:
        with self._lock:
            pool = self._open_pool()
            if terms not in self._queues:
                command = [os.fsencode(word) for word in self._command]
                try:
                    self._queues[terms] = _core.open_queue(pool, command, *terms)
                except _core.Error as error:
                    raise _errors.from_call(error) from None
            return self._queues[terms]

    def _function_ref(self, function: Callable[..., Any]) -> tuple[PickleRef | None, bytes | None]:
        """Only a plain function is sent once. Any other callable may have state that changes."""
        is_builtin = isinstance(function, types.BuiltinFunctionType)
        if not isinstance(function, types.FunctionType) and not (
            is_builtin and isinstance(getattr(function, "__self__", None), types.ModuleType)
        ):
            return None, None

        if function not in self._refs:
            data = _wire.dump_bytes(function)
            with self._lock:
                self._open_pool()
                self._refs[function] = self._shelf.add(data), data
        return self._refs[function]

    def submit(
        self, queue: _core.Queue, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Future:
        if os.getpid() != self._pid:
            raise RuntimeError("this executor belongs to the parent process")
        while type(function) is functools.partial:
            args, kwargs = function.args + args, function.keywords | kwargs
            function = function.func

        future = Future(self, queue)
        try:
            ref, future._function_data = self._function_ref(function)
            call = ref, None if ref else function, args, kwargs
            is_plain = bool(ref) and _wire.are_plain(args) and _wire.are_plain(kwargs.values())
            pieces = _wire.dump(call, is_plain)
        except Exception as error:
            self._open_pool()
            future.set_exception(error)
            return future

        while not self._send(future, pieces, self._open_pool):
            # A callback cannot wait for room that only its own thread would make.
            if threading.current_thread() is self._thread:
                self._unsent.append((future, b"".join(pieces)))
                break
            time.sleep(_ROOM_PAUSE_SECONDS)
        return future

    def _send(self, future: Future, pieces: list[Any], pool: Callable[[], _core.Pool]) -> bool:
        """Returns False if the pool has no room for now."""
        with self._lock:
            handle, tag = pool(), next(self._tags)
            is_alone = not self._pending
            try:
                self._pending[tag] = future
                _core.submit(handle, future._queue, tag, pieces, future)
                return True
            except _core.Error as error:
                code, failure = error.args[0], _errors.from_call(error)
            finally:
                if not future._task:
                    self._pending.pop(tag, None)
                if not self._has_work.is_set():
                    self._has_work.set()

        if code == _core.EAGAIN or (code == _core.EFULL and not is_alone):
            return False
        if code == _core.ECLOSED:
            raise failure
        future.set_exception(failure)
        return True

    def withdraw(self, future: Future) -> bool:
        with self._lock:
            return self._pool is not None and _core.cancel(self._pool, future._task, False)

    def has_started(self, future: Future) -> bool:
        with self._lock:
            return self._pool is not None and _core.has_started(self._pool, future._task)

    # ---- Collecting

    def _take(self, status: int, code: int, message: bytes, output: memoryview) -> tuple[int, Any]:
        """Copies a result out of the pool's memory. _settle() gets it once that is released."""
        if status == _core.FAILED and code == _wire.LACKS_PICKLE:
            return _SEND_AGAIN, bytes(output)
        if status == _core.CANCELLED:
            return _CANCEL, None

        try:
            return _RETURN, self._read(status, code, message, output)
        except BaseException as error:
            # Its traceback would keep a view of the pool's memory.
            output.release()
            return _RAISE, error.with_traceback(None)

    def _settle(self, tag: int, outcome: tuple[int, Any]) -> None:
        future = self._pending.pop(tag)
        step, value = outcome
        if step == _RETURN:
            future.set_result(value)
        elif step == _RAISE:
            future.set_exception(value)
        elif step == _CANCEL:
            concurrent.futures.Future.cancel(future)
            future.set_running_or_notify_cancel()
        else:
            future._task = 0
            call = value, self._setup, future._function_data
            self._unsent.append((future, b"".join(_wire.dump(call, is_plain=True))))

    def _read(self, status: int, code: int, message: bytes, output: memoryview) -> Any:
        if status == _core.DONE:
            return _wire.load(output)
        if status == _core.NOT_STARTED:
            self._broken_by = BrokenProcessPool(message.decode(errors="replace"))
            raise self._broken_by
        if status != _core.FAILED or not output:
            raise _errors.from_status(status, code, message.decode(errors="replace"))

        data, text = _wire.load(output)
        try:
            error: BaseException = _wire.load(data)
        except Exception as problem:
            error = _errors.TaskError(f"cannot unpickle the task's exception: {problem!r}")
        if code == _wire.INITIALIZER_FAILED:
            error = self._broken_by = BrokenProcessPool(f"the initializer raised {error!r}")
        raise error from _errors.RemoteTraceback(f'\n"""\n{text}"""')

    def _send_unsent(self, pool: _core.Pool) -> None:
        while self._unsent and self._send(self._unsent[0][0], [self._unsent[0][1]], lambda: pool):
            self._unsent.pop(0)

    def _collect(self) -> None:
        pool = self._pool
        assert pool is not None
        try:
            while not self._broken_by and (self._pending or self._unsent or self._await_work(pool)):
                _core.collect(pool, _LOOK_NS, self._take, self._settle)
                self._send_unsent(pool)
        except _core.Error as error:
            self._broken_by = BrokenProcessPool(error.args[1])
        except BrokenProcessPool as error:
            self._broken_by = error
        except BaseException as error:
            self._broken_by = BrokenProcessPool(f"a future's callback raised {error!r}")

        with self._lock:
            self._pool = None
        _core.disconnect(pool)
        self._shelf.close()
        for future in [*self._pending.values(), *(future for future, _ in self._unsent)]:
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                future.set_exception(self._broken_by)
            if future.cancelled():
                future.set_running_or_notify_cancel()

    def _await_work(self, pool: _core.Pool) -> bool:
        """Returns False when there will be no more. The next task often follows at once."""
        if not self._is_closing and _core.collect(pool, _LOOK_NS, self._take, self._settle):
            return True
        with self._lock:
            if self._pending or self._is_closing:
                return bool(self._pending)
            self._has_work.clear()
        self._has_work.wait()
        return bool(self._pending) or not self._is_closing

    # ---- Ending

    def close(self, wait: bool, cancel_waiting: bool = False, cancel_running: bool = False) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            self._is_closing = True
            self._has_work.set()

            # From the newest, so that none starts in the place of one that has been ended.
            futures = [*self._pending.copy().values()][::-1] if cancel_waiting else []
            if cancel_running and self._pool is not None:
                for future in futures:
                    _core.cancel(self._pool, future._task, True)
        for future in futures:
            future.cancel()

        if wait and threading.current_thread() is not self._thread:
            self._thread.join()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _close_all() -> None:
    """The interpreter waits for pending futures, unless it is ending of Ctrl-C."""
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for session in list(_sessions):
        session.close(True, interrupted, interrupted)


threading._register_atexit(_close_all)  # type: ignore[attr-defined]
