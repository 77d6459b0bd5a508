"""A reentrant lock that Ctrl-C cannot leave locked."""

from __future__ import annotations

import _thread
import sys
import threading
from typing import Any

_Base: Any = getattr(_thread, "RLock")


class _Guarded(_Base):  # type: ignore[misc]
    """From Python 3.14, a signal's handler can run just after an __enter__ that is written in C,
    and before the `with` statement would call __exit__."""

    def __enter__(self) -> None:
        try:
            self.acquire()
        except BaseException:
            if self._is_owned():
                self.release()
            raise


def new_lock() -> threading.RLock:
    lock: threading.RLock = (_Guarded if sys.version_info >= (3, 14) else _Base)()
    return lock
