"""python.py [ROUNDS]: weir.Executor beside what Python programs use instead, with two workers each.

With a contender's name in place of ROUNDS it runs one round of that one. Each starts afresh in each
round, and is warm before it is timed. A ratio is the median of the rounds' own ratios.
"""

import contextlib
import importlib
import importlib.util
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from bench import run_program, spread
from contender import PAYLOAD, WORKERS, echo, results_of, round_trips, start_ray, throughput

ARRAY_TASKS = 50
ITEMS = 50_000
CHUNK = 1000

Measures = dict[str, Callable[[], float]]

CONTENDERS = {
    "weir.Executor": "weir",
    "Ray": "ray",
    "joblib": "joblib",
    "multiprocessing.Pool": "multiprocessing",
    "ProcessPoolExecutor": "concurrent.futures",
}

# (key, heading, whether less is better, the peers to beat, by how much)
ROWS = [
    ("array", f"one 100 MB array to {ARRAY_TASKS} tasks, ms", True, ["Ray", "joblib"], 1.5),
    ("map", f"`map` over {ITEMS:,} small items, a second", False, ["joblib"], 2),
    ("chunks", f"the same in chunks of {CHUNK:,}", False, ["multiprocessing.Pool"], 1),
    ("submit", "`submit`, many in flight, a second", False, ["ProcessPoolExecutor"], 20),
    ("round trip", "round trip, p50, µs", True, ["ProcessPoolExecutor"], 15),
    ("actor", "actor calls, many in flight, a second", False, ["Ray"], 50),
    ("actor trip", "actor calls, one at a time, a second", False, ["Ray"], 50),
]


def square(number: int) -> int:
    return number * number


def sum_part(array: Any, part: int) -> float:
    return float(array.reshape(ARRAY_TASKS, -1)[part].sum())


class Echo:
    def echo(self, value: bytes) -> bytes:
        return value


def time_array(run: Callable[[Any], Any]) -> float:
    """Sharing the array is part of the time. Each task sums its own fiftieth."""
    array = numpy.ones(100_000_000 // 8)
    start = time.perf_counter()
    sums = run(array)
    elapsed = time.perf_counter() - start
    assert sum(sums) == len(array)
    return elapsed * 1000


def time_map(run: Callable[[range], Any]) -> float:
    start = time.perf_counter()
    squares = list(run(range(ITEMS)))
    elapsed = time.perf_counter() - start
    assert squares == list(map(square, range(ITEMS)))
    return ITEMS / elapsed


def of_calls(submit: Callable[[], Any], collect: Callable[[list[Any]], Any]) -> Measures:
    return {
        "submit": lambda: throughput((submit, collect))["per_second"],
        "round trip": lambda: round_trips((submit, collect), 0)["p50_ns"] / 1e3,
    }


def of_actor(call: Callable[[], Any], collect: Callable[[list[Any]], Any]) -> Measures:
    return {
        "actor": lambda: throughput((call, collect))["per_second"],
        "actor trip": lambda: 1e9 / round_trips((call, collect), 0)["p50_ns"],
    }


@contextlib.contextmanager
def enter_weir(weir: Any) -> Iterator[Measures]:
    def share(array: Any) -> Any:
        value = pool.put(array)
        return results_of([pool.submit(sum_part, value, part) for part in range(ARRAY_TASKS)])

    with weir.Executor(WORKERS) as pool:
        actor = pool.actor(Echo)
        yield {
            "array": lambda: time_array(share),
            "map": lambda: time_map(lambda items: pool.map(square, items)),
            "chunks": lambda: time_map(lambda items: pool.map(square, items, chunksize=CHUNK)),
            **of_calls(lambda: pool.submit(echo, PAYLOAD), results_of),
            **of_actor(lambda: actor.echo(PAYLOAD), results_of),
        }


@contextlib.contextmanager
def enter_ray(ray: Any) -> Iterator[Measures]:
    def share(array: Any) -> Any:
        value = ray.put(array)
        return ray.get([remote_sum.remote(value, part) for part in range(ARRAY_TASKS)])

    with start_ray(ray):
        remote_sum, remote_echo, actor = (
            ray.remote(sum_part),
            ray.remote(echo),
            ray.remote(Echo).remote(),
        )
        yield {
            "array": lambda: time_array(share),
            **of_calls(lambda: remote_echo.remote(PAYLOAD), ray.get),
            **of_actor(lambda: actor.echo.remote(PAYLOAD), ray.get),
        }


@contextlib.contextmanager
def enter_joblib(joblib: Any) -> Iterator[Measures]:
    delayed = joblib.delayed
    with joblib.Parallel(WORKERS) as run:
        yield {
            "array": lambda: time_array(
                lambda array: run(delayed(sum_part)(array, part) for part in range(ARRAY_TASKS))
            ),
            "map": lambda: time_map(lambda items: run(map(delayed(square), items))),
        }


@contextlib.contextmanager
def enter_multiprocessing(multiprocessing: Any) -> Iterator[Measures]:
    with multiprocessing.Pool(WORKERS) as pool:
        yield {"chunks": lambda: time_map(lambda items: pool.map(square, items, CHUNK))}


@contextlib.contextmanager
def enter_concurrent(futures: Any) -> Iterator[Measures]:
    with futures.ProcessPoolExecutor(WORKERS) as pool:
        yield of_calls(lambda: pool.submit(echo, PAYLOAD), results_of)


def run_one(module: str) -> None:
    """The first of four runs warms it up."""
    with globals()[f"enter_{module.partition('.')[0]}"](
        importlib.import_module(module)
    ) as measures:
        figures = {
            key: statistics.median([measure() for _ in range(4)][1:])
            for key, measure in measures.items()
        }
    print(json.dumps({"figures": figures}))


def print_table(rounds: list[dict[str, dict[str, float]]]) -> None:
    print("| | weir.Executor | Peers | Times as fast as the best | Target |\n|---|---|---|---|---|")
    for key, heading, is_time, peers, target in ROWS:
        peers = [peer for peer in peers if peer in rounds[0]]
        of = {name: [each[name][key] for each in rounds] for name in ["weir.Executor", *peers]}
        ratios = [
            min(others) / ours if is_time else ours / max(others)
            for ours, *others in zip(*of.values())
            if others
        ]
        is_missed = ratios and statistics.median(ratios) < target
        print(
            "|",
            heading,
            "|",
            spread(of["weir.Executor"]),
            "|",
            "; ".join(f"{peer}, {spread(of[peer])}" for peer in peers),
            "|",
            spread(ratios) if ratios else "",
            "|",
            f"{target}{': **missed**' if is_missed else ''} |",
        )


def main(round_count: int) -> None:
    present = {
        name: module for name, module in CONTENDERS.items() if importlib.util.find_spec(module)
    }
    for name in CONTENDERS.keys() - present.keys():
        print(f"{name} is left out: {sys.executable} does not have it", file=sys.stderr)

    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(WEIR_RUNTIME_DIR=folder, RAY_TMPDIR=folder)
        for number in range(1, round_count + 1):
            print(f"round {number} of {round_count}", file=sys.stderr)
            rounds.append(
                {
                    name: run_program(sys.executable, __file__, module)["figures"]
                    for name, module in present.items()
                }
            )
    print_table(rounds)


if __name__ == "__main__":
    word = sys.argv[1] if sys.argv[1:] else "9"
    if word.isdigit():
        main(int(word))
    else:
        run_one(word)
