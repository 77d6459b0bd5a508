"""A worker process. It serves one executor."""

import io
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from . import _core, _pickle_file, _wire
from ._pickle_file import PickleRef

_FUNCTIONS_KEPT = 1024

Answer = tuple[int, list[Any]]


class _Worker:
    def __init__(self, setup: PickleRef) -> None:
        self._functions: dict[PickleRef, Callable[..., Any]] = {}
        self._pid = os.getpid()
        self._is_set_up = False
        self._failure: Answer | None = None
        self._set_up(_pickle_file.fetch(setup))

    def _set_up(self, data: bytes | None) -> None:
        if data is None:
            return

        self._is_set_up = True
        try:
            multiprocessing.current_process().authkey, rest = _wire.load(data)
            initializer, initargs = _wire.load(rest)
            if initializer is not None:
                initializer(*initargs)
        except BaseException as error:
            self._failure = _wire.INITIALIZER_FAILED, _describe(error)
            return

        # Each pickle of __main__'s code has globals of its own, but must see what this has set.
        while hasattr(initializer, "func"):
            initializer = initializer.func
        namespace = getattr(initializer, "__globals__", {})
        if namespace.get("__name__") == "__main__":
            _wire.initialized.update(namespace)

    def _load_function(self, ref: PickleRef, data: bytes | None) -> Callable[..., Any] | None:
        data = data or _pickle_file.fetch(ref)
        if data is None:
            return None
        if len(self._functions) >= _FUNCTIONS_KEPT:
            self._functions.clear()
        function: Callable[..., Any] = self._functions.setdefault(ref, _wire.load(data))
        return function

    def _call(self, view: memoryview) -> Answer:
        call, data = _wire.load(view), None
        if len(call) == 3:
            original, setup, data = call
            if not self._is_set_up:
                self._set_up(setup)
            call = _wire.load(original)
        if self._failure:
            return self._failure

        ref, function, args, kwargs = call
        if ref and self._is_set_up:
            function = self._functions.get(ref) or self._load_function(ref, data)
        if function is None or not self._is_set_up:
            return _wire.LACKS_PICKLE, [view]

        result = function(*args, **kwargs)
        return _wire.RETURNED, _wire.dump(result, _wire.are_plain((result,)), is_result=True)

    def run(self, view: memoryview) -> Answer:
        try:
            return self._call(view)
        except BaseException as error:
            # In a child that the task has forked, it ends the process as it would a program.
            if os.getpid() != self._pid:
                sys.stdout.flush()
                code = error.code if isinstance(error, SystemExit) else 1
                os._exit(code if isinstance(code, int) else code is not None)
            return _wire.RAISED, _describe(error)


def _describe(error: BaseException) -> list[Any]:
    """The exception is pickled apart, so that the traceback arrives even if it will not load."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))

    try:
        pieces = _wire.dump(error, is_result=True)
    except Exception as problem:
        pieces = _wire.dump(RuntimeError(f"cannot pickle the task's {error!r}: {problem}"))
    return _wire.dump((b"".join(pieces), text), is_plain=True)


def main(setup: PickleRef, argv: list[str]) -> None:
    sys.argv = argv

    # What a task prints just before it crashes is what its author most wants to see.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    _core.serve(_Worker(setup).run)
