"""The documentation of concurrent.futures, point by point. ProcessPoolExecutor must pass too."""

import asyncio
import concurrent.futures as futures
import functools
import multiprocessing
import os
import pathlib
import threading
import time
from concurrent.futures.process import BrokenProcessPool

import pytest
from conftest import PATIENCE, eventually

import weir

standard = functools.partial(
    futures.ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn")
)
state = None


@pytest.fixture(params=[weir.Executor, standard], ids=["weir", "standard"])
def make(request):
    return request.param


def hold(name="gate"):
    pathlib.Path(f"{name}.started").touch()
    eventually(pathlib.Path(name).exists)
    return name


def started(name="gate"):
    eventually(pathlib.Path(f"{name}.started").exists)


def fail(error):
    raise error


def set_state(value):
    global state
    state = value


def get_state():
    return state


def test_submit_passes_any_arguments_and_gives_a_future(make):
    with make(1) as executor:
        future = executor.submit(dict, [(1, 2)], fn=3, self=4)
        assert isinstance(executor, futures.Executor) and isinstance(future, futures.Future)
        assert future.result() == {1: 2, "fn": 3, "self": 4}
        assert future.done() and not future.running() and not future.cancel()
        assert future.exception() is None


@pytest.mark.parametrize("chunksize", [1, 3, 100])
def test_map_keeps_order_stops_at_the_shortest_and_takes_its_input_at_once(make, chunksize):
    with make(2) as executor:
        numbers = iter(range(10))
        results = executor.map(pow, numbers, [2] * 20, chunksize=chunksize)
        assert list(numbers) == []
        assert list(results) == [n * n for n in range(10)]


def test_map_raises_when_the_value_is_reached_and_times_out_from_the_call(make):
    with make(2) as executor:
        results = executor.map(divmod, [1, 1], [1, 0])
        assert next(results) == (1, 0)
        pytest.raises(ZeroDivisionError, next, results)
        pytest.raises(TimeoutError, next, executor.map(hold, ["gate"], timeout=0.05))
        pytest.raises(ValueError, executor.map, abs, [], chunksize=0)
        pathlib.Path("gate").touch()


@pytest.mark.parametrize("error", [KeyError("key"), SystemExit(3), KeyboardInterrupt()])
def test_an_exception_comes_back_with_the_remote_traceback(make, error):
    with make(1) as executor:
        raised = executor.submit(fail, error).exception()
        assert (type(raised), raised.args) == (type(error), error.args)
        assert "in fail\n    raise error" in str(raised.__cause__)
        assert executor.submit(abs, -1).result() == 1


def test_what_cannot_be_pickled_fails_only_its_future(make):
    with make(1) as executor:
        assert isinstance(executor.submit(id, threading.Lock()).exception(), TypeError)
        assert isinstance(executor.submit(threading.Lock).exception(), TypeError)
        assert executor.submit(abs, -1).result() == 1


def test_only_a_waiting_call_can_be_cancelled(make):
    with make(1) as executor:
        running = executor.submit(hold)
        *_, waiting = [executor.submit(pathlib.Path(str(n)).touch) for n in range(10)]
        started()
        called = []
        waiting.add_done_callback(called.append)

        assert running.running() and not running.cancel() and not waiting.running()
        assert waiting.cancel() and waiting.cancel() and waiting.cancelled() and waiting.done()
        assert called == [waiting]
        pytest.raises(futures.CancelledError, waiting.result)
        pytest.raises(TimeoutError, running.result, 0.01)
        pytest.raises(TimeoutError, running.exception, 0)

        pathlib.Path("gate").touch()
        assert futures.wait([running, waiting], PATIENCE).not_done == set()
    assert os.path.exists("8") and not os.path.exists("9")


def test_callbacks_run_in_order_survive_errors_and_may_submit(make):
    with make(1) as executor:
        seen = []
        future = executor.submit(hold)
        future.add_done_callback(lambda _: seen.append(1))
        future.add_done_callback(lambda _: 1 / 0)
        future.add_done_callback(lambda _: seen.append(executor.submit(abs, -2)))
        pathlib.Path("gate").touch()
        eventually(lambda: len(seen) == 2)
        future.add_done_callback(lambda _: seen.append(3))
        assert [seen[0], seen[1].result(), seen[2]] == [1, 2, 3]


def test_wait_and_as_completed(make):
    with make(2) as executor:
        slow, bad = executor.submit(hold), executor.submit(fail, ValueError())
        for when in futures.FIRST_COMPLETED, futures.FIRST_EXCEPTION:
            assert futures.wait([slow, bad], return_when=when) == ({bad}, {slow})
        order = futures.as_completed([slow, bad, slow])
        assert next(order) is bad
        pathlib.Path("gate").touch()
        assert list(order) == [slow]


def test_run_in_executor(make):
    async def main(executor):
        loop = asyncio.get_running_loop()
        calls = [functools.partial(int, "11", base=base) for base in (2, 10)]
        return await asyncio.gather(*(loop.run_in_executor(executor, call) for call in calls))

    with make(2) as executor:
        assert asyncio.run(main(executor)) == [3, 11]


def test_shutdown_finishes_what_is_pending_and_refuses_more(make):
    executor = make(1)
    pending = [executor.submit(hold), executor.submit(abs, -1)]
    executor.shutdown(wait=False)
    pytest.raises(RuntimeError, executor.submit, abs, 1)
    pytest.raises(RuntimeError, executor.map, abs, [1])
    pathlib.Path("gate").touch()
    assert [future.result() for future in pending] == ["gate", 1]
    executor.shutdown()


def test_shutdown_can_cancel_all_but_what_is_running(make):
    executor = make(1)
    running, *_, last = [executor.submit(hold) for _ in range(10)]
    started()
    last.add_done_callback(lambda _: pathlib.Path("gate").touch())
    executor.shutdown(cancel_futures=True)
    assert running.result(0) == "gate" and last.cancelled()


def test_the_initializer_runs_in_each_worker_and_workers_are_replaced(make):
    with make(1, initializer=set_state, initargs=([7],), max_tasks_per_child=2) as executor:
        pids = [executor.submit(os.getpid).result() for _ in range(4)]
        assert pids[0] == pids[1] != pids[2] == pids[3] != os.getpid()
        assert executor.submit(get_state).result() == [7]


def test_an_initializer_that_raises_breaks_the_executor(make):
    with make(1, initializer=fail, initargs=(ValueError("no"),)) as executor:
        pytest.raises(BrokenProcessPool, executor.submit(time.sleep, 0).result)
        pytest.raises(BrokenProcessPool, executor.submit, abs, 1)


def test_bad_arguments(make):
    pytest.raises(ValueError, make, 0)
    pytest.raises(TypeError, make, 1, initializer=1)
    pytest.raises(ValueError, make, 1, max_tasks_per_child=0)
    pytest.raises(TypeError, make, 1, max_tasks_per_child="1")
