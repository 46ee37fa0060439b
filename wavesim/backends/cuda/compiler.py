"""Compiles CUDA source with NVRTC, through CuPy and its cache."""

from collections.abc import Sequence
from typing import Any

import cupy
from cupy.cuda.compiler import CompileException

from wavesim.backends.base import Unavailable


class Kernel:
    """Passes structs as plain bytes, since CuPy is slow to describe their members."""

    def __init__(self, module: Any, name: str) -> None:
        self.function = module.get_function(name)

    def __call__(self, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any]) -> None:
        plain = (a.view(f"V{a.itemsize}") if a.dtype.names else a for a in arguments)
        self.function(grid, block, tuple(plain))


def module(source: str, options: tuple[str, ...]) -> Any:
    compiled = cupy.RawModule(code=source, options=options)
    try:
        compiled.compile()
    except CompileException as error:
        said = "\n".join(str(error).splitlines()[:8])
        raise Unavailable(
            f"NVRTC cannot compile the kernels for this GPU; use --backend cpu\n{said}"
        ) from error
    return compiled
