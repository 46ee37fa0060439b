// Solves with the complex LU factors of a sparse matrix, on the host. Every sum has a fixed order.

typedef double Complex __attribute__((vector_size(16), aligned(8)));  // real, imaginary

// A triangular matrix in CSR form. `scales` holds the reciprocals of its diagonal.
typedef struct {
  const int *starts, *columns;
  const Complex *values, *scales;
} Triangle;

static inline Complex times_i(const Complex a) { return (Complex){-a[1], a[0]}; }

// Replace x[row] by the solution, given those of the rows that it depends on.
static inline void substitute(const Triangle t, const int row, Complex *restrict x) {
  const Complex given = x[row];
  x[row] = (Complex){0, 0};  // so that the diagonal entry adds nothing
  // The sums of x times the real and the imaginary parts, each in two halves that run side by side.
  Complex real = {0, 0}, imaginary = {0, 0}, real_odd = {0, 0}, imaginary_odd = {0, 0};
  const int end = t.starts[row + 1];
  int k = t.starts[row];
  for (; k + 1 < end; k += 2) {
    const Complex b = x[t.columns[k]], c = x[t.columns[k + 1]];
    real += t.values[k][0] * b, imaginary += t.values[k][1] * b;
    real_odd += t.values[k + 1][0] * c, imaginary_odd += t.values[k + 1][1] * c;
  }
  if (k < end) real += t.values[k][0] * x[t.columns[k]], imaginary += t.values[k][1] * x[t.columns[k]];
  const Complex rest = given - (real + real_odd) - times_i(imaginary + imaginary_odd);
  const Complex found = t.scales[row][0] * rest + t.scales[row][1] * times_i(rest);
  // Far from a load the solution decays into the denormal numbers, which are many times slower.
  if (!(__builtin_fabs(found[0]) + __builtin_fabs(found[1]) < 1e-280)) x[row] = found;
}

// The rows are scaled and permuted on the way in, and on the way out. `b` is overwritten.
void solve(const Triangle *lower, const Triangle *upper, const int *into, const int *out_of,
           const double *scales, const int rows, const int count, Complex *b, Complex *restrict x) {
  for (int vector = 0; vector < count; vector++, b += rows) {
    for (int row = 0; row < rows; row++) x[into[row]] = scales[row] * b[row];
    for (int row = 0; row < rows; row++) substitute(*lower, row, x);
    for (int row = rows - 1; row >= 0; row--) substitute(*upper, row, x);
    for (int row = 0; row < rows; row++) b[row] = scales[row] * x[out_of[row]];
  }
}
