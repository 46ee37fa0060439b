"""A result that lives in memory."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.store.contents import STEPS_DONE, Source, Variable, sibling


class MemoryStore:
    def __init__(
        self,
        contents: Mapping[str, Variable],
        attributes: Mapping[str, Any],
        host_zeros: Callable[[tuple[int, ...], np.dtype], Array] | None = None,
    ) -> None:
        """With a back end's `host_zeros`, the device writes here directly."""
        self.variables, self.attributes, self.direct = contents, attributes, host_zeros is not None
        zeros = host_zeros or np.zeros
        self._arrays = {
            path: zeros(v.shape, v.dtype) if v.values is None else _own(v.values)
            for path, v in contents.items()
        }

    def write(self, path: str, start: int, data: Array) -> None:
        target = self._arrays[path].reshape(-1).view(np.uint8)
        target[start : start + data.nbytes] = data.reshape(-1).view(np.uint8)

    def sync(self) -> None:
        """There is no disk to wait for."""

    def read(self, path: str) -> Array:
        return self._arrays[path]

    def only(self, *paths: str) -> "MemoryStore":
        """Return a store that shares these variables, and has no others."""
        part = MemoryStore({}, self.attributes)
        part.variables = {path: self.variables[path] for path in paths}
        part._arrays = {path: self._arrays[path] for path in paths}
        return part

    def __getstate__(self) -> dict[str, Any]:
        """Pickle each array once. NumPy does so by value, so a pinned one becomes a plain one."""
        variables = {path: replace(v, values=None) for path, v in self.variables.items()}
        return vars(self) | {"variables": variables, "direct": False}


def copy_shot(source: Source, shot: int, step: int) -> MemoryStore:
    """Return a store with a copy of one shot's outputs up to `step`, and zeros elsewhere."""
    copy, now = (
        MemoryStore(source.variables, source.attributes),
        (step + 1e-6) * source.attributes["dt"],
    )
    copy.read(STEPS_DONE)[shot] = step
    for path, variable in source.variables.items():
        if variable.values is None:
            part: tuple[Any, ...] = (source.read(sibling(path, "shot")) == shot,)
            if "time" in variable.dims:
                part += (slice(source.read(sibling(path, "time")).searchsorted(now, "right")),)
            copy.read(path)[part] = source.read(path)[part]
    return copy


def _own(values: Array) -> Array:
    """Return a copy that the caller's changes cannot reach. Broadcast axes stay broadcast."""
    if values.size > 1 and 0 in values.strides:
        distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]
        return np.broadcast_to(distinct.copy(), values.shape)
    return values.copy()
