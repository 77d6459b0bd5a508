"""What a worker gets of the caller's code.

A plan is a function and the bindings (see _bindings.py) that go with it, as

    marshal of (the function's pickle or None, [(name, token, Ref of a pickle of {name: value})],
                its author)

A worker loads each binding whose token is not the one that it has. So each task sees the globals as
they were bound when it was submitted, and what a worker assigns to one lasts until it is rebound.
"""

from __future__ import annotations

import marshal
import sys
import types
import weakref
from typing import Any

from . import _core, _pickle_file, _wire
from ._bindings import Bindings, Entry
from ._lock import new_lock
from ._pickle_file import PickleFile, Stored
from ._pickling import CallPickler, Names

# In a worker, the entries of the task in hand. It passes them on to the tasks that it submits.
inherited: dict[str, list[Entry] | None] = {"entries": None}

_MODULE_TYPES = (types.ModuleType,)
_VARIANTS_MAX = 64
NAME_LENGTH_MAX = 63  # in characters, each of up to four bytes


class Plan:
    def __init__(
        self, stored: Stored, entries: list[Entry], names: Names, watched: list[tuple[Any, ...]]
    ) -> None:
        self.stored = stored
        self._headers: dict[bool | str, bytes] = {}
        self.entries = entries
        self.names = names  # that it was asked for; they need the others
        self.watched = watched  # it is good while _core.unchanged() says so
        self.attachment: Any = None  # a future of pickles(), once that is wanted

    def header(self, how: bool | str) -> bytes:
        return self._headers.get(how) or self._headers.setdefault(
            how, _wire.header(self.stored.ref, how)
        )

    def pickles(self, setup: Stored) -> bytes:
        """The payload of an attachment: all that a worker may be unable to fetch."""
        found = {}
        for stored in setup, self.stored, *(stored for _, _, stored in self.entries):
            if stored and not isinstance(stored.ref, bytes):
                if data := stored.data or _pickle_file.fetch(stored.ref):
                    found[stored.ref[0]] = data
        return _wire.ATTACHMENT + marshal.dumps(found)


class Function:
    """A plain function, as it was captured; or with no `data`, the lack of one."""

    def __init__(
        self, name: str | None, data: bytes | None, names: Names, cells: list[tuple[Any, ...]]
    ) -> None:
        self.name = name
        self.data = data
        self.names = names
        self.cells = cells
        self.plan: Plan | None = None
        self.variants: dict[frozenset[str], Plan] = {}  # by the names that arguments add


def is_plain_function(function: Any) -> bool:
    """Any other callable may have state that changes."""
    return isinstance(function, types.FunctionType) or (
        isinstance(function, types.BuiltinFunctionType)
        and isinstance(getattr(function, "__self__", None), types.ModuleType)
    )


def name_of(function: Any) -> str:
    name = getattr(function, "__name__", None)
    name = name if isinstance(name, str) else type(function).__name__
    return name[:NAME_LENGTH_MAX].replace("\0", "")


def author_of(setup: _pickle_file.Ref) -> bytes:
    """Tells one program from another, since a set-up has the program's own random key in it."""
    return setup[0][:6] if isinstance(setup, tuple) else b""


class Planner:
    def __init__(self, file: PickleFile) -> None:
        self._file = file
        self._lock = new_lock()
        self._bindings = Bindings(file)
        self._functions: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()
        self.author = b""
        self.no_function = Function(None, None, {}, [])

    def forget_functions(self) -> None:
        self._functions.clear()

    def look_again(self) -> None:
        """The next callable that is not a plain function counts as new code."""
        self.no_function.variants.clear()

    def function(self, function: Any) -> Function:
        captured = self._functions.get(function)
        if captured and captured.plan and _core.unchanged(captured.plan.watched):
            return captured

        pickler = CallPickler()
        data = b"".join(pickler.pieces_of(function))
        is_new_code = captured is None
        captured = Function(name_of(function), data, pickler.names, pickler.cells)
        captured.plan = self._make_plan(captured, captured.names, is_new_code)
        self._functions[function] = captured
        return captured

    def plan(self, function: Function, more: Names, is_new_code: bool = False) -> Plan:
        key = frozenset(more)
        plan = function.variants.get(key)
        if plan is None or is_new_code or not _core.unchanged(plan.watched):
            if len(function.variants) >= _VARIANTS_MAX:
                function.variants.clear()
            is_new_code |= plan is None and bool(more)
            plan = function.variants[key] = self._make_plan(
                function, function.names | more, is_new_code
            )
        return plan

    def self_contained(self, value: Any) -> tuple[list[tuple[Any, ...]], bytes]:
        """A pickle, and entries for it that have the pickles of their bindings in them."""
        pickler = CallPickler()
        data = b"".join(pickler.pieces_of(value))
        entries = self._make_plan(self.no_function, pickler.names, True).entries
        return [
            (name, token, stored and (stored.data or _pickle_file.fetch(stored.ref)))
            for name, token, stored in entries
        ], data

    def _make_plan(self, function: Function, names: Names, is_new_code: bool) -> Plan:
        entries = inherited["entries"]
        if entries is not None:
            watched: list[tuple[Any, ...]] = [(inherited, "entries", entries)]
        else:
            with self._lock:
                entries, watched = self._bindings.gather(names, is_new_code)

        listed = [(name, token, stored and stored.ref) for name, token, stored in entries]
        return Plan(
            self._file.add(marshal.dumps((function.data, listed, self.author))),
            entries,
            names,
            watched + function.cells,
        )


def _spec_of(module: object) -> Any:
    """A lazy module would load itself if it were asked."""
    return vars(module).get("__spec__") if type(module) in _MODULE_TYPES else None


class Modules:
    """Notices that a module has been reloaded, which gives it a new spec."""

    def __init__(self) -> None:
        self._specs: dict[str, Any] = {}
        self._last_spec: Any = None
        self._count = 0
        self._compare()

    def were_reloaded(self) -> bool:
        # Importing or reloading a module moves it to the end.
        try:
            last = next(reversed(sys.modules.values()))
        except RuntimeError:
            return self._compare()
        spec = _spec_of(last) or last
        if spec is self._last_spec and len(sys.modules) == self._count:
            return False

        self._last_spec, self._count = spec, len(sys.modules)
        return self._compare()

    def _compare(self) -> bool:
        has_changed = False
        for name, module in sys.modules.copy().items():
            spec = _spec_of(module)
            if getattr(spec, "has_location", False) and name != "__main__":
                has_changed |= self._specs.get(name, spec) is not spec
                self._specs[name] = spec
        return has_changed
