"""Says so when an executor's work waits for what may never come."""

from __future__ import annotations

import json
import logging
import time

from . import _core

_INTERVAL_SECONDS = 2
PATIENCE_SECONDS = 2 * _INTERVAL_SECONDS

IDLE_HOLDERS = "nothing is running, so actors or groups hold the rest"


def warn(message: str) -> None:
    logging.getLogger("weir").warning("weir: %s", message)


def is_idle(pool: _core.Pool) -> bool:
    workers = json.loads(_core.report(pool, "status"))["workers"]
    return all(worker["state"] == "idle" for worker in workers)


class Watch:
    def __init__(self, pool: _core.Pool, is_private: bool) -> None:
        self._pool = pool
        self._is_private = is_private
        self._due_at = time.monotonic() + _INTERVAL_SECONDS
        self._suspect = 0
        self._reported = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def check(self, task: int) -> None:
        """`task` is the oldest that is unfinished. It must be stuck at two checks in a row."""
        self._due_at = time.monotonic() + _INTERVAL_SECONDS
        why = self._why_stuck(task) if task and task != self._reported else None
        if why and task == self._suspect:
            warn(f"a task is {why}")
            self._reported = task
        self._suspect = task if why else 0

    def _why_stuck(self, task: int) -> str | None:
        _, reason, why = _core.inspect(self._pool, task, True)
        if reason == _core.WAITS_INFEASIBLE:
            return f"{why}; it waits until that changes"
        is_short = reason in (_core.WAITS_FOR_RESOURCES, _core.WAITS_FOR_GROUP)
        return (
            f"{why}; {IDLE_HOLDERS}"
            if self._is_private and is_short and is_idle(self._pool)
            else None
        )
