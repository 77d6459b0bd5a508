"""The globals of __main__ that workers have been sent.

A binding is one global, pickled when a task first needs it and again after it has been rebound. A
change inside one is looked for only when new code uses it, since that takes pickling it again.
"""

from __future__ import annotations

import dataclasses
import os
import types
from typing import Any

from . import _core
from ._pickle_file import PickleFile, Stored
from ._pickling import CODE_TYPES, CodePickler, Names

# (name, token, a pickle of {name: value}). The last two are None if the name is not bound.
Entry = tuple[str, bytes | None, Stored | None]

# As for _core.unchanged().
Watched = list[tuple[Any, ...]]

_ABSENT = object()
_FUNCTION_PARTS = "__code__", "__defaults__", "__kwdefaults__"

# Nothing changes inside these, as far as a worker is told.
_CONSTANT_TYPES = (type, types.ModuleType, *CODE_TYPES, type(None), int, float, str, bytes)


@dataclasses.dataclass(eq=False)
class _Pickle:
    """Of one constant; or of the data that some code needed together, since one global may be a
    part of another."""

    values: dict[str, Any]
    stored: Stored
    uses: Names
    cells: Watched
    token: bytes = dataclasses.field(default_factory=lambda: os.urandom(8))


class Bindings:
    """Not for use by two threads at once."""

    def __init__(self, file: PickleFile) -> None:
        self._file = file
        self._pickles: dict[str, _Pickle] = {}

    def gather(self, names: Names, is_new_code: bool) -> tuple[list[Entry], Watched]:
        """These and all that they use, in the order in which a worker can load them."""
        found: Names = {}
        checked: set[_Pickle] = set()
        while names:
            self._update(names, checked if is_new_code else None)
            found |= names
            uses = (self._pickles[name].uses for name in names if self._is_bound(name, names))
            names = {
                name: space for each in uses for name, space in each.items() if name not in found
            }

        entries: list[Entry] = []
        watched: Watched = []
        for name in self._in_order(found):
            if self._is_bound(name, found):
                pickle = self._pickles[name]
                entries.append((name, pickle.token, pickle.stored))
                watched += (
                    (found[name], name, pickle.values[name]),
                    (self._pickles, name, pickle),
                    *pickle.cells,
                )
                continue

            # Only a name that has been deleted can be in a worker, and not here.
            watched.append((found[name], name))
            if name in self._pickles:
                entries.append((name, None, None))
        return entries, watched

    def _is_bound(self, name: str, names: Names) -> bool:
        return name in names[name] and name in self._pickles

    def _in_order(self, found: Names) -> list[str]:
        """Unpickling data may run code that uses other globals. Constants need none."""
        ordered: dict[str, None] = {}
        seen: set[str] = set()

        def is_data(name: str) -> bool:
            return not isinstance(found[name].get(name), _CONSTANT_TYPES)

        def visit(name: str) -> None:
            stack = [(name, False)]
            while stack:
                name, is_ready = stack.pop()
                if is_ready:
                    ordered[name] = None
                elif name not in seen and name in found:
                    seen.add(name)
                    uses = self._pickles[name].uses if name in self._pickles else ()
                    stack += (name, True), *((each, False) for each in uses)

        for name in found:
            visit(name)
        return sorted(ordered, key=is_data)

    def _update(self, names: Names, checked: set[_Pickle] | None) -> None:
        data = {}
        for name, namespace in names.items():
            value, pickle = namespace.get(name, _ABSENT), self._pickles.get(name)
            if value is _ABSENT:
                continue

            is_bound = pickle and pickle.values[name] is value and _core.unchanged(pickle.cells)
            if isinstance(value, _CONSTANT_TYPES):
                if not is_bound:
                    self._bind(self._pickle({name: value}))
            elif not pickle or not is_bound:
                data[name] = value
            elif checked is not None and pickle not in checked:
                checked |= {pickle, self._check(pickle)}

        if data:
            self._bind(pickle := self._pickle(data))
            if checked is not None:
                checked.add(pickle)

    def _check(self, old: _Pickle) -> _Pickle:
        """Binds its globals anew if something has changed inside them."""
        try:
            new = self._pickle(old.values)
        except Exception:
            live = {name: value for name, value in old.values.items() if self._pickles[name] is old}
            new = self._pickle(live)
        if new.stored.data == old.stored.data:
            return old

        self._pickles |= {name: new for name in new.values if self._pickles[name] is old}
        return new

    def _bind(self, pickle: _Pickle) -> None:
        self._pickles |= dict.fromkeys(pickle.values, pickle)

    def _pickle(self, values: dict[str, Any]) -> _Pickle:
        pickler = CodePickler()
        try:
            stored = self._file.add(b"".join(pickler.pieces_of(values)))
        except Exception as error:
            if len(values) == 1:
                error.add_note(f"while pickling the global {next(iter(values))} of __main__")
            for name in values if len(values) > 1 else ():
                self._pickle({name: values[name]})
            raise

        # Some tools redefine a function by changing it.
        for value in values.values():
            if isinstance(value, types.FunctionType):
                pickler.cells += ((value, name, getattr(value, name)) for name in _FUNCTION_PARTS)
        return _Pickle(values, stored, pickler.names, pickler.cells)
