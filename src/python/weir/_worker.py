"""A worker process. It serves one executor."""

import sys
import traceback
from collections.abc import Callable
from typing import Any

from . import _core, _wire

_FUNCTIONS_KEPT = 1024

Answer = tuple[int, list[Any]]


class _Worker:
    def __init__(self, setup: _wire.Parcel) -> None:
        self._functions: dict[_wire.Parcel, Callable[..., Any]] = {}
        self._is_set_up = False
        self._failure: Answer | None = None
        self._set_up(_wire.fetch(setup))

    def _set_up(self, data: bytes | None) -> None:
        if data is None:
            return

        self._is_set_up = True
        try:
            class_names, initializer, initargs = _wire.load(data)
            _wire.main_class_names.update(class_names)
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

    def _unwrap(self, parcel: _wire.Parcel, data: bytes | None) -> Callable[..., Any] | None:
        data = data or _wire.fetch(parcel)
        if data is None:
            return None
        if len(self._functions) >= _FUNCTIONS_KEPT:
            self._functions.clear()
        function: Callable[..., Any] = self._functions.setdefault(parcel, _wire.load(data))
        return function

    def _call(self, view: memoryview) -> Answer:
        parcel, function, args, kwargs, enclosed = _wire.load(view)
        if not self._is_set_up and enclosed:
            self._set_up(enclosed[0])
            return self._call(view)
        if self._failure:
            return self._failure

        if parcel and self._is_set_up:
            function = self._functions.get(parcel) or self._unwrap(parcel, enclosed and enclosed[1])
        if function is None or not self._is_set_up:
            return _wire.LACKS_PARCEL, []

        result = function(*args, **kwargs)
        return _wire.RETURNED, _wire.dump(result, _wire.are_plain((result,)), homeward=True)

    def run(self, view: memoryview) -> Answer:
        try:
            return self._call(view)
        except BaseException as error:
            return _wire.RAISED, _describe(error)


def _describe(error: BaseException) -> list[Any]:
    """The exception is pickled apart, so that the traceback arrives even if it will not load."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))

    try:
        pieces = _wire.dump(error, homeward=True)
    except Exception as problem:
        pieces = _wire.dump(RuntimeError(f"cannot pickle the task's {error!r}: {problem}"))
    return _wire.dump((b"".join(pieces), text), is_plain=True)


def main(setup: _wire.Parcel, argv: list[str]) -> None:
    sys.argv = argv

    # What a task prints just before it crashes is what its author most wants to see.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    _core.serve(_Worker(setup).run)
