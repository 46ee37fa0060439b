// Interpolation between the grid and points that lie off its cells, on every device.

// A CSR matrix times `count` vectors; see structs.py. It turns source signals into source terms,
// and the samples of cells into traces.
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

// The same for weights that are products along the axes; see grid/separable.py. It adds to the output.
typedef struct {
  const offset *ranges;
  const int *points, *columns;
  const real *weights, *taps, *input;
  real *output;
  offset outputs, count, input_stride, output_stride, is_scatter, width;  // the last of a point's taps
} SeparableProduct;

// An output is a receiver or, to scatter, a vector of source terms.
INLINE void add_separable(const SeparableProduct p, const offset n, const offset output) {
  const real *input = p.input + n * p.input_stride;
  const offset first = p.ranges[2 * output], stop = p.ranges[2 * output + 1];
  if (p.is_scatter) {
    real *target = p.output + n * p.output_stride + output * LANES;
    Vec sum = load(target);
    for (offset k = first; k < stop; k++) {
      const real *taps = p.taps + p.points[k] * p.width + (output + 1) * LANES - p.columns[k];
      Vec along;
      UNROLLED for (int lane = 0; lane < LANES; lane++) along[lane] = taps[lane];
      sum = fused(splat(p.weights[k] * input[p.points[k]]), along, sum);
    }
    store(target, sum);
    return;
  }
  real sum = p.output[n * p.output_stride + output];
  for (offset k = first; k < stop; k++) {
    const real *taps = p.taps + p.points[k] * p.width, *cells = input + p.columns[k];
    real along = 0;
    UNROLLED for (int tap = 0; tap < POINT_TAPS; tap++) along += taps[tap] * cells[tap];
    sum += p.weights[k] * along;
  }
  p.output[n * p.output_stride + output] = sum;
}

INLINE real gather(const Gather g, const offset row, const offset shot) {
  real sum = 0;
  for (offset k = g.starts[row]; k < g.starts[row + 1]; k++) {
    const offset column = g.columns[k];
    sum += g.weights[k] * ((const real *)(column & ~1LL))[shot * (column & 1 ? g.states : FIELD_SIZE)];
  }
  return sum;
}

// A field or its derivative at the nodes of a window, by separable interpolation weights.
typedef struct {
  const real *field;
  struct {
    const offset *cells;  // (node, tap)
    const real *weights;
    offset taps;
  } axes[3];
} ProbeTerm;

// An observable: a sum of terms, which is stored as a frame or added to a map; see grid/probes.py.
enum { FRAME, PEAK, PEAK_POSITIVE, PEAK_NEGATIVE, RMS, MEAN, SPECTRUM, FRAMES };
typedef struct {
  ProbeTerm terms[3];
  offset count, nodes[3], kind, bins;
  real *output;
  real *before;         // the sum one step ago, if the fields lie at half steps
  const real *factor;   // another probe's frame, if the value is to be multiplied by it
  const real *weights;  // of a map
  const int *rows;      // for each node near a sharp surface its row in `one_sided`, or else -1
  Gather one_sided;
} Probe;

INLINE real interpolate(const ProbeTerm t, const offset shot, const offset i0, const offset i1, const offset i2) {
  real sum = 0;
  for (offset j = i0 * t.axes[0].taps; j < (i0 + 1) * t.axes[0].taps; j++)
    for (offset k = i1 * t.axes[1].taps; k < (i1 + 1) * t.axes[1].taps; k++) {
      const real *row = t.field + shot * FIELD_SIZE + t.axes[0].cells[j] + t.axes[1].cells[k];
      real along = 0;
      for (offset l = i2 * t.axes[2].taps; l < (i2 + 1) * t.axes[2].taps; l++)
        along += t.axes[2].weights[l] * row[t.axes[2].cells[l]];
      sum += t.axes[0].weights[j] * t.axes[1].weights[k] * along;
    }
  return sum;
}

// `row` counts through the two slower axes of the window.
INLINE void observe(const Probe p, const offset shot, const offset row, const offset i2, const int step) {
  const offset i0 = row / p.nodes[1], i1 = row % p.nodes[1];
  real value = interpolate(p.terms[0], shot, i0, i1, i2);
  if (p.count > 1) value += interpolate(p.terms[1], shot, i0, i1, i2);
  if (p.count > 2) value += interpolate(p.terms[2], shot, i0, i1, i2);
  const offset nodes = p.nodes[0] * p.nodes[1] * p.nodes[2], node = row * p.nodes[2] + i2;
  if (p.rows && p.rows[node] >= 0) value = gather(p.one_sided, p.rows[node], shot);
  if (p.before) {
    const real now = value;
    value = (p.before[shot * nodes + node] + now) / 2;
    p.before[shot * nodes + node] = now;
  }
  if (p.factor) value *= p.factor[shot * nodes + node];
  real *output = p.output + shot * p.bins * nodes + node;
  const real *weights = p.weights + step * MAP_COLUMNS, size = value < 0 ? -value : value;
  if (p.kind == FRAME) *output = value;
  if (p.kind == PEAK && *weights && size > *output) *output = size;
  if (p.kind == PEAK_POSITIVE && *weights && value > *output) *output = value;
  if (p.kind == PEAK_NEGATIVE && *weights && -value > *output) *output = -value;
  if (p.kind == RMS && *weights) *output += value * value;
  if (p.kind == MEAN && *weights) *output += *weights * value;
  if (p.kind >= SPECTRUM)
    for (offset bin = 0; bin < p.bins; bin++)
      if (weights[bin]) output[bin * nodes] += weights[bin] * value;
}
