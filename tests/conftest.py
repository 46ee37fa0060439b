import ctypes
import functools
import os
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import small_grid, small_matrix

from wavesim import backends
from wavesim.backends.base import Unavailable


@functools.cache
def why_no_gpu():
    try:
        backends.load("cuda")
    except Unavailable as why:
        return str(why)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(params=[small_grid, small_matrix], ids=["grid", "matrix"])
def either(request, tmp_path_factory):
    """Makes a small scenario of each kind. Its files go to a folder of their own, or to `at`."""
    folder = tmp_path_factory.mktemp("inputs")
    return lambda at=folder, **tables: request.param(at, **tables)


@pytest.fixture
def data():
    """The folder of public data, which is not part of the project."""
    folder = Path(os.environ.get("WAVESIM_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("WAVESIM_DATA does not name the folder of public data")
    return folder


def load_nvrtc(version):
    if sys.platform != "linux":
        pytest.skip("NVIDIA builds NVRTC for Linux")
    why_no_gpu()  # CuPy must load its own first, or it would adopt this one
    folders = map(Path, find_spec("nvidia").submodule_search_locations)
    found = [path for folder in folders for path in folder.glob(f"*/lib/libnvrtc.so.{version}")]
    if not found:
        pytest.skip(f"needs NVRTC {version}, from the test extra")
    library = max(found, key=lambda path: path.name)
    for builtins in library.parent.glob("libnvrtc-builtins.so*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(library))


@pytest.fixture(scope="session")
def nvrtc():
    """The newest that is installed."""
    return load_nvrtc("*")


@pytest.fixture(scope="session")
def nvrtc12():
    """The last that compiles for Pascal and Volta."""
    return load_nvrtc(12)


@pytest.fixture
def record_property(record_property):
    """The workers of pytest-xdist cannot send NumPy's numbers."""
    return lambda name, value: record_property(name, float(value))


@pytest.fixture
def check(record_property):
    def within(errors, bound):
        record_property("misfit", worst := float(np.abs(errors).max()))
        assert worst < bound

    return within


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        quick = item.get_closest_marker("quick")
        if quick and not any(map(item.get_closest_marker, ("gpu", "slow"))):
            seen[item.function] += 1
            if seen[item.function] > quick.args[0]:
                item.add_marker("slow")


def pytest_terminal_summary(terminalreporter):
    """With -v, lists what the tests measured. The accuracy figures in the docs come from here."""
    for report in (
        terminalreporter.stats.get("passed", []) if terminalreporter.verbosity > 0 else []
    ):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name} {value:<10.4g} {report.head_line}")
