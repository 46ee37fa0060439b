// Solves with the complex LU factors of a sparse matrix, on the host. Every sum has a fixed order.

typedef struct { double re, im; } Complex;

// A triangular matrix in CSR form. `scales` holds the reciprocals of its diagonal.
typedef struct {
  const int *starts, *columns;
  const Complex *values, *scales;
} Triangle;

static inline Complex times(const Complex a, const Complex b) {
  return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Replace x[row] by the solution, given those of the rows that it depends on.
static inline void substitute(const Triangle t, const int row, Complex *restrict x) {
  const Complex given = x[row];
  x[row] = (Complex){0, 0};  // so that the diagonal entry adds nothing
  Complex by_real = {0, 0}, by_imaginary = {0, 0};
  for (int k = t.starts[row]; k < t.starts[row + 1]; k++) {
    const Complex a = t.values[k], b = x[t.columns[k]];
    by_real.re += a.re * b.re, by_real.im += a.re * b.im;
    by_imaginary.re += a.im * b.re, by_imaginary.im += a.im * b.im;
  }
  const Complex rest = {given.re - by_real.re + by_imaginary.im, given.im - by_real.im - by_imaginary.re};
  const Complex found = times(rest, t.scales[row]);
  // Far from a load the solution decays into the denormal numbers, which are many times slower.
  if (!(__builtin_fabs(found.re) + __builtin_fabs(found.im) < 1e-280)) x[row] = found;
}

// The rows are scaled and permuted on the way in, and on the way out. `b` is overwritten.
void solve(const Triangle *lower, const Triangle *upper, const int *into, const int *out_of,
           const double *scales, const int rows, const int count, Complex *b, Complex *restrict x) {
  for (int vector = 0; vector < count; vector++, b += rows) {
    for (int row = 0; row < rows; row++)
      x[into[row]] = (Complex){b[row].re * scales[row], b[row].im * scales[row]};
    for (int row = 0; row < rows; row++) substitute(*lower, row, x);
    for (int row = rows - 1; row >= 0; row--) substitute(*upper, row, x);
    for (int row = 0; row < rows; row++)
      b[row] = (Complex){x[out_of[row]].re * scales[row], x[out_of[row]].im * scales[row]};
  }
}
