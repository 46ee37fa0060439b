// What the emitted statements call on every device. This file is both C and CUDA C++.

typedef long long offset;

// Which vectors of a run of MARK_VECTORS touch a source or a receiver, one bit each. The marked
// vectors of the whole grid are numbered in order; `first` is the number of this run's first.
typedef struct ALIGNED(16) {
  unsigned driven, first_driven, tapped, first_tapped;
} Marks;

// The one argument of a step. steppers/grid/stepper.py fills it in this order.
typedef struct {
  real ARRAYS;
  const Marks *marks;
  const real *drives;  // (step, driven field, driven vector, lane)
  real *taps;          // (step, tapped field, tapped vector, lane)
  offset driven_vectors, drives_per_step, tapped_vectors, taps_per_step;
} Arrays;

INLINE Marks marks_at(const Arrays a, const offset at) {
  return a.marks[(unsigned long long)at / (LANES * MARK_VECTORS)];
}

INLINE unsigned mark_bit(const offset at) { return 1u << (unsigned)at / LANES % MARK_VECTORS; }

// Adding this changes no bit, so a skeleton that meets no source can leave it out.
#define UNDRIVEN splat(-0.0)

INLINE Vec drive(const Arrays a, const Marks marks, const offset at, const int step, const int field) {
  if (__builtin_expect(!(marks.driven & mark_bit(at)), 1)) return UNDRIVEN;
  const offset vector = marks.first_driven + count_bits(marks.driven & (mark_bit(at) - 1));
  return load(a.drives + step * a.drives_per_step + (field * a.driven_vectors + vector) * LANES);
}

INLINE void tap(const Arrays a, const Marks marks, const offset at, const int step, const int field,
                const Vec value) {
  if (__builtin_expect(!(marks.tapped & mark_bit(at)), 1)) return;
  const offset vector = marks.first_tapped + count_bits(marks.tapped & (mark_bit(at) - 1));
  store(a.taps + step * a.taps_per_step + (field * a.tapped_vectors + vector) * LANES, value);
}

// One recursive filter of an absorbing layer; see physics/absorbing.py.
INLINE Vec filter(Vec *memory, const Vec decay, const Vec input) {
  const Vec output = *memory + input;
  *memory = fused(decay, output, input);
  return output;
}

// The one-sided part of a derivative, across rows and within one; see physics/faces.py.
INLINE Vec face_of_rows(Vec sum, const real *first, const real *weights, const int taps, const int line,
                        const offset stride) {
  for (int k = 0; k < taps; k++) sum = fused(splat(weights[k * line]), load(first + k * stride), sum);
  return sum;
}

INLINE Vec face_in_row(Vec sum, const real *first, const real *weights, const int taps, const int line) {
  for (int k = 0; k < taps; k++) sum = fused(load(weights + k * line), splat(first[k]), sum);
  return sum;
}

// The three kinds of map; see steppers/requests.py.
#define FOLD(kind) \
  INLINE void fold_##kind(real *sums, const Vec value, const real *weights, const int planes, const offset stride)

FOLD(peak) {
  if (*weights) raise_peak(sums, value);
}

FOLD(rms) {
  if (*weights) store(sums, fused(value, value, load(sums)));
}

FOLD(spectrum) {
  if (weights[0] || weights[1])
    for (int plane = 0; plane < planes; plane++, sums += stride)
      store(sums, fused(splat(weights[plane]), value, load(sums)));
}

// A row has `count` values. Its last vector may reach into the halo, which it must leave alone.
INLINE void store_cells(real *address, const Vec value, const int cell, const int count, const int edge) {
  if ((count == CELLS2 && count % LANES == 0) || !edge || cell + LANES <= count) {
    store(address, value);
  } else {
    for (int lane = 0; lane < count % LANES; lane++) address[lane] = value[lane];
  }
}

// Copies cells `first` to `last` of the row to pivot + direction * cell, in the halo.
INLINE void image_in_row(real *address, const Vec value, const int cell, const int first,
                         const int last, const offset pivot, const int direction) {
  if (cell > last || cell + LANES <= first) return;
  for (int lane = 0; lane < LANES; lane++)
    if (cell + lane >= first && cell + lane <= last)
      address[pivot + direction * (cell + lane) - cell] = value[lane];
}
