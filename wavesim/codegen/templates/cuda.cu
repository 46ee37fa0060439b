// The GPU template: one launch for each stage, and one thread for each vector.
// A block is BLOCK0 by BLOCK1 rows of BLOCK2 vectors. Blocks are numbered along one dimension,
// since CUDA allows only 65,535 along the other two. The second dimension is the shot. The third
// is the panel: a wide 3D grid is swept along z in panels of PANEL_ROWS rows, one after another.

constexpr unsigned BLOCKS2 = (CELLS2 - 1) / (BLOCK2 * LANES) + 1, BLOCKS1 = (PANEL_ROWS - 1) / BLOCK1 + 1;

INLINE bool is_interior(const int i0, const int i1, const int i2) {
  return i0 >= INTERIOR_START0 && i0 < INTERIOR_STOP0 && i1 >= INTERIOR_START1 &&
         i1 < INTERIOR_STOP1 && i2 >= INTERIOR_START2 && i2 < INTERIOR_STOP2;
}

// The whole warp takes the same branch, since a divergent one would wait for memory twice.
#define VISIT(number, shot, i0, i1, i2, step)                \
  if (__all_sync(~0u, is_interior(i0, i1, i2)))              \
    stage##number(a, shot, i0, i1, i2, step, false, true);   \
  else if (i0 < CELLS0 && i1 < CELLS1 && i2 < CELLS2)        \
    stage##number(a, shot, i0, i1, i2, step, true, true);

// The first shot of a launch, and a number to add to its step. They are read from memory, so that
// one CUDA graph serves for every group of shots and every pass.
typedef struct {
  int shot, step;
} Origin;

INLINE int shot_of(const Origin *origin) { return IS_BATCH ? __ldg(&origin->shot) + blockIdx.y : 0; }

// A slab or a band is launched on the planes from `first` to `stop`. Threads beyond get no cell.
INLINE int placed(const int axis, const int index, const int cells, const int first, const int stop) {
  return !(IS_SPLIT || HAS_BANDS) || axis != SLOWEST ? index : first + index < stop ? first + index : cells;
}

#define KERNEL(number)                                                                                           \
  extern "C" __global__ void __launch_bounds__(BLOCK0 * BLOCK1 * BLOCK2, RESIDENT##number)                       \
      run_stage##number(const Arrays a, const Origin *origin, const int step, const int first, const int stop) { \
    const int i2 = (blockIdx.x % BLOCKS2 * BLOCK2 + threadIdx.x) * LANES;                                        \
    const int top = PANEL_ROWS < CELLS1 ? blockIdx.z * PANEL_ROWS : 0;                                           \
    const int i1 = placed(1, top + blockIdx.x / BLOCKS2 % BLOCKS1 * BLOCK1 + threadIdx.y, CELLS1, first, stop);  \
    const int i0 = placed(0, blockIdx.x / (BLOCKS2 * BLOCKS1) * BLOCK0 + threadIdx.z, CELLS0, first, stop);      \
    const int shot = shot_of(origin), row = step + (HAS_BANDS ? __ldg(&origin->step) : 0);                       \
    VISIT(number, shot, i0, i1, i2, row)                                                                         \
  }

EACH_STAGE(KERNEL)

extern "C" __global__ void multiply(const Product p) {
  const offset entry = (offset)blockIdx.x * blockDim.x + threadIdx.x;
  if (entry >= p.count * p.rows) return;
  // Neighbouring threads share a long row, so that its weights are read once for all steps.
  if (p.starts[p.rows] > 32 * p.rows) multiply_row(p, entry % p.count, entry / p.count);
  else multiply_row(p, entry / p.rows, entry % p.rows);
}

extern "C" __global__ void multiply_separable(const SeparableProduct p) {
  const offset entry = (offset)blockIdx.x * blockDim.x + threadIdx.x;
  if (entry < p.count * p.outputs) add_separable(p, entry % p.count, entry / p.count);
}

extern "C" __global__ void probe(const Probe p, const Origin *origin, const int step) {
  const offset node = (offset)blockIdx.x * blockDim.x + threadIdx.x, row = node / p.nodes[2];
  if (row < p.nodes[0] * p.nodes[1]) observe(p, shot_of(origin), row, node % p.nodes[2], step);
}

extern "C" __global__ void energy(const Arrays a, const Energy e) {
  const offset entry = (offset)blockIdx.x * blockDim.x + threadIdx.x;
  if (entry < e.bands * e.columns) sum_energy(a, e, blockIdx.y, entry);
}

extern "C" __global__ void couple(const Arrays a, const Origin *origin, const offset first, const offset stop) {
#if COUPLED_FIELDS
  const offset row = first + (offset)blockIdx.x * blockDim.x + threadIdx.x;
  if (row < stop) couple_row(a, shot_of(origin), row);
#endif
}

extern "C" __global__ void commit(const Arrays a, const Origin *origin, const offset first, const offset stop,
                                  const int step, const int stage) {
#if COUPLED_FIELDS
  const offset state = first + ((offset)blockIdx.x * blockDim.x + threadIdx.x) * LANES;
  if (state < stop) commit_states(a, shot_of(origin), state, step, stage);
#endif
}

extern "C" __global__ void resample(const Resampling r) {
  const offset at = ((offset)blockIdx.x * blockDim.x + threadIdx.x) * LANES;
  if (at < r.groups * r.channels) resample_group(r, at / r.channels, at % r.channels);
}

extern "C" __global__ void reduce(const Reduction r) {
  const offset at = ((offset)blockIdx.x * blockDim.x + threadIdx.x) * LANES;
  if (at < r.bins * r.channels) reduce_vector(r, at);
}
