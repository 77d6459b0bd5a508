"""How a function is sent once.

In place of a plain function the input has a reference: the function's own pickle if that is short,
and else where to fetch it. The executor writes such pickles to an unnamed file, which workers read
through /proc. A worker that cannot, as on another host, hands the input back, and the task is sent
again as (that input, the set-up's pickle, the function's).
"""

import hashlib
import os
from collections import OrderedDict

from . import _core

# A pickle, or (digest, path, offset, size).
PickleRef = bytes | tuple[str, str, int, int]

_SHORT_SIZE = 100
_PICKLES_MAX = 1024


class PickleFile:
    """The executor's file of pickles. After a thousand it starts again, but for the first."""

    def __init__(self) -> None:
        self._fd = _core.memfd_create("weir-functions")
        self._path = f"/proc/{os.getpid()}/fd/{self._fd}"
        self._end = 0
        self._refs: OrderedDict[str, tuple[str, str, int, int]] = OrderedDict()

    def add(self, data: bytes) -> PickleRef:
        """The first is the set-up, which has a key in it, and so is never sent inline."""
        if self._refs and len(data) <= _SHORT_SIZE:
            return data

        digest = hashlib.blake2b(data, digest_size=16).hexdigest()
        if digest not in self._refs:
            os.pwrite(self._fd, data, self._end)
            self._refs[digest] = (digest, self._path, self._end, len(data))
            self._end += len(data)
        ref = self._refs[digest]

        # Workers find that what they fetch has the wrong digest, and ask for the pickle itself.
        if len(self._refs) > _PICKLES_MAX:
            self._end = next(iter(self._refs.values()))[3]
            self._refs = OrderedDict([next(iter(self._refs.items()))])
        return ref

    def close(self) -> None:
        os.close(self._fd)


def fetch(ref: PickleRef) -> bytes | None:
    if isinstance(ref, bytes):
        return ref

    # On another host the path is some other process's, so it is read only if it has our name.
    digest, path, offset, size = ref
    try:
        if not os.readlink(path).startswith("/memfd:weir-functions"):
            return None
        with open(path, "rb") as file:
            file.seek(offset)
            data = file.read(size)
    except OSError:
        return None
    return data if hashlib.blake2b(data, digest_size=16).hexdigest() == digest else None
