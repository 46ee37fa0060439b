"""Runs the generated CUDA on the CPU, launched by the GPU back end's own code.

The source is compiled as C++ after emulator.h, and the classes here stand in for CuPy's. Warps run
one at a time, so this checks the logic of kernels and launches, but finds no race between warps.
"""

import ctypes
import functools
import importlib.util
import itertools
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar
from unittest import mock

import numpy as np
import pytest

from wavesim import backends
from wavesim.backends.cpu import Cpu, compiler
from wavesim.codegen import cuda
from wavesim.codegen.temporal_blocking import WARP, WARPS

# The device is so small that small grids get several bands of rows and several lists of tiles.
ATTRIBUTES = {"MultiProcessorCount": 3, "L2CacheSize": 1 << 20}
FLAGS = [flag for flag in compiler.FLAGS if not flag.startswith("-std")]
FLAGS += ["-x", "c++", "-std=c++17", "-fno-exceptions", "-fno-strict-aliasing"]


def build(source):
    with tempfile.TemporaryDirectory() as folder:
        text, library = Path(folder, "kernels.cpp"), Path(folder, "kernels.so")
        text.write_text(source)
        subprocess.run([*compiler.find(), *FLAGS, text, "-o", library], check=True)
        return ctypes.CDLL(str(library))


@functools.cache
def is_available():
    """Return whether this is Linux, and its C compiler also takes C++."""
    try:
        return sys.platform == "linux" and bool(build("namespace empty {}"))
    except subprocess.CalledProcessError:
        return False


def as_cpp(source):
    """Turn inline assembly into calls of the header's functions, and export every kernel."""

    def call(match):
        operands = re.findall(r'"=?\w"\((.*?)\)', match[2])
        return f"ptx::{re.sub('[.:]+', '_', match[1])}({', '.join(operands)});"

    lines = [
        Path(__file__).with_suffix(".h").read_text(),
        re.sub(r'\basm(?: volatile)?\((?:PREDICATED\()?"([\w.:]+)[^"]*"([^;]*)\);', call, source),
    ]
    for name, numbered in re.findall(r"__global__[^{]*?(\w+)(##number)?\(const ", source):
        for_stages = f"#define EXPORT_{name}(k) EXPORT({name}##k)\nEACH_STAGE(EXPORT_{name})"
        lines.append(for_stages if numbered else f"EXPORT({name})")
    return "\n".join(lines)


class DeviceArray(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


class RawModule:
    def __init__(self, code, options):
        self._library = build(as_cpp(code))

    def compile(self):
        """It is compiled already."""

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    kernel = SimpleNamespace(ptr=0)

    def __init__(self, library, name):
        self._launch, sizes = library[f"launch_{name}"], library[f"sizes_{name}"]
        self._launch.restype, sizes.restype = ctypes.c_char_p, ctypes.POINTER(ctypes.c_int)
        self._sizes = list(itertools.takewhile(bool, sizes()))

    def __call__(self, grid, block, arguments):
        """Pass device arrays by their address, and copy all else, as CuPy does."""
        values = [
            np.array(value.data.ptr if isinstance(value, DeviceArray) else value)
            for value in arguments
        ]
        assert [value.nbytes for value in values] == self._sizes
        assert min(grid) > 0
        assert math.prod(block) % WARP == 0
        shapes = [(ctypes.c_uint * 3)(*(*shape, 1, 1)[:3]) for shape in (grid, block)]

        def launch():
            addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            fault = self._launch(*shapes, addresses)
            assert not fault, fault

        Stream.entered[-1].submit(launch)


class Stream:
    """Runs a launch at once, unless it is capturing. Then it lists all that it has to wait for."""

    entered: ClassVar = []
    capturing: ClassVar = {}  # the launches of each stream, in an order that its events allow

    def __init__(self, non_blocking=False):
        pass

    def __enter__(self):
        self.entered.append(self)
        return self

    def __exit__(self, *error):
        self.entered.pop()

    def submit(self, launch):
        if self.capturing:
            assert self in self.capturing, "a stream was not forked from the one that captures"
            self.capturing[self].append(launch)
        else:
            launch()

    def record(self, event):
        event.launches = list(self.capturing.get(self, []))
        return event

    def wait_event(self, event):
        """Put the other stream's launches first, so that the order is not that of the calls."""
        if self.capturing:
            self.capturing[self] = [*dict.fromkeys(event.launches + self.capturing.get(self, []))]

    def begin_capture(self):
        self.capturing[self] = []

    def end_capture(self):
        launches, everything = self.capturing[self], set().union(*self.capturing.values())
        self.capturing.clear()
        assert set(launches) == everything, "a stream was not joined to the one that captures"
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])


Stream.entered.append(Stream())
CUPY = SimpleNamespace(
    RawModule=RawModule,
    asarray=lambda values: np.array(values).view(DeviceArray),
    cuda=SimpleNamespace(
        Device=lambda: SimpleNamespace(attributes=ATTRIBUTES),
        Event=SimpleNamespace,
        Stream=Stream,
        get_current_stream=lambda: Stream.entered[-1],
        driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda *_: WARPS),
    ),
)


def grid_kernels():
    """Return GridKernels from a private copy of its module. No other import sees the stand-in."""
    package = SimpleNamespace()
    stand_ins = {"cupy": CUPY, "cupy.cuda": CUPY.cuda, "wavesim.backends.cuda": package}
    stand_ins["cupy.cuda.compiler"] = SimpleNamespace(CompileException=SyntaxError)
    with mock.patch.dict(sys.modules, stand_ins):
        for name in "compiler", "streams", "strips", "grid":
            path = Path(backends.__file__).parent / "cuda" / f"{name}.py"
            spec = importlib.util.spec_from_file_location(f"emulated_{name}", path)
            setattr(package, name, module := importlib.util.module_from_spec(spec))
            sys.modules[f"wavesim.backends.cuda.{name}"] = module
            spec.loader.exec_module(module)
    return package.grid.GridKernels


def replace_cpu(monkeypatch):
    """Make the CPU back end run the GPU's kernels, or skip the test."""
    if not is_available():
        pytest.skip("the emulator needs Linux and a C++ compiler")
    kernels = grid_kernels()
    monkeypatch.setattr(Cpu, "compile", lambda _, program: kernels(program))
    monkeypatch.setattr(Cpu, "vector_bytes", cuda.VECTOR_BYTES)
