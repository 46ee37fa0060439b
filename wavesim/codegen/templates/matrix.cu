// What matrix runs need on a GPU besides cuBLAS. Every sum has a fixed order.
// A block of states is (step, shot, row), with `pitch` values from one shot to the next.

typedef long long offset;
#define INLINE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

#if IS_COMPLEX
template <class R> struct alignas(2 * sizeof(R)) Complex {
  R re, im;
  INLINE Complex operator+(const Complex b) const { return {re + b.re, im + b.im}; }
  INLINE Complex operator*(const Complex b) const { return {re * b.re - im * b.im, re * b.im + im * b.re}; }
  INLINE Complex operator*(const R b) const { return {re * b, im * b}; }
};
typedef Complex<real> Value;
typedef Complex<double> Wide;
INLINE Wide widen(const Value v) { return {v.re, v.im}; }
INLINE Value narrow(const Wide v) { return {(real)v.re, (real)v.im}; }
INLINE real magnitude(const Value v) { return hypot(v.re, v.im); }
INLINE double power(const Wide v) { return v.re * v.re + v.im * v.im; }
INLINE Value from_lane(const Value v, const int up) {
  return {__shfl_down_sync(~0u, v.re, up), __shfl_down_sync(~0u, v.im, up)};
}
#else
typedef real Value;
typedef double Wide;
INLINE Wide widen(const Value v) { return v; }
INLINE Value narrow(const Wide v) { return (real)v; }
INLINE real magnitude(const Value v) { return fabs(v); }
INLINE double power(const Wide v) { return v * v; }
INLINE Value from_lane(const Value v, const int up) { return __shfl_down_sync(~0u, v, up); }
#endif

INLINE offset thread_number() { return (offset)blockIdx.x * blockDim.x + threadIdx.x; }

// out = base + scale * matrix * x, for `count` vectors. LANES threads share a row.
// Neighbouring blocks take the same rows for different vectors, so the matrix is read once.
KERNEL sparse(const Start *__restrict__ starts, const Column *__restrict__ columns,
              const Value *__restrict__ weights, const Value *__restrict__ x, Value *out,
              const Value *base, const double scale, const offset rows, const offset count,
              const offset x_stride, const offset out_stride, const offset base_stride) {
  const unsigned vector = blockIdx.x % (unsigned)count, lane = threadIdx.x % LANES;
  const offset row = ((offset)(blockIdx.x / (unsigned)count) * blockDim.x + threadIdx.x) / LANES;
  x += vector * x_stride + (sizeof(Column) == 2 ? row : 0);
  Value sum = {};
  if (row < rows) {
    const Start end = starts[row + 1];
    // A batch of loads is under way before the first is used.
    for (Start k = starts[row] + lane; k < end; k += BATCH * LANES) {
      Value a[BATCH], b[BATCH];
#pragma unroll
      for (int j = 0; j < BATCH; j++) {
        const bool there = k + j * LANES < end;
        a[j] = there ? weights[k + j * LANES] : Value{};
        b[j] = there ? x[columns[k + j * LANES]] : Value{};
      }
#pragma unroll
      for (int j = 0; j < BATCH; j++) sum = sum + a[j] * b[j];
    }
  }
  for (int up = LANES / 2; up; up /= 2) sum = sum + from_lane(sum, up);
  if (row < rows && lane == 0) {
    sum = sum * (real)scale;
    out[vector * out_stride + row] = base ? base[vector * base_stride + row] + sum : sum;
  }
}

KERNEL running_sum(Value *block, Wide *totals, const offset steps, const offset shots,
                   const offset rows, const offset pitch) {
  const offset shot = thread_number() / rows, row = thread_number() % rows;
  if (shot >= shots) return;
  Value *column = block + shot * pitch + row;
  Wide sum = totals[thread_number()];
  for (offset first = 0; first < steps; first += 16) {
    Value terms[16];
#pragma unroll
    for (int j = 0; j < 16; j++)
      if (first + j < steps) terms[j] = column[(first + j) * shots * pitch];
#pragma unroll
    for (int j = 0; j < 16; j++)
      if (first + j < steps) column[(first + j) * shots * pitch] = narrow(sum = sum + widen(terms[j]));
  }
  totals[thread_number()] = sum;
}

// Maps. A thread follows one of the `count` chosen rows of one shot through time. Null `rows` means all.
#define ACCUMULATE(kind, Sum)                                                                    \
  INLINE void kind##_of_row(const Value *, offset, offset, const double *, offset, Sum *, offset); \
  KERNEL accumulate_##kind(const Value *__restrict__ block, const offset *rows, const double *weights, \
                           Sum *__restrict__ sums, const offset steps, const offset shots,       \
                           const offset count, const offset pitch, const offset bins) {          \
    const offset shot = thread_number() / count, k = thread_number() % count;                    \
    if (shot < shots)                                                                            \
      kind##_of_row(block + shot * pitch + (rows ? rows[k] : k), shots * pitch, steps, weights,  \
                    bins, sums + shot * bins * count + k, count);                                \
  }                                                                                              \
  INLINE void kind##_of_row(const Value *column, const offset stride, const offset steps,        \
                            const double *weights, const offset bins, Sum *sum,                  \
                            const offset bin_stride)

ACCUMULATE(peak, real) {
  real peak = *sum;
#pragma unroll 8
  for (offset n = 0; n < steps; n++) peak = fmax(peak, magnitude(column[n * stride]));
  *sum = peak;
}

ACCUMULATE(rms, double) {
  double total = *sum;
#pragma unroll 8
  for (offset n = 0; n < steps; n++) total += power(widen(column[n * stride]));
  *sum = total;
}

ACCUMULATE(spectrum, Wide) {
  for (offset first = 0; first < bins; first += 8) {
    Wide totals[8] = {};
#pragma unroll 4
    for (offset n = 0; n < steps; n++) {
      const Wide value = widen(column[n * stride]);
#pragma unroll
      for (int j = 0; j < 8; j++)
        if (first + j < bins) totals[j] = totals[j] + value * weights[n * bins + first + j];
    }
#pragma unroll
    for (int j = 0; j < 8; j++)
      if (first + j < bins) sum[(first + j) * bin_stride] = sum[(first + j) * bin_stride] + totals[j];
  }
}
