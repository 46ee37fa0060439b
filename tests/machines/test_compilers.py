"""A C compiler that cannot compile, and CUDA source that NVRTC refuses."""

import os
import shlex
import sys
from importlib.util import find_spec

import pytest
from support import command, save, small

from wavesim.backends.cpu import compiler

FIND = sys.executable, "-c", "from wavesim.backends.cpu import compiler; print(*compiler.find())"


@pytest.fixture
def tools(tmp_path):
    """A folder for PATH, with the cc of a Mac that lacks the developer tools."""
    (tmp_path / "cc").write_text("#!/bin/sh\necho 'No developer tools were found' >&2\nexit 1\n")
    (tmp_path / "cc").chmod(0o755)
    return tmp_path


def test_a_broken_cc_hides_no_other_compiler(tools):
    working = f"#!/bin/sh\nPATH={shlex.quote(os.environ['PATH'])}\n"
    (tools / "clang").write_text(f'{working}exec {shlex.join(compiler.find())} "$@"\n')
    (tools / "clang").chmod(0o755)
    assert command(program=FIND, PATH=str(tools), CC="") == (0, "clang\n")


@pytest.mark.skipif(not find_spec("ziglang"), reason="needs the cc extra")
def test_a_broken_cc_does_not_hide_the_cc_extra(tools):
    assert "ziglang cc" in command(program=FIND, PATH=str(tools), CC="")[1]


def test_a_broken_cc_alone_is_quoted(tools):
    without = "import sys; sys.modules['ziglang'] = None; from wavesim.cli import main; main()"
    status, said = command(
        *("run", save(small(), tools / "shot.toml"), "--backend", "cpu"),
        program=(sys.executable, "-c", without),
        cwd=tools,
        PATH=str(tools),
        CC="",
        XDG_CACHE_HOME=str(tools),
    )
    assert status == 2
    assert "pip install '.[cc]'" in said
    assert "No developer tools were found" in said


def test_a_cuda_compile_error_is_a_short_message(tmp_path):
    stand_in = """
import numpy, sys
from unittest.mock import MagicMock
cupy = sys.modules["cupy"] = MagicMock(__spec__=MagicMock())
sys.modules |= {"cupyx": cupy, "cupy.cuda": cupy.cuda, "cupy.cuda.compiler": cupy.cuda.compiler}
refusal = cupy.cuda.compiler.CompileException = type("CompileException", (Exception,), {})
cupy.cuda.runtime.CUDARuntimeError = cupy.cuda.driver.CUDADriverError = MemoryError
cupy.cuda.runtime.getDeviceProperties = lambda _: {"name": b"P100", "major": 6, "l2CacheSize": 1}
cupy.cuda.Device().attributes = {"L2CacheSize": 1}
cupy.cuda.runtime.memGetInfo = lambda: (10**9, 10**9)
cupy.get_default_memory_pool().free_bytes = lambda: 0
cupy.zeros, cupy.empty, cupy.asarray = numpy.zeros, numpy.empty, numpy.asarray
cupy.RawModule().compile.side_effect = refusal("ptxas error: requires .target sm_70\\n" * 500)
from wavesim.backends.cuda import Cuda
Cuda.address = lambda self, array: array.ctypes.data
from wavesim.cli import main
main()
"""
    path = save(small(), tmp_path / "shot.toml")
    program = sys.executable, "-c", stand_in
    status, said = command("run", path, "--backend", "cuda", program=program, cwd=tmp_path)
    assert status == 2
    assert "cannot compile the kernels for this GPU; use --backend cpu\nptxas error" in said
    assert len(said.splitlines()) < 10
    assert not (tmp_path / "outputs").exists()
