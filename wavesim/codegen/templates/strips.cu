// The GPU template for the strips of temporal blocking; see temporal_blocking.py.
// It takes long to compile, so the size of the grid is an argument and not a constant.

// See structs.py.
struct Sweep {
  const bool *is_recomputed;
  offset origin, field_size, pitch, tiles[2];  // the tiles down and across
  offset rows[2], band, columns[2];            // the first of the interior, and one past its last
};

// A thread block is one warp. Its indices pick a strip of columns, a band of rows and a shot.
extern "C" __global__ void __launch_bounds__(WARP, WARPS)
    run_strips(const Arrays a, const Arrays b, const int step, const Sweep sweep) {
  const int place = threadIdx.x * LANES - MARGIN, start = sweep.rows[0] + blockIdx.y * sweep.band;
  Strip s;
  s.shot = blockIdx.z, s.step = step, s.pitch = sweep.pitch;
  s.top = start - REACH, s.height = min(sweep.band, sweep.rows[1] - start);
  s.column = sweep.columns[0] + blockIdx.x * WIDTH + place;
  s.model_at = sweep.origin + rows(s, s.top) + s.column;
  s.in_field = s.model_at + s.shot * sweep.field_size;
  s.reads = s.column < sweep.columns[1] + MARGIN;
  s.writes = place >= 0 && place < WIDTH && s.column < sweep.columns[1];
  s.own_tiles = 0;
  const bool *is_recomputed = sweep.is_recomputed + s.shot * sweep.tiles[0] * sweep.tiles[1] + s.column / (TILE_VECTORS * LANES);
  if (HAS_MAPS && s.writes)
    for (int row = (start + s.height - 1) / TILE_ROWS; row >= start / TILE_ROWS; row--)
      s.own_tiles = s.own_tiles << 1 | !is_recomputed[row * sweep.tiles[1]];

  const auto prefetch_row = [&](const int n) {
    fetch_row(a, s, n);
    commit_fetches();
  };
  for (int n = 0; n < PREFETCH_ROWS; n++) prefetch_row(n);
  Queues q = {};
#pragma unroll 1
  for (int n = 0; n < s.height + 2 * REACH;) {
#pragma unroll
    for (int turn = 0; turn < UNROLLED_ROWS; turn++, n++) {
      prefetch_row(n + PREFETCH_ROWS);
      await_fetches();
      advance(q, a, b, s, n);
    }
  }
}
