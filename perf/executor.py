"""weir.Executor beside ProcessPoolExecutor: the same calls, in turn, for several rounds.

Run it with: make python && PYTHONPATH=build/python python3 perf/executor.py
"""

import collections
import statistics
import time
from concurrent.futures import Executor, ProcessPoolExecutor

import weir

ROUNDS = 9
SLICE_SECONDS = 0.3
WINDOW = 512
PAYLOAD = bytes(range(64))


def echo(value: bytes) -> bytes:
    return value


def round_trip_us(executor: Executor) -> float:
    samples = []
    end = time.perf_counter() + SLICE_SECONDS
    while (start := time.perf_counter()) < end:
        assert executor.submit(echo, PAYLOAD).result() == PAYLOAD
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def tasks_per_second(executor: Executor) -> float:
    start = time.perf_counter()
    futures = collections.deque(executor.submit(echo, PAYLOAD) for _ in range(WINDOW))
    count = 0
    while futures:
        assert futures.popleft().result() == PAYLOAD
        count += 1
        if time.perf_counter() - start < SLICE_SECONDS:
            futures.append(executor.submit(echo, PAYLOAD))
    return count / (time.perf_counter() - start)


def main() -> None:
    # The standard one forks its workers at its first task, which must come before any thread.
    with ProcessPoolExecutor(2) as standard:
        standard.submit(echo, PAYLOAD).result()
        with weir.Executor(2) as ours:
            for measure, target in (round_trip_us, "at most 0.2"), (tasks_per_second, "at least 5"):
                rounds = [(measure(ours), measure(standard)) for _ in range(ROUNDS + 1)][1:]
                ratios = [one / other for one, other in rounds]
                print(
                    f"{measure.__name__}: weir {statistics.median(r[0] for r in rounds):.0f},"
                    f" ProcessPoolExecutor {statistics.median(r[1] for r in rounds):.0f};"
                    f" ratio {statistics.median(ratios):.2f}"
                    f" ({min(ratios):.2f} to {max(ratios):.2f}; target: {target})"
                )


if __name__ == "__main__":
    main()
