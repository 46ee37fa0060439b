// The GPU skeleton of a time block: strips over the quiet rectangle, and tiles for the rest.
// See pipeline.py and tiles.py.

// A block is one warp. Its strip is one of those across, in one band of rows, of one shot.
extern "C" __global__ void __launch_bounds__(WARP, RESIDENT_STRIPS)
    run_strips(const Arrays a, const Arrays b, const int step, const bool *is_kept, const int first_row,
               const int stop_row, const int band, const int first_column, const int stop_column) {
  const int place = threadIdx.x * LANES - MARGIN, start = first_row + blockIdx.y * band;
  Strip s;
  s.shot = blockIdx.z, s.top = start - REACH;
  s.column = first_column + blockIdx.x * WIDTH + place;
  s.in_model = ORIGIN + rows(s.top) + s.column;
  s.in_field = s.in_model + s.shot * FIELD_SIZE;
  s.height = min(band, stop_row - start), s.step = step, s.is_kept = is_kept;
  s.reads = s.column < stop_column + MARGIN;
  s.writes = place >= 0 && place < WIDTH && s.column < stop_column;

  const auto ask = [&](const int n) {
    request(a, s, n);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  for (int n = 0; n < EARLY; n++) ask(n);
  Queues q = {};
  for (int n = 0; n < s.height + 2 * REACH;) {
#pragma unroll
    for (int turn = 0; turn < 2 * RADIUS + 1; turn++, n++) {
      ask(n + EARLY);
      asm volatile("cp.async.wait_group %0;" ::"n"(EARLY) : "memory");
      advance(q, a, b, s, n);
    }
  }
}

// Gives each warp a tile of the list, and each thread its cell.
#define TAKE_TILE                                                                         \
  const int entry = blockIdx.x * TILE_WARPS + threadIdx.y;                                \
  if (entry >= count) return;                                                             \
  const unsigned tile = tiles[entry], line = tile / TILES_ACROSS;                         \
  const int shot = line / TILES_DOWN;                                                     \
  const int i1 = line % TILES_DOWN * TILE_ROWS + threadIdx.x / TILE_VECTORS;              \
  const int i2 = tile % TILES_ACROSS * TILE_COLUMNS + threadIdx.x % TILE_VECTORS * LANES;

// The rim is given the step whose weights are zero, so that it adds nothing to the maps.
#define TILE_KERNEL(number)                                                                          \
  extern "C" __global__ void __launch_bounds__(WARP * TILE_WARPS, RESIDENT_BLOCKS)                   \
      run_tiles##number(const Arrays a, const int step, const int *tiles, const int count, const int kept) { \
    TAKE_TILE                                                                                        \
    VISIT(number, shot, 0, i1, i2, entry < kept ? step : MOST_STEPS)                                 \
  }

EACH_STAGE(TILE_KERNEL)

INLINE void copy_fields(const Arrays a, const Arrays b, const offset at) {
#define LOAD(name) const Vec name = load(a.name + at);
#define STORE(name) store(b.name + at, name);
  EACH_FIELD(LOAD)
  EACH_FIELD(STORE)
}

// Cells next to a face bring the halo with them.
extern "C" __global__ void keep_tiles(const Arrays a, const Arrays b, const int *tiles, const int count) {
  TAKE_TILE
  if (i1 >= CELLS1 || i2 >= CELLS2) return;
  const offset at = ORIGIN + shot * FIELD_SIZE + rows(i1) + i2;
  copy_fields(a, b, at);
  if (HAS_IMAGES && i1 < RADIUS) copy_fields(a, b, at - rows(RADIUS));
  if (HAS_IMAGES && i1 >= CELLS1 - RADIUS) copy_fields(a, b, at + rows(RADIUS));
  if (HAS_IMAGES && i2 == 0) copy_fields(a, b, at - LANES);
  if (HAS_IMAGES && i2 + LANES >= CELLS2) copy_fields(a, b, at + LANES);
}
