"""A run's arrays are freed as it ends, without a wait for the garbage collector.

The next run may need the whole device, where even a small array can hold a large block of the pool.
"""

import gc
import threading
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import systems
from scipy.sparse.linalg import aslinearoperator
from support import ROCK, rough, run, small

import wavesim
from wavesim.backends.cpu.algebra import CpuAlgebra

pytestmark = rough
HILLS = {"data": np.linspace(40.0, 60.0, 41), "axes": ["x"]}
SURFACES = [
    {"kind": "layer", "bottom": HILLS, "void": True},
    {"kind": "layer", "top": 115.0, "vp": 3500.0},
]


def in_rock():
    scenario = small(medium=ROCK | {"regions": SURFACES}, time={"duration": 0.1})
    scenario["receivers"] = [{"at": {"x": 203.0, "z": 117.0}, "fields": ["p", "vz"]}]
    return scenario


def of_matrices(form, **operator):
    return {
        "operator": {"form": form, "B": {"data": np.eye(40, 2)}} | operator,
        "input": {"u": {"data": systems.noise((201, 2))}},
        "time": {"steps": 200, "dt": 0.1},
        "receivers": [{"rows": [3, 17]}],
    }


CASES = {
    "survey": lambda: small(shots={"count": 3, "shift": {"x": 7.0}}, maps=[{"kind": "peak"}]),
    "surfaces": in_rock,
    "sparse": lambda: of_matrices("step", A=scipy.sparse.csr_array(systems.chain(40)) / 5),
    "dense": lambda: of_matrices("step", A={"data": systems.stable(40)}, time_block=16),
    "matrix-free": lambda: of_matrices("step", A=aslinearoperator(systems.stable(40))),
    "explicit": lambda: of_matrices(
        "second_order", mass=np.ones(40), stiffness=systems.chain(40), method="central"
    ),
}


def bytes_in_arrays(backend):
    of_numpy = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    on_host = sum(t.size for t in tracemalloc.take_snapshot().filter_traces([of_numpy]).traces)
    if backend == "cpu":
        return on_host
    import cupy

    return on_host + cupy.get_default_memory_pool().used_bytes()


@pytest.mark.parametrize("way", ["in memory", "to a folder", "simulation"])
@pytest.mark.parametrize("case", CASES)
def test_no_array_waits_for_the_garbage_collector(case, way, backend, tmp_path, monkeypatch):
    # Like a CUDA graph, this keeps the work that it captures.
    monkeypatch.setattr(CpuAlgebra, "capture", lambda self, work: work)
    earlier = threading.enumerate()
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        if way == "simulation":
            wavesim.Simulation(CASES[case](), backend).step(20)
        else:
            run(CASES[case](), tmp_path if way == "to a folder" else None, backend=backend)
        for thread in threading.enumerate():  # which may still be writing the last outputs
            if thread.name.startswith("wavesim-write") and thread not in earlier:
                thread.join(60)
        before = bytes_in_arrays(backend)
        gc.collect()
        assert bytes_in_arrays(backend) == before
    finally:
        tracemalloc.stop()
        gc.enable()
