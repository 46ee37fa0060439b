// What the generated levels of temporal blocking call; see strips.py.

// A thread's part of a strip. Row n of its stream is row top + n of the grid. It writes `height`
// rows, from n = REACH on.
struct Strip {
  offset in_field, model_at;  // of row zero
  int shot, top, column, height, step, pitch;
  bool reads, writes;
  unsigned long long own_tiles;  // a bit for each tile from the top, set unless it is recomputed
};

INLINE offset rows(const Strip s, const int count) { return (offset)count * s.pitch; }

INLINE bool owns(const Strip s, const int n) { return s.writes && unsigned(n - REACH) < s.height; }

INLINE bool is_final(const Strip s, const int n) {
  const unsigned tile = (n - REACH + unsigned(s.top + REACH) % TILE_ROWS) / TILE_ROWS;
  return owns(s, n) & (s.own_tiles >> tile % 64 & 1);
}

// Whether a row lies no more than `beyond` outside those that the strip writes.
INLINE bool needs(const Strip s, const int n, const int beyond) {
  return s.reads && unsigned(n - REACH + beyond) < s.height + 2 * beyond;
}

INLINE Vec chosen(const bool first, const Vec a, const Vec b) { FROM_LANES(first ? a[lane] : b[lane]); }

// An instruction under the predicate %0. The compiler would make a branch of an `if`, and with so
// few warps, nothing hides the stalls of code that it cannot schedule across rows.
#define PREDICATED(instruction) "{.reg .pred p; setp.ne.b32 p, %0, 0; @p " instruction "}"

INLINE void store_if(const int wanted, real *address, const Vec value) {
  const float4 words = *(const float4 *)&value;
  asm volatile(PREDICATED("st.global.v4.f32 [%1], {%2, %3, %4, %5};")
               ::"r"(wanted), "l"(address), "f"(words.x), "f"(words.y), "f"(words.z), "f"(words.w));
}

// Asynchronous copies to shared memory. A wait leaves the newest PREFETCH_ROWS groups in flight.
INLINE void fetch_if(const int wanted, Vec &slot, const real *address) {
  const unsigned target = __cvta_generic_to_shared(&slot);
  asm volatile(PREDICATED("cp.async.cg.shared.global [%1], [%2], 16;")
               ::"r"(wanted), "r"(target), "l"(address) : "memory");
}
INLINE void commit_fetches() { asm volatile("cp.async.commit_group;" ::: "memory"); }
INLINE void await_fetches() { asm volatile("cp.async.wait_group %0;" ::"n"(PREFETCH_ROWS) : "memory"); }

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
