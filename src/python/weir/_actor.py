"""Actors: an object that lives in a worker of its own.

The first call constructs it. Every later call depends on that one, and so fails if it has failed.
If the actor may restart, that call's result is all that it takes to construct it again, which the
next call thereby brings to the new worker.
"""

from __future__ import annotations

import time
import weakref
from types import TracebackType
from typing import Any

from . import _core, _link, _wire
from ._call import Call, Shortcut, Travels
from ._errors import WeirError
from ._future import Future, Owner
from ._link import Link
from ._options import Options
from ._pickling import Names

# Another node learns of a new actor with the next heartbeat.
_NEWS_SECONDS = 5

_by_name: weakref.WeakValueDictionary[str, Line] = weakref.WeakValueDictionary()


class Line:
    """One process's way to an actor, which lasts while any process has one."""

    def __init__(
        self, link: Link, owner: object, queue: _core.Queue, name: str, options: Options
    ) -> None:
        self.link = link
        self.owner = owner  # the executor, which must not be dropped meanwhile
        self.queue: _core.Queue | None = queue
        self.name = name
        self.options = options
        self.names: Names = {}  # the globals that its methods use
        self.construction: Future[Any] | None = None
        self.shortcuts: dict[str, Shortcut] = {}
        _by_name[name] = self

    def call(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Future[Any]:
        session = self.link.session
        if self.queue is None:
            raise RuntimeError("this handle to the actor has been closed")
        if (shortcut := self.shortcuts.get(method)) and (
            future := session.submit_by(shortcut, args, kwargs)
        ):
            return future

        try:
            call: Call = session.encoder.encode_method(self.queue, method, args, kwargs, self.names)
        except Exception as error:
            return session.finished(None, error)

        if self.construction:
            call.needs += (self.construction,)
        else:
            self.names = call.plan.names
        future = session.submit(call)
        if self.construction and (shortcut := session.shortcut(call)):
            self.shortcuts[method] = shortcut
        return future

    def construct(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.construction = self.call(
            _wire.CONSTRUCT, (cls, args, kwargs, self.options.restarts > 0), {}
        )


class Actor(Travels):
    """A handle to an actor. Calling one of its methods gives a Future.

    The calls of one handle run one at a time, in order. The actor ends when they are done and its
    last handle has gone: been dropped, or left its `with` block.
    """

    def __init__(self, line: Line) -> None:
        self._line = line

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(
                f"a handle passes on only the public methods of an actor, and not {name}"
            )
        line = self._line

        def method(*args: Any, **kwargs: Any) -> Future[Any]:
            return line.call(name, args, kwargs)

        vars(self)[name] = method
        return method

    def __call__(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._line.call("__call__", args, kwargs)

    def __enter__(self) -> Actor:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._line.queue = None
        self._line.shortcuts.clear()

    def __repr__(self) -> str:
        return f"<weir.Actor {self._line.name}>"

    def _reduce_in_call(self, owner: Owner) -> Any:
        line = self._line
        if line.link.session is not owner:
            return self.__reduce__()
        return _arrive, (line.name, line.options, line.link.is_fixed, (line.construction,))

    def __reduce__(self) -> Any:
        # Whoever gets it must find it constructed.
        line = self._line
        if line.construction and (error := line.construction.exception()):
            raise error
        return _arrive, (line.name, line.options, line.link.is_fixed, None)


def join(link: Link, owner: object, name: str, options: Options) -> Line:
    return Line(link, owner, link.join_actor(name, options), name, options)


def look_up(link: Link, owner: object, name: str, options: Options) -> Actor:
    line = join(link, owner, name, options)
    line.construction = line.call(_wire.DESCRIBE, (), {})
    return Actor(line)


def _join_from_task(name: str, options: Options, is_fixed: bool) -> Line:
    link = _link.of_this_worker(is_fixed)
    end = time.monotonic() + _NEWS_SECONDS
    while True:
        try:
            return join(link, None, name, options)
        except WeirError:
            if time.monotonic() >= end or not link.report("status")["cluster"]:
                raise
        time.sleep(0.05)


def _arrive(name: str, options: Options, is_fixed: bool, construction: tuple[Any] | None) -> Actor:
    line = _by_name.get(name)
    if line is None or line.queue is None:
        line = _join_from_task(name, options, is_fixed)
        line.construction = (
            line.link.session.finished(construction[0])
            if construction
            else line.call(_wire.DESCRIBE, (), {})
        )
    return Actor(line)
