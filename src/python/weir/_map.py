"""map(). An item with plain arguments gets no future: it is an id, and then some bytes."""

from __future__ import annotations

import collections
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any

from . import _core, _wire
from ._call import Batch, Call, unwrap
from ._capture import is_plain_function, name_of
from ._future import Future
from ._repeats import Repeats
from ._session import Session

Item = tuple[Any, ...]


def _apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _chunks(iterables: tuple[Iterable[Any], ...], size: int) -> Iterator[Item]:
    """Each is a list of values for each iterable."""
    if len(iterables) == 1:
        values = iter(iterables[0])
        return zip(iter(lambda: list(itertools.islice(values, size)), []))

    items = zip(*iterables)
    return iter(lambda: tuple(map(list, zip(*itertools.islice(items, size)))), ())


class Map:
    def __init__(
        self,
        owner: object,
        session: Session,
        queue: _core.Queue,
        name: str | None,
        function: Any,
        iterables: tuple[Iterable[Any], ...],
        chunksize: int,
        timeout: float | None,
    ) -> None:
        self._owner = owner  # the executor, which must not be dropped meanwhile
        self._session = session
        self._queue = queue
        self._end = None if timeout is None else time.monotonic() + timeout
        self._repeats = Repeats(session, iterables)
        self._is_chunked = chunksize > 1

        function, first, self._kwargs = unwrap(function)
        self._name = name or name_of(function)
        if not is_plain_function(function):
            function, first = _apply, (function, *first)
        self._function = function

        columns = (*map(itertools.repeat, first), *iterables) if iterables else ()
        self._items = _chunks(columns, chunksize) if self._is_chunked else zip(*columns)

        self._batch: Batch | None = None
        self._futures: dict[int, list[Future[Any]]] = {}  # by how many ids come before them

    # ---- Submitting

    def _submit(self, item: Item) -> Future[Any]:
        try:
            share = self._repeats.replace
            args = tuple(list(share(each)) for each in item) if self._is_chunked else share(item)
            kwargs = dict(zip(self._kwargs, share(self._kwargs.values())))
            self._repeats.end_item()
            call = self._session.encoder.encode(
                self._queue, self._name, self._function, args, kwargs, self._is_chunked
            )
        except Exception as error:
            return self._session.finished(None, error)
        return self._session.submit(call)

    def _model(self) -> Call | None:
        """If the function cannot be pickled, each item is to say so."""
        try:
            return self._session.encoder.encode(
                self._queue, self._name, self._function, (), {}, self._is_chunked
            )
        except Exception:
            return None

    def submit_all(self) -> Iterator[Any]:
        self._session.check_open()
        model = self._model()
        batch = self._batch = self._session.new_batch(model) if model else None
        if batch is None:
            self._futures[0] = [self._submit(item) for item in self._items]
            return self._yield_all()

        try:
            self._session.open_batch(batch)
            self._submit_batch(batch)
        finally:
            batch.is_open = False
        return self._yield_all()

    def _submit_batch(self, batch: Batch) -> None:
        is_passive = self._repeats.is_passive
        while (
            rest := _core.submit_items(
                batch.model.terms, batch.tag, self._items, is_passive, self._kwargs, batch.ids
            )
        ) is not None:
            self._session.check_open()
            for item in rest:
                self._futures.setdefault(len(batch.ids), []).append(self._submit(item))
            if self._session.sender.attaches and not batch.model.after:
                batch.model = self._session.shortcut(batch.model) or batch.model

    def submit_some(self, count: int) -> Iterator[Any]:
        """Keeps `count` tasks ahead of the results that have been taken."""
        self._session.check_open()
        futures = collections.deque(map(self._submit, itertools.islice(self._items, count)))

        def results() -> Iterator[Any]:
            try:
                while futures:
                    futures[0].exception(self._time_left())
                    futures.extend(map(self._submit, itertools.islice(self._items, 1)))
                    yield from self._results_of(futures.popleft())
            finally:
                for future in reversed(futures):
                    future.cancel()

        return results()

    # ---- Yielding

    def _time_left(self) -> float | None:
        return None if self._end is None else self._end - time.monotonic()

    def _results_of(self, future: Future[Any]) -> Iterable[Any]:
        result = future.result(self._time_left())
        return result if self._is_chunked else (result,)  # type: ignore[no-any-return]

    def _yield_futures(self, place: int) -> Iterator[Any]:
        futures = self._futures.get(place, [])
        futures.reverse()
        while futures:
            yield from self._results_of(futures[-1])
            futures.pop()

    def _yield_items(self, batch: Batch, place: int, end: int) -> Iterator[Any]:
        while place < end:
            results = _core.take_items(self._session.tables, batch, batch.ids, place, end)
            place += len(results) or 1
            if results:
                yield from itertools.chain.from_iterable(results) if self._is_chunked else results
                continue

            task = batch.ids[place - 1]
            self._session.await_item(batch, task, self._time_left())
            outcome = batch[task]
            if isinstance(outcome, Future):
                yield from self._results_of(outcome)
            else:
                yield from _wire.load(outcome) if self._is_chunked else (_wire.load(outcome),)
            batch[task] = None

    def _yield_all(self) -> Iterator[Any]:
        batch, start = self._batch, 0
        try:
            for place in sorted({*self._futures, 0 if batch is None else len(batch.ids)}):
                if batch is not None:
                    yield from self._yield_items(batch, start, place)
                yield from self._yield_futures(place)
                start = place
        except BaseException:
            self._cancel()
            raise

    def _cancel(self) -> None:
        """From the newest, so that none starts in the place of one that has been cancelled."""
        futures = list(itertools.chain(*self._futures.values()))
        if self._batch is not None:
            self._session.cancel_items(self._batch)
            futures += (each for each in self._batch.copy().values() if isinstance(each, Future))
        for future in reversed(futures):
            future.cancel()
