"""contender.py NAME: one round of one contender in Python, for bench.py."""

import collections
import contextlib
import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

WORKERS = 2
WINDOW = 512
SLICE_SECONDS = 0.5
GAP_SECONDS = 0.001
PAYLOAD = bytes(range(64))

# How to submit a task, and how to wait for the results of several.
Contender = tuple[Callable[[], Any], Callable[[list[Any]], list[bytes]]]


def echo(value: bytes) -> bytes:
    return value


def results_of(futures: list[Any]) -> list[bytes]:
    return [future.result() for future in futures]


def start_ray(ray: Any) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    return ray.init(num_cpus=WORKERS, logging_level="ERROR", log_to_driver=False,
                    include_dashboard=False, _node_ip_address="127.0.0.1")


@contextlib.contextmanager
def enter(name: str, module: Any) -> Iterator[Contender]:
    if name == "ray":
        with start_ray(module):
            remote = module.remote(echo)
            yield lambda: remote.remote(PAYLOAD), module.get
    elif name == "distributed":
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with module.Client(n_workers=WORKERS, silence_logs=50, **options) as client:
            yield lambda: client.submit(echo, PAYLOAD, pure=False), client.gather
    elif name == "multiprocessing":
        with module.Pool(WORKERS) as pool:
            yield lambda: pool.apply_async(echo, [PAYLOAD]), lambda tasks: [t.get() for t in tasks]
    else:
        with (module.Executor if name == "weir" else module.ProcessPoolExecutor)(WORKERS) as pool:
            yield lambda: pool.submit(echo, PAYLOAD), results_of


def cpu_seconds() -> float:
    """Of every process in the benchmark's namespace."""
    total = 0.0
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid() gives
    return total


def round_trips(contender: Contender, gap_seconds: float) -> dict[str, float]:
    submit, collect = contender
    samples = []
    end = time.perf_counter() + SLICE_SECONDS
    while time.perf_counter() < end:
        if gap_seconds:
            time.sleep(gap_seconds)
        start = time.perf_counter_ns()
        assert collect([submit()]) == [PAYLOAD]
        samples.append(time.perf_counter_ns() - start)

    samples.sort()
    return {"p50_ns": samples[len(samples) // 2], "p99_ns": samples[len(samples) * 99 // 100]}


def throughput(contender: Contender) -> dict[str, float]:
    submit, collect = contender
    batch = WINDOW // 8
    start = time.perf_counter()
    batches = collections.deque([submit() for _ in range(batch)] for _ in range(8))
    count = 0
    while batches:
        assert collect(batches.popleft()) == [PAYLOAD] * batch
        count += batch
        if time.perf_counter() - start < SLICE_SECONDS:
            batches.append([submit() for _ in range(batch)])
    return {"per_second": count / (time.perf_counter() - start)}


def with_cpus(measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    cpu, start = cpu_seconds(), time.perf_counter()
    row = measure()
    return row | {"cpus_used": (cpu_seconds() - cpu) / (time.perf_counter() - start)}


def main(name: str) -> None:
    module = importlib.import_module(name)
    start = time.perf_counter_ns()

    with enter(name, module) as contender:
        assert contender[1]([contender[0]()]) == [PAYLOAD]
        rows: dict[str, dict[str, float]] = {"start": {"ns": time.perf_counter_ns() - start}}
        throughput(contender)
        rows["back_to_back"] = with_cpus(lambda: round_trips(contender, 0))
        rows["with_gaps"] = with_cpus(lambda: round_trips(contender, GAP_SECONDS))
        rows["throughput"] = with_cpus(lambda: throughput(contender))
    print(json.dumps(rows))


if __name__ == "__main__":
    main(sys.argv[1])
