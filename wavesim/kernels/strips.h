// What the emitted levels of a time block call; see pipeline.py.

constexpr int TILE_COLUMNS = TILE_VECTORS * LANES;
constexpr int TILES_DOWN = (CELLS1 - 1) / TILE_ROWS + 1, TILES_ACROSS = (CELLS2 - 1) / TILE_COLUMNS + 1;

// A thread's part of a strip. Row n of its stream is row top + n of the grid. It makes `height`
// rows, from n = REACH on.
struct Strip {
  offset in_field, in_model;  // of row zero
  int shot, top, column, height, step;
  bool reads, writes;
  const bool *is_kept;
};

INLINE offset rows(const int count) { return (offset)count * ROW_STRIDE; }

INLINE bool owns(const Strip s, const int n) { return s.writes && unsigned(n - REACH) < s.height; }

INLINE bool is_quiet(const Strip s, const int n) {
  return !s.is_kept[(s.shot * TILES_DOWN + (s.top + n) / TILE_ROWS) * TILES_ACROSS + s.column / TILE_COLUMNS];
}

// Starts the copy of a row that lies no more than `beyond` outside those that the strip makes.
INLINE void fetch(Vec &slot, const real *first, const Strip s, const int n, const int beyond) {
  if (s.reads && unsigned(n - REACH + beyond) < s.height + 2 * beyond)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(&slot)),
                 "l"(first + rows(n))
                 : "memory");
}

// In an unrolled loop the compiler renames the registers instead of moving their values.
template <int length> INLINE void push(Vec (&queue)[length], const Vec value) {
#pragma unroll
  for (int age = length - 1; age > 0; age--) queue[age] = queue[age - 1];
  queue[0] = value;
}

// A thread's vector, with some cells of the threads to its left and right.
template <int left, int right> struct Row {
  real cells[left + LANES + right];

  INLINE Row(const Vec own) {
#pragma unroll
    for (int k = -left; k < LANES + right; k++)
      cells[left + k] = k < 0        ? __shfl_up_sync(~0u, own[(k + LANES) % LANES], 1)
                        : k >= LANES ? __shfl_down_sync(~0u, own[k % LANES], 1)
                                     : own[k % LANES];
  }

  INLINE Vec shifted(const int by) const { FROM_LANES(cells[left + lane + by]); }
};
