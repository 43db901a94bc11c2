"""Runs a list of kernel calls many times over, on several threads, without returning to Python.

A program is a sequence of phases, and a phase is a set of tasks that may run at once. Threads take
tasks in order from one counter, and start one when all earlier phases are done. Which thread runs
a task never changes its result. Each kernel is compiled alone and called by address, so one short
compilation serves every network shape.
"""

import ctypes
import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from inspect import get_annotations
from pathlib import Path
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from .vectors import floats, instruction

Floats = Annotated[Any, floats]
_integers = types.CPointer(types.int64)
Integers = Annotated[Any, _integers]

_WORDS = 16  # of a call: the kernel's address, and at most 15 arguments
_TAKEN, _DONE = 0, 16  # the counters, on separate cache lines
_SPINS = 20_000  # before a waiting thread offers its core to others
_I64 = ir.IntType(64)

# numba checks only a function's own file for changes, but kernels inline code from the others.
_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
)


@dataclass(frozen=True)
class EachUpdate:
    """An argument that is `array[n]` in the nth update of a run."""

    array: np.ndarray


Argument = int | np.ndarray | EachUpdate
Call = tuple[int, tuple[Argument, ...]]
Task = Sequence[Call]


class Delayed(list[Call]):
    """A task that runs only in every nth update."""


def cache_key(function: Callable[..., None]) -> str:
    """A hash of our sources, and of the constants that the compiler bakes into this function."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    key = _SOURCES.copy()
    key.update(repr([x for x in named if isinstance(x, int | float | tuple)]).encode())
    return key.hexdigest()[:8]


def _compile(function: Callable[..., None]) -> Any:
    hints = [hint for name, hint in get_annotations(function).items() if name != "return"]
    signature = types.void(*(types.int64 if h is int else h.__metadata__[0] for h in hints))
    function.__qualname__ += f"_{cache_key(function)}"
    try:
        return numba.cfunc(signature, error_model="numpy", cache=True)(function)
    except (RuntimeError, OSError):  # no writable place for the cache, or its disk is full
        return numba.cfunc(signature, error_model="numpy")(function)


def kernel(function: Callable[..., None]) -> Callable[..., Call]:
    """Compile a function of pointers and integers. Calling the result describes a call to it.

    A caller leaves out each `…pitch` (between rows) and `…gap` (between an ensemble's members).
    Those are the distances, in floats, of the array that precedes them.
    """
    compiled = _compile(function)
    hints = {name: hint for name, hint in get_annotations(function).items() if name != "return"}
    assert len(hints) < _WORDS, f"{function.__name__} has too many parameters"
    wanted = [name for name in hints if not name.endswith(("pitch", "gap"))]

    def call(*given: Argument) -> Call:
        # Compiled code checks nothing, and a wrong argument would corrupt memory.
        if len(given) != len(wanted):
            raise TypeError(f"{function.__name__} takes {len(wanted)} arguments, not {len(given)}")
        named = dict(zip(wanted, given, strict=True))
        arguments = []
        array = np.empty(0)
        for name, hint in hints.items():
            if name not in named:
                named[name] = array.strides[-2 if name.endswith("pitch") else -3] // 4
            if not _fits(argument := named[name], hint):
                raise TypeError(f"{name} of {function.__name__} cannot be {argument!r:.80}")
            given_array = argument.array if isinstance(argument, EachUpdate) else argument
            array = given_array if isinstance(given_array, np.ndarray) else array

            arguments.append(argument)
        return compiled.address, tuple(arguments)

    return call


def _fits(argument: Argument, hint: Any) -> bool:
    if hint is int:
        return isinstance(argument, int | np.integer)
    array = argument.array if isinstance(argument, EachUpdate) else argument
    wanted = np.float32 if hint is Floats else np.int64
    return isinstance(array, np.ndarray) and array.dtype == wanted


class PythonCall:
    """Lets a program call `function(update)`. Its exception is kept until the program ends."""

    def __init__(self, function: Callable[[int], None], updates: int) -> None:
        self._error: BaseException | None = None

        def guarded(number: Any) -> None:
            try:
                if not self._error:
                    function(number[0])
            except BaseException as error:
                self._error = error

        self._callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))(guarded)
        address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        self.call: Call = address, (EachUpdate(np.arange(updates)),)

    def check(self) -> None:
        if self._error:
            raise self._error


class Program:
    def __init__(self, phases: Iterable[Iterable[Task]], delay: int = 1) -> None:
        self._calls: list[Call] = []  # keeps the arrays alive
        tasks = []
        for phase in phases:
            earlier = len(tasks)
            for task in phase:
                every = delay if isinstance(task, Delayed) else 1
                tasks.append((len(self._calls), len(self._calls) + len(task), earlier, every))
                self._calls += task
        self._tasks = np.array(tasks, np.int64)
        # For each call: its words in the first update, and what each later update adds to them.
        self._words = np.zeros((len(self._calls), 2, _WORDS), np.int64)
        for words, (address, arguments) in zip(self._words, self._calls, strict=True):
            words[:, : len(arguments) + 1] = np.transpose([*map(_word, (address, *arguments))])

    def run(self, updates: int, threads: int, done: int = 0) -> None:
        """`done` is the number of earlier updates, which says when the delayed tasks are due."""
        counters = np.zeros(2 * _DONE, np.int64)
        pointers = (self._words, self._tasks, counters)
        arguments = (*(p.ctypes.data for p in pointers), len(self._tasks), updates, done)
        # ctypes releases the GIL.
        work = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(arguments))(_work.address)
        with ThreadPoolExecutor(threads) as pool:
            for _ in range(threads - 1):
                pool.submit(work, *arguments)
            work(*arguments)


def _word(argument: Argument) -> tuple[int, int]:
    if isinstance(argument, EachUpdate):
        return argument.array.ctypes.data, argument.array.strides[0]
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data, 0
    return argument, 0


@instruction(types.int64, _integers, types.int64)
def _increment(builder: Any, counters: Any, index: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [index]), _I64(1), "acq_rel")


@instruction(types.int64, _integers, types.int64)
def _read(builder: Any, counters: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [index]), "acquire", 8)


@instruction(types.void)
def _yield_core(builder: Any) -> None:
    kind = ir.FunctionType(ir.IntType(32), [])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])


@instruction(types.void, _integers, types.int64, types.int64)
def _invoke(builder: Any, words: Any, call: Any, update: Any) -> None:
    """In the C calling convention a function ignores arguments beyond its own."""
    base = builder.gep(words, [builder.mul(call, _I64(2 * _WORDS))])
    loaded = [builder.load(builder.gep(base, [_I64(i)])) for i in range(2 * _WORDS)]
    address, *arguments = (
        builder.add(first, builder.mul(step, update))
        for first, step in zip(loaded[:_WORDS], loaded[_WORDS:], strict=True)
    )
    kind = ir.FunctionType(ir.VoidType(), [_I64] * len(arguments))
    builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


@_compile
def _work(
    words: Integers, tasks: Integers, counters: Integers, count: int, updates: int, done: int
) -> None:
    ticket = _increment(counters, _TAKEN)
    while ticket < count * updates:
        update = ticket // count
        task = 4 * (ticket % count)
        spins = 0
        while _read(counters, _DONE) < update * count + tasks[task + 2]:
            spins += 1
            if spins > _SPINS:
                _yield_core()
        if (done + update) % tasks[task + 3] == 0:
            for call in range(tasks[task], tasks[task + 1]):
                _invoke(words, call, update)
        _increment(counters, _DONE)
        ticket = _increment(counters, _TAKEN)
