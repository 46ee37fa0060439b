"""A result that lives in memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.store.contents import Contents


class MemoryStore:
    def __init__(
        self,
        contents: Contents,
        attributes: Mapping[str, Any],
        host_zeros: Callable[[tuple[int, ...], np.dtype], Array] | None,
    ) -> None:
        """With a back end's `host_zeros`, the device writes here directly."""
        self.variables, self.attributes, self.direct = contents, attributes, host_zeros is not None
        zeros = host_zeros or np.zeros
        self._arrays = {
            path: zeros(each.shape, each.dtype) if each.values is None else _own(each.values)
            for path, each in contents.items()
        }

    def write(self, path: str, start: int, data: Array) -> None:
        target = self._arrays[path].reshape(-1).view(np.uint8)
        target[start : start + data.nbytes] = data.reshape(-1).view(np.uint8)

    def sync(self) -> None:
        """There is no disk to wait for."""

    def read(self, path: str) -> Array:
        return self._arrays[path]


def _own(values: Array) -> Array:
    """A copy that the caller's later changes cannot reach, still broadcast where it was."""
    if values.size > 1 and 0 in values.strides:
        distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]
        return np.broadcast_to(distinct.copy(), values.shape)
    return values.copy()
