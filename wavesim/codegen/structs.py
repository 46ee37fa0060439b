"""The C structs that kernels take, as NumPy dtypes. Each mirrors a declaration in templates/."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wavesim.arrays import Array
from wavesim.codegen.program import Program


def _struct(names: str, **arrays: Any) -> np.dtype:
    """Return a struct whose members are 64-bit pointers or offsets, unless given as arrays."""
    return np.dtype([(name, arrays.get(name, np.uint64)) for name in names.split()])


PRODUCT = _struct("starts columns weights input output rows count input_stride output_stride")
SEPARABLE_PRODUCT = _struct(
    "ranges points columns weights taps input output "
    "outputs count input_stride output_stride is_scatter width"
)
ENERGY = _struct("sums first_row stop_row band_rows bands columns")
PROBE_KINDS = (
    "frame",
    "peak",
    "peak_positive",
    "peak_negative",
    "rms",
    "mean",
    "spectrum",
    "frames",
)
GROUP = 8
RESAMPLING = _struct("starts weights history samples groups taps channels first stop")
REDUCTION = _struct("samples weights sums kind count bins channels")
GATHER = _struct("starts columns weights states")
PROBE = _struct(
    "terms count nodes kind bins output before factor weights rows one_sided",
    one_sided=GATHER,
    terms=(_struct("field axes", axes=(_struct("cells weights taps"), 3)), 3),
    nodes="3u8",
)
SWEEP = _struct(
    "is_recomputed origin field_size pitch tiles rows band columns",
    tiles="2u8",
    rows="2u8",
    columns="2u8",
)


def _arrays_dtype(program: Program) -> np.dtype:
    points = "any_points masks source_terms samples"
    counts = "source_vectors source_terms_per_step receiver_vectors samples_per_step"
    cut = "cut_masks coupling coupling_targets coupled_per_shot states_at first_row first_state"
    names = " ".join([*program.shapes, "numbers", points, counts, cut])
    numbers = program.layout.dtype, (len(program.numbers),)
    return _struct(names, numbers=numbers, coupling=GATHER, first_row="3u8", first_state="3u8")


def pack_arrays(
    program: Program, first: Mapping[str, int], second: Mapping[str, int], **members: Any
) -> Array:
    """Return the Arrays structs, as (first or second buffer, even or odd step).

    `first` has the addresses of all arrays, and `second` those of the double-buffered ones.
    """
    dtype, partners = _arrays_dtype(program), program.scheme.partners
    found = np.empty((2, 2), dtype)
    for buffer, addresses in enumerate((first, {**first, **second})):
        swapped = {name: addresses[partners.get(name, name)] for name in addresses}
        for parity, named in enumerate((addresses, swapped)):
            found[buffer, parity] = pack(dtype, numbers=program.numbers, **named, **members)[0]
    return found


def pack(dtype: np.dtype, **values: Any) -> Array:
    """Return one struct, with zeros where no value is given. A kernel takes it by value."""
    return np.array([tuple(values.get(name, 0) for name in dtype.names or ())], dtype)
