"""Small matrices, and the plain NumPy loops that say what they should do."""

import numpy as np
import scipy.linalg
import scipy.sparse


def noise(shape, dtype="f8", seed=0):
    rng = np.random.default_rng([seed, *np.atleast_1d(shape)])
    values = rng.standard_normal(shape)
    return (
        values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values
    ).astype(dtype)


def stable(n, dtype="f8", seed=0):
    """Nearly orthogonal, and not symmetric."""
    return (0.995 * np.linalg.qr(noise((n, n), dtype, seed))[0]).astype(dtype)


def dense(matrix):
    if scipy.sparse.issparse(matrix):
        return matrix.toarray()
    return scipy.linalg.block_diag(*matrix) if matrix.ndim == 3 else matrix


def padded(u, steps):
    """(time, shot, input) in double precision, zero after its end."""
    return np.concatenate([u, np.zeros((steps + 1, *u.shape[1:]))])[: steps + 1]


def recurrence(A, B, u, start, steps):
    """As (shot, time, row)."""
    states, u = [start + np.zeros((u.shape[1], 1))], padded(u, steps)
    for step in range(steps):
        states.append(states[-1] @ dense(A).T + u[step] @ dense(B).T)
    return np.stack(states, axis=1)


def synthesis(A, u, steps, start=None):
    states = padded(u, steps).swapaxes(0, 1) @ dense(A).T
    return states if start is None else start[:, None] + states.cumsum(axis=1)


def chain(n):
    """The stiffness of unit springs between fixed ends."""
    return scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def states(result, field="state"):
    return result.snapshots["main"][field][...]
