"""Arrays and checksums that are spread over ranks, here threads, against NumPy's and zlib's."""

import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

from wavesim.distributed import DistributedArray, distributed, multiply_along, planes_of
from wavesim.split import Split
from wavesim.store.checksum import Checksum


class Threads(Split):
    has_peers = True

    def __init__(self, rank, barrier, boxes):
        self.rank, self.size, self._barrier, self._boxes = rank, len(boxes), barrier, boxes

    def alltoall(self, values):
        self._boxes[self.rank] = values
        self._barrier.wait()
        found = [box[self.rank] for box in self._boxes]
        self._barrier.wait()
        return found

    def allgather(self, value):
        return self.alltoall([value] * self.size)


def on_ranks(count, work):
    shared = threading.Barrier(count, timeout=10), [None] * count
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, (Threads(rank, *shared) for rank in range(count))))


WHOLE = np.random.default_rng(0).normal(size=(17, 4, 5)).astype("f4")
LINE, NODES = WHOLE[:, :1, :1].copy(), (np.array([16, 0, 7, 7]), np.array([0, 3, 1, 1]))
MATRIX = scipy.sparse.random_array((16, 17), density=0.3, format="csr", rng=0)


def changed(array):
    array = array.copy()
    array[3], array[:, 1] = 5, LINE[:, 0]
    array[*NODES, np.array(2)] = [1, 2, 3, 3]
    array *= LINE
    return np.divide(1, array, np.zeros_like(array), where=array > 0)


KEPT_APART = {
    "arithmetic": lambda a: np.where(a > LINE, np.sqrt(abs(a)) * WHOLE[:1], 2 - a).clip(0, 1),
    "slices": lambda a: a[2:15, ::2][::-1][..., None],
    "differences": lambda a: np.diff(a, axis=0) + np.diff(np.roll(a, -1, 0), axis=0),
    "padding": lambda a: np.pad(a, [(6, 2), (0, 1), (0, 0)], "edge"),
    "wrapping": lambda a: a.take(np.arange(1, 18), 0, mode="wrap"),
    "assignment": changed,
    "a product across the slabs": lambda a: multiply_along(MATRIX, a, 0),
    "a product within them": lambda a: multiply_along(MATRIX[:3, :5], a, 2),
}
SAME_FOR_ALL = {
    "extremes": lambda a: [a.max(), a.min(initial=9, where=a > 0), np.ptp(a), (a > 9).any()],
    "planes": lambda a: a.max(0) + a[-1] + a.take([3, 99], 0, mode="clip"),
    "lines": lambda a: a.min((1, 2), keepdims=True) + a[:, 2, 3][:, None, None],
    "places": lambda a: [a.argmax(), (a < 1).argmin(), np.argmax(a * 0), a.flat[123]],
    "look-ups": lambda a: np.r_[a[*NODES, NODES[1]], a[a > 1], np.unique(np.rint(a))],
    "an operation that is not listed": lambda a: np.median(a, 0) + a.cumsum(0)[-1],
}


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("name", [*KEPT_APART, *SAME_FOR_ALL])
def test_a_distributed_array_gives_what_numpy_gives(name, count):
    operation = (KEPT_APART | SAME_FOR_ALL)[name]

    def work(split):
        found = operation(distributed(WHOLE.__getitem__, WHOLE.shape, split))
        return isinstance(found, DistributedArray), np.asarray(found)

    expected = np.asarray(operation(WHOLE))
    for is_distributed, found in on_ranks(count, work):
        assert is_distributed == (name in KEPT_APART)
        np.testing.assert_array_equal(found, expected, strict=True)


def test_each_rank_fetches_planes_of_its_own_choice():
    def work(split):
        array = distributed(WHOLE.__getitem__, WHOLE.shape, split)
        return planes_of(array, np.array([16, 0, 0, split.rank])[split.rank :])

    for rank, found in enumerate(on_ranks(5, work)):
        np.testing.assert_array_equal(found, WHOLE[[16, 0, 0, rank][rank:]])


def test_a_change_that_would_be_lost_is_an_error():
    def work(split):
        with pytest.raises(ValueError, match="read-only"):
            distributed(WHOLE.__getitem__, WHOLE.shape, split).fill(0)

    on_ranks(2, work)


@pytest.mark.parametrize("seed", range(5))
def test_the_checksum_of_scattered_parts_is_that_of_the_file(seed):
    rng = np.random.default_rng(seed)
    content = rng.bytes(100_003)
    edges = np.unique([0, len(content), *rng.integers(len(content), size=40)]).tolist()
    owners = rng.integers(3, size=len(edges) - 1)

    def work(split):
        checksum = Checksum(len(content))
        for k in np.flatnonzero(owners == split.rank)[:: 1 if seed % 2 else -1]:
            checksum.add(edges[k], content[edges[k] : edges[k + 1]])
        return checksum.combined(split)

    assert set(on_ranks(3, work)) == {zlib.crc32(content).to_bytes(4, "little")}
