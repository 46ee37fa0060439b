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
  const real *drives;  // (step, kind of source, driven vector, lane)
  real *taps;          // (step, recorded field, tapped vector, lane)
  offset driven_vectors, drives_per_step, tapped_vectors, taps_per_step;
} Arrays;

INLINE Marks marks_at(const Arrays a, const offset at) {
  return a.marks[(unsigned long long)at / (LANES * MARK_VECTORS)];
}

INLINE unsigned mark_bit(const offset at) { return 1u << (unsigned)at / LANES % MARK_VECTORS; }

INLINE Vec drive(const Arrays a, const Marks marks, const offset at, const int step, const int kind) {
  if (__builtin_expect(!(marks.driven & mark_bit(at)), 1)) return splat(0);
  const offset vector = marks.first_driven + count_bits(marks.driven & (mark_bit(at) - 1));
  return load(a.drives + step * a.drives_per_step + (kind * a.driven_vectors + vector) * LANES);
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

// The three kinds of map; see steppers/requests.py.
#define FOLD(kind) \
  INLINE void fold_##kind(real *sums, const Vec value, const real *weights, const int planes, const offset stride)

FOLD(peak) {
  if (*weights) store(sums, larger_magnitude(load(sums), value));
}

FOLD(rms) {
  if (*weights) store(sums, fused(value, value, load(sums)));
}

FOLD(spectrum) {
  if (weights[0] || weights[1])
    for (int plane = 0; plane < planes; plane++, sums += stride)
      store(sums, fused(splat(weights[plane]), value, load(sums)));
}

// The last vector of a row may reach into the halo, which it must leave alone.
INLINE void store_cells(real *address, const Vec value, const int cell, const int edge) {
  if (CELLS2 % LANES == 0 || !edge || cell + LANES <= CELLS2) {
    store(address, value);
  } else {
    for (int lane = 0; lane < CELLS2 % LANES; lane++) address[lane] = value[lane];
  }
}

// These two copy cells `first` to `last` of an axis to pivot + direction * cell, in the halo.
INLINE void image_of_row(real *address, const Vec value, const int cell, const int first,
                         const int last, const offset pivot, const int direction,
                         const offset stride) {
  if (cell >= first && cell <= last) store(address + (pivot + direction * cell - cell) * stride, value);
}

INLINE void image_in_row(real *address, const Vec value, const int cell, const int first,
                         const int last, const offset pivot, const int direction) {
  if (cell > last || cell + LANES <= first) return;
  for (int lane = 0; lane < LANES; lane++)
    if (cell + lane >= first && cell + lane <= last)
      address[pivot + direction * (cell + lane) - cell] = value[lane];
}

// output[n, row] = the sum over a sparse row of weight * input[n, column], for n < count.
// It spreads wavelets over the driven cells, and gathers tapped cells into traces.
typedef struct {
  const offset *starts, *columns;
  const real *weights, *input;
  real *output;
  offset rows, count, input_stride, output_stride;
} Product;

INLINE void multiply_row(const Product p, const offset n, const offset row) {
  const real *input = p.input + n * p.input_stride;
  real sum = 0;
  for (offset k = p.starts[row]; k < p.starts[row + 1]; k++) sum += p.weights[k] * input[p.columns[k]];
  p.output[n * p.output_stride + row] = sum;
}
