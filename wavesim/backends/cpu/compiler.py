"""Compiles C on first use, and caches the libraries."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from wavesim.backends import host
from wavesim.backends.base import Unavailable

_NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
FLAGS = ("-O2", _NATIVE, "-std=gnu11", "-ffp-contract=off", "-fPIC", "-shared", "-pthread")

_REMEDY = "install gcc or clang, or run pip install '.[cc]' in wavesim's folder"

_system_compiler = functools.cache(host.c_compiler)


def find() -> list[str]:
    """Return the command of a C compiler: $CC, else the system's, else that of the `cc` extra."""
    if named := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(named[0]):
            raise Unavailable(f"CC names {named[0]}, which was not found; correct it or unset it")
        return named
    if working := _system_compiler():
        return [working]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc"]
    if broken := next(filter(shutil.which, host.C_COMPILERS), None):
        return [broken]  # its own error says most
    raise Unavailable(f"no C compiler was found; {_REMEDY}")


def library(source: str) -> ctypes.CDLL:
    """Load the compiled source. One that is in the cache needs no compiler, and no room on disk."""
    key = repr((os.environ.get("CC", ""), FLAGS, host.processor(), source))
    name = hashlib.sha256(key.encode()).hexdigest()[:32] + ".so"
    cache = host.cache_folder()
    with suppress(OSError):  # not there yet, or damaged
        return ctypes.CDLL(str(cache / name))
    compiler = find()
    with suppress(OSError):  # a cache that cannot be written or run from only costs time
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            built = _build(compiler, source, Path(work, name))
            return ctypes.CDLL(str(built.replace(cache / name)))
    with tempfile.TemporaryDirectory() as work:
        return ctypes.CDLL(str(_build(compiler, source, Path(work, name))))


def _build(compiler: list[str], source: str, target: Path) -> Path:
    text = target.with_suffix(".c")
    text.write_text(source)
    command = [*compiler, *FLAGS, str(text), "-o", str(target)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        said = "\n".join(done.stderr.splitlines()[:8])
        raise Unavailable(f"{shlex.join(compiler)} cannot compile the kernels; {_REMEDY}\n{said}")
    return target
