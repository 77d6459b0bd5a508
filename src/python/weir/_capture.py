"""What a worker gets of the caller's code.

A binding is one global of __main__, pickled when a task first needs it and again after it has been
rebound. A plan is a function and the bindings that go with it, as

    marshal of (the function's pickle or None, [(name, token, Ref of a pickle of {name: value})])

A worker loads each binding whose token is not the one that it has. So each task sees the globals as
they were bound when it was submitted, and what a worker assigns to one lasts until it is rebound.
"""

from __future__ import annotations

import dataclasses
import marshal
import os
import sys
import types
import weakref
from typing import Any

from . import _core, _pickle_file, _wire
from ._lock import new_lock
from ._pickle_file import PickleFile, Stored
from ._pickling import CODE_TYPES, CallPickler, CodePickler, Names

# (name, token, pickle). The last two are None if the name is not bound.
Entry = tuple[str, bytes | None, Stored | None]

# In a worker, the entries of the task in hand. It passes them on to the tasks that it submits.
inherited: dict[str, list[Entry] | None] = {"entries": None}

_ABSENT = object()
_MODULE_TYPES = (types.ModuleType,)
_VARIANTS_MAX = 64
NAME_LENGTH_MAX = 63  # in characters, each of up to four bytes


@dataclasses.dataclass
class _Binding:
    value: Any
    token: bytes
    stored: Stored
    uses: Names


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


class Planner:
    def __init__(self, file: PickleFile) -> None:
        self._file = file
        self._lock = new_lock()
        self._bindings: dict[str, _Binding] = {}
        self._functions: weakref.WeakKeyDictionary[Any, Function] = weakref.WeakKeyDictionary()
        self.no_function = Function(None, None, {}, [])

    def forget_functions(self) -> None:
        self._functions.clear()

    def function(self, function: Any) -> Function:
        captured = self._functions.get(function)
        if captured and captured.plan and _core.unchanged(captured.plan.watched):
            return captured

        pickler = CallPickler()
        data = b"".join(pickler.pieces_of(function))
        captured = Function(name_of(function), data, pickler.names, pickler.cells)
        captured.plan = self._make_plan(captured, captured.names)
        self._functions[function] = captured
        return captured

    def plan(self, function: Function, more: Names) -> Plan:
        key = frozenset(more)
        plan = function.variants.get(key)
        if plan is None or not _core.unchanged(plan.watched):
            if len(function.variants) >= _VARIANTS_MAX:
                function.variants.clear()
            plan = function.variants[key] = self._make_plan(function, function.names | more)
        return plan

    def self_contained(self, value: Any) -> tuple[list[tuple[Any, ...]], bytes]:
        """A pickle, and entries for it that have the pickles of their bindings in them."""
        pickler = CallPickler()
        data = b"".join(pickler.pieces_of(value))
        entries = self._make_plan(self.no_function, pickler.names).entries
        return [
            (name, token, stored and (stored.data or _pickle_file.fetch(stored.ref)))
            for name, token, stored in entries
        ], data

    def _make_plan(self, function: Function, names: Names) -> Plan:
        watched = list(function.cells)
        entries = inherited["entries"]
        if entries is not None:
            watched.append((inherited, "entries", entries))
        else:
            with self._lock:
                entries = self._gather(names, watched)

        listed = [(name, token, stored and stored.ref) for name, token, stored in entries]
        return Plan(self._file.add(marshal.dumps((function.data, listed))), entries, names, watched)

    def _gather(self, names: Names, watched: list[tuple[Any, ...]]) -> list[Entry]:
        entries: dict[str, Entry] = {}
        while names:
            values = {name: namespace.get(name, _ABSENT) for name, namespace in names.items()}
            self._bind(
                {
                    name: value
                    for name, value in values.items()
                    if value is not getattr(self._bindings.get(name), "value", _ABSENT)
                    and value is not _ABSENT
                }
            )

            uses: Names = {}
            for name, value in values.items():
                if value is not _ABSENT:
                    binding = self._bindings[name]
                    entries[name] = name, binding.token, binding.stored
                    watched.append((names[name], name, value))
                    uses |= binding.uses
                else:
                    entries[name] = name, None, None
                    watched.append((names[name], name))
            names = {name: namespace for name, namespace in uses.items() if name not in entries}

        # Only a name that has been deleted can be in a worker, and not here.
        return [entry for name, entry in entries.items() if name in self._bindings]

    def _bind(self, values: dict[str, Any]) -> None:
        """Data goes together, since one global may be part of another."""
        data = {}
        for name, value in values.items():
            if isinstance(value, (type, types.ModuleType, *CODE_TYPES)):
                self._bind_together({name: value})
            else:
                data[name] = value
        if data:
            self._bind_together(data)

    def _bind_together(self, values: dict[str, Any]) -> None:
        pickler = CodePickler()
        try:
            stored = self._file.add(b"".join(pickler.pieces_of(values)))
        except Exception as error:
            if len(values) == 1:
                error.add_note(f"while pickling the global {next(iter(values))} of __main__")
            for name in values if len(values) > 1 else ():
                self._bind_together({name: values[name]})
            raise

        for name, value in values.items():
            self._bindings[name] = _Binding(value, os.urandom(8), stored, pickler.names)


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
