from collections.abc import Callable
from typing import Any, NewType

Pool = NewType("Pool", object)
Queue = NewType("Queue", object)

class Error(Exception): ...

VERSION: str
EAGAIN: int
ECLOSED: int
EFULL: int
EINVAL: int
ELIMIT: int
DONE: int
FAILED: int
CRASHED: int
TIMED_OUT: int
CANCELLED: int
NOT_STARTED: int

def connect(name: str, /) -> Pool: ...
def launch(settings: list[bytes], /) -> Pool: ...
def disconnect(pool: Pool, /) -> None: ...
def open_queue(
    pool: Pool,
    worker: list[bytes],
    needs: str | None,
    class_name: str | None,
    cap: int,
    priority: int,
    retries: int,
    timeout_ns: int,
    tasks_per_worker: int,
    strategy: str | None,
    on: str | None,
    /,
) -> Queue: ...
def submit(pool: Pool, queue: Queue, tag: int, pieces: list[Any], future: object, /) -> None: ...
def collect(
    pool: Pool,
    timeout_ns: int,
    take: Callable[[int, int, bytes, memoryview], Any],
    settle: Callable[[int, Any], None],
    /,
) -> int: ...
def cancel(pool: Pool, task: int, even_running: bool, /) -> bool: ...
def has_started(pool: Pool, task: int, /) -> bool: ...
def memfd_create(name: str, /) -> int: ...
def serve(handler: Callable[[memoryview], tuple[int, list[Any]]], /) -> None: ...
