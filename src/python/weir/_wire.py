"""What passes between an executor and its workers.

A task's input is a pickle of (PickleRef, function, args, kwargs), and its output one of the result.
A pickle is a list of pieces, in which a large buffer is the caller's own and not a copy.
"""

import dataclasses
import functools
import pickle
import socket
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle

# A task's code.
RETURNED, RAISED, LACKS_PICKLE, INITIALIZER_FAILED = range(4)

_PROTOCOL = 5
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})

# In a worker, the globals of __main__ as the initializer left them.
initialized: dict[str, Any] = {}


def _initialize(namespaces: list[dict[str, Any]]) -> None:
    for namespace in namespaces:
        if namespace.get("__name__") == "__main__":
            namespace.update(initialized)


class _Pieces(list[Any]):
    write = list.append


class _Namespaces:
    """Pickled last, it hands the globals that the pickle's functions got to _initialize()."""

    def __init__(self, pickler: Any) -> None:
        self._namespaces = pickler.globals_ref

    def __reduce__(self) -> tuple[Any, ...]:
        return _initialize, (list(self._namespaces.values()),)


# The classes that have gone by value: in the caller by their tokens, and in a worker the reverse.
_sent_classes: dict[int, type] = {}
_class_tokens: dict[type, int] = {}


def _sent_class(token: int) -> type:
    return _sent_classes[token]


def _fill_class_once(cls: type, state: tuple[int, Any, Any]) -> None:
    """cloudpickle would fill it in again for each task, and so undo what the last one stored."""
    token, fill, attributes = state
    if cls not in _class_tokens:
        fill(cls, attributes)
        _class_tokens[cls] = token


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


# Module dataclasses compares these by identity.
_MARKS = {
    id(getattr(dataclasses, name)): name
    for name in ("MISSING", "_FIELD", "_FIELD_CLASSVAR", "_FIELD_INITVAR")
}


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    is_result = False

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._reduce_class(value)
        if id(value) in _MARKS:
            return getattr, (dataclasses, _MARKS[id(value)])
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, getattr(value, "cache_parameters")())

        # Only multiprocessing knows how to pass a descriptor.
        if isinstance(value, (Connection, socket.socket)):
            return pickle.loads, (bytes(ForkingPickler.dumps(value)),)
        return super().reducer_override(value)

    def _reduce_class(self, cls: type) -> Any:
        if self.is_result and cls in _class_tokens:
            return _sent_class, (_class_tokens[cls],)

        reduced = super().reducer_override(cls)
        if self.is_result or reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, arguments, attributes, _, _, fill = reduced
        _sent_classes[id(cls)] = cls
        return make, arguments, (id(cls), fill, attributes), None, None, _fill_class_once


def dump(value: Any, is_plain: bool = False, is_result: bool = False) -> list[Any]:
    pieces = _Pieces()
    if is_plain:
        pickle.dump((value, None), pieces, _PROTOCOL)
    else:
        pickler = _Pickler(pieces, _PROTOCOL)
        pickler.is_result = is_result
        pickler.dump((value, None if is_result else _Namespaces(pickler)))
    return pieces


def dump_bytes(value: Any) -> bytes:
    return b"".join(dump(value))


def load(data: bytes | memoryview) -> Any:
    return pickle.loads(data)[0]


def are_plain(values: Any) -> bool:
    """Whether the standard pickler, which starts much faster, will do."""
    return _PLAIN.issuperset(map(type, values))
