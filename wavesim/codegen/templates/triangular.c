// Solves with the complex LU factors of a sparse matrix, on the host. Every sum has a fixed order.

typedef double Complex __attribute__((vector_size(16), aligned(8)));  // real, imaginary

// A triangular matrix with a unit diagonal, whose other entries are in CSR form.
typedef struct {
  const int *starts, *columns;
  const Complex *values;
} Triangle;

static inline Complex times_i(const Complex a) { return (Complex){-a[1], a[0]}; }

// Replace x[row] by the solution, given those of the rows that it depends on.
static inline void substitute(const Triangle t, const int row, Complex *x) {
  const int end = t.starts[row + 1];
  Complex found = x[row];
  int k = t.starts[row];
  if (end - k > 1) {  // the sums by the real and the imaginary parts, in halves that run side by side
    Complex real = {0, 0}, imaginary = {0, 0}, real_odd = {0, 0}, imaginary_odd = {0, 0};
    for (; k + 1 < end; k += 2) {
      const Complex b = x[t.columns[k]], c = x[t.columns[k + 1]];
      real += t.values[k][0] * b, imaginary += t.values[k][1] * b;
      real_odd += t.values[k + 1][0] * c, imaginary_odd += t.values[k + 1][1] * c;
    }
    found -= real + real_odd + times_i(imaginary + imaginary_odd);
  }
  if (k < end) {
    const Complex a = t.values[k], b = x[t.columns[k]];
    found = found - b[0] * a - b[1] * times_i(a);
  }
  x[row] = found;
  // Far from a load the solution decays into the denormal numbers, which are many times slower.
  if (__builtin_fabs(found[0]) + __builtin_fabs(found[1]) < 1e-280) *(volatile Complex *)&x[row] = (Complex){0, 0};
}

// The rows are scaled and permuted on the way in, and on the way out. `b` is overwritten.
void solve(const Triangle *lower, const Triangle *upper, const int *into, const int *out_of,
           const Complex *scales_in, const double *scales_out, const int rows, const int count,
           Complex *b, Complex *restrict x) {
  for (int vector = 0; vector < count; vector++, b += rows) {
    for (int row = 0; row < rows; row++)
      x[into[row]] = scales_in[row][0] * b[row] + scales_in[row][1] * times_i(b[row]);
    for (int row = 0; row < rows; row++) substitute(*lower, row, x);
    for (int row = rows - 1; row >= 0; row--) substitute(*upper, row, x);
    for (int row = 0; row < rows; row++) b[row] = scales_out[row] * x[out_of[row]];
  }
}
