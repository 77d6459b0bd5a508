"""One map sends a large argument once, however many of its items have it."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable
from typing import Any

from . import _core, _wire
from ._call import Snapshot
from ._capture import is_plain_function
from ._future import Future
from ._pickling import CallPickler
from ._session import Session

_REMEMBERED_MAX = 16


class Repeats:
    """An argument is shared if it is large, and is in the first task or has been seen before."""

    def __init__(self, session: Session, iterables: tuple[Iterable[Any], ...]) -> None:
        self._session = session
        self._is_first = True

        # With any other kind, the caller's code runs between items and may change them.
        self.is_passive = all(
            type(each) in (list, tuple, range, itertools.repeat) for each in iterables
        )

        # By id, the latest arguments. Each has its snapshot; False if it is small; or None so far.
        self._seen: dict[int, tuple[Any, Snapshot | bool | None]] = {}

    def replace(self, values: Iterable[Any]) -> tuple[Any, ...]:
        self._forget_dead()
        return tuple(map(self._replace, values))

    def end_item(self) -> None:
        self._is_first = False

    def _forget_dead(self) -> None:
        """An argument that nothing else refers to cannot come again, and may be large."""
        for key in [key for key, entry in self._seen.items() if sys.getrefcount(entry[0]) <= 2]:
            del self._seen[key]

    def _replace(self, value: Any) -> Any:
        if _core.encode_plain(value) or isinstance(value, Future) or is_plain_function(value):
            return value

        is_known = id(value) in self._seen
        _, shared = self._seen.pop(id(value), (None, None))
        if (
            shared is not False
            and (is_known or self._is_first)
            and not (shared and self.is_passive)
        ):
            shared = self._share(value, shared if isinstance(shared, Snapshot) else None)

        if len(self._seen) >= _REMEMBERED_MAX:
            del self._seen[next(iter(self._seen))]
        self._seen[id(value)] = value, shared
        return shared or value

    def _share(self, value: Any, last: Snapshot | None) -> Snapshot | bool:
        pickler = CallPickler(has_buffers=True)
        try:
            pieces = pickler.pieces_of(value)
            if _wire.size_of(pieces) < _core.LARGE_SIZE:
                return False
            if last and self._session.store.has_bytes(last.future, pieces):
                return last
            return Snapshot(self._session.put(pieces, pickler.names))
        except Exception:
            return False  # it goes with the call, which will say what is wrong, if anything is
