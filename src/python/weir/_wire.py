"""What passes between an executor and its workers.

A task's input is a pickle of (function, args, kwargs), and its output one of the result. A pickle
is a list of pieces, in which a large buffer is the caller's own and not a copy.

In place of a plain function the input has its parcel: the function's own pickle if that is short,
and else where to fetch it. The executor writes such pickles to an unnamed file, which workers read
through /proc. A worker that cannot, as on another host, says so, and the task is sent again with
the pickles in it.
"""

import hashlib
import os
import pickle
import sys
from collections import OrderedDict
from typing import Any

import cloudpickle

# A task's code.
RETURNED, RAISED, LACKS_PARCEL, INITIALIZER_FAILED = range(4)

# A pickle, or (digest, path, offset, size).
Parcel = bytes | tuple[str, str, int, int]

_PROTOCOL = 5
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_SHORT_SIZE = 100
_SHELVED_MAX = 1024

# In a worker, the globals of __main__ as the initializer left them.
initialized: dict[str, Any] = {}


def _initialize(namespaces: list[dict[str, Any]]) -> None:
    for namespace in namespaces:
        if namespace.get("__name__") == "__main__":
            namespace.update(initialized)


def _main_class(name: str) -> Any:
    return getattr(sys.modules["__main__"], name)


class _Pieces(list[Any]):
    write = list.append


class _Namespaces:
    """Pickled last, it hands the globals that the pickle's functions got to _initialize()."""

    def __init__(self, pickler: Any) -> None:
        self._namespaces = pickler.globals_ref

    def __reduce__(self) -> tuple[Any, ...]:
        return _initialize, (list(self._namespaces.values()),)


class _HomewardPickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    """Names the caller's own classes, where cloudpickle would overwrite them with copies."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and value.__name__ in main_class_names:
            if value.__module__ == "__main__":
                return _main_class, (value.__name__,)
        return super().reducer_override(value)


# In a worker, the classes that the caller's __main__ had when the executor was made.
main_class_names: set[str] = set()


def dump(value: Any, is_plain: bool = False, homeward: bool = False) -> list[Any]:
    pieces = _Pieces()
    if is_plain:
        pickle.dump((value, None), pieces, _PROTOCOL)
    else:
        pickler = (_HomewardPickler if homeward else cloudpickle.CloudPickler)(pieces, _PROTOCOL)
        pickler.dump((value, None if homeward else _Namespaces(pickler)))
    return pieces


def load(data: bytes | memoryview) -> Any:
    return pickle.loads(data)[0]


def are_plain(values: Any) -> bool:
    """Whether the standard pickler, which starts much faster, will do."""
    return _PLAIN.issuperset(map(type, values))


class Shelf:
    """The executor's file of pickles. After a thousand it starts again, but for the first."""

    def __init__(self) -> None:
        self._fd = os.memfd_create("weir-functions")
        self._path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self._end = 0
        self._parcels: OrderedDict[str, tuple[str, str, int, int]] = OrderedDict()

    def add(self, data: bytes) -> Parcel:
        if len(data) <= _SHORT_SIZE:
            return data

        digest = hashlib.blake2b(data, digest_size=16).hexdigest()
        if digest not in self._parcels:
            os.pwrite(self._fd, data, self._end)
            self._parcels[digest] = (digest, self._path, self._end, len(data))
            self._end += len(data)
        parcel = self._parcels[digest]

        # Workers find that what they fetch has the wrong digest, and ask for the pickle itself.
        if len(self._parcels) > _SHELVED_MAX:
            self._end = next(iter(self._parcels.values()))[3]
            self._parcels = OrderedDict([next(iter(self._parcels.items()))])
        return parcel

    def close(self) -> None:
        os.close(self._fd)


def fetch(parcel: Parcel) -> bytes | None:
    if isinstance(parcel, bytes):
        return parcel

    # On another host the path is some other process's, so it is read only if it has our name.
    digest, path, offset, size = parcel
    try:
        if not os.readlink(path).startswith("/memfd:weir-functions"):
            return None
        with open(path, "rb") as shelf:
            shelf.seek(offset)
            data = shelf.read(size)
    except OSError:
        return None
    return data if hashlib.blake2b(data, digest_size=16).hexdigest() == digest else None
