// Sparse products for matrix runs on the CPU, in sliced ELLPACK format: each SIMD lane has a row.
//
// A row's terms are summed in their CSR order from zero, with no fused multiply-add, so the bits are
// those of SciPy's product. Padding adds zero times an entry of x, which changes no finite sum.
// The caller defines `real`, REAL_BYTES, and an `integer` of that size.

#include <stdlib.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES (64 / REAL_BYTES)
#elif defined(__AVX__)
#define LANES (32 / REAL_BYTES)
#else
#define LANES (16 / REAL_BYTES)
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#define EACH_OF_2(f, first) f(first), f(first + 1)
#define EACH_OF_4(f, first) EACH_OF_2(f, first), EACH_OF_2(f, first + 2)
#define EACH_OF_8(f, first) EACH_OF_4(f, first), EACH_OF_4(f, first + 4)
#if LANES == 2
#define EACH_LANE(f) EACH_OF_2(f, 0)
#elif LANES == 4
#define EACH_LANE(f) EACH_OF_4(f, 0)
#elif LANES == 8
#define EACH_LANE(f) EACH_OF_8(f, 0)
#else
#define EACH_LANE(f) EACH_OF_8(f, 0), EACH_OF_8(f, 8)
#endif

#define MOST_SLICES 32  // in a segment, so that it stays in the cache from one shot to the next
#define FEWEST_SHOTS 3  // that repay interleaving

typedef long long offset;
typedef real Vec __attribute__((vector_size(LANES * sizeof(real)), aligned(sizeof(real))));

// A slice is LANES consecutive rows, stored in one of three ways.
enum {
  BANDED,     // `width` diagonals: a Vec of values for each, and its distance from the main one
  SCATTERED,  // `width` terms: a Vec of values for each, and LANES columns
  RAGGED      // `width` rows, too uneven or too few to pad: each one's length, columns and values
};

// Consecutive slices of one kind and width. Banded ones share their diagonals.
typedef struct {
  int kind, width, slices;
  int repeats;  // whether the slices share their values too, as those of a uniform mesh do
  offset values, columns, last_column;
} Segment;

typedef struct {
  Segment *segments;
  real *values;
  int *columns;
  offset first_row;  // that has an entry
  offset segment_count, value_count, column_count;
  offset scattered_terms, first_scattered, stop_scattered;  // and the range of their columns
} Packed;

typedef struct {
  const offset *starts;
  const int *columns;
  const real *values;
  offset rows, width;
} Csr;

typedef struct {
  real *start;
  offset stride;  // from one shot to the next
} Shots;

// out = base + scale × matrix x or, without a matrix, out = x. backends/cpu/sparse.py has the rest.
typedef struct {
  const Packed *matrix;
  Shots x, out, base, saves, reuses;
  offset shots, rows, skips;
  double scale;
} Job;

INLINE offset least(const offset a, const offset b) { return a < b ? a : b; }
INLINE Vec load(const real *address) { return *(const Vec *)address; }

int lanes(void) { return LANES; }

// Packing. Each function writes a slice after the end of what is packed so far.

INLINE offset length_of(const Csr *a, const offset row) { return a->starts[row + 1] - a->starts[row]; }

// Return whether every row's entries lie on the diagonals of the longest, in the same order.
static int pack_banded(const Csr *a, const offset first, const offset longest, real *values, int *diagonals) {
  const offset width = length_of(a, longest);
  for (offset k = 0; k < width; k++) {
    diagonals[k] = a->columns[a->starts[longest] + k] - longest;
    if (first + diagonals[k] < 0 || first + diagonals[k] + LANES > a->width) return 0;
  }
  for (offset lane = 0, row = first; lane < LANES; lane++, row++) {
    offset entry = a->starts[row];
    for (offset k = 0; k < width; k++) {
      const int present = entry < a->starts[row + 1] && a->columns[entry] == row + diagonals[k];
      values[k * LANES + lane] = present ? a->values[entry++] : 0;
    }
    if (entry < a->starts[row + 1]) return 0;
  }
  return 1;
}

static void pack_scattered(const Csr *a, const offset first, const offset longest, Packed *p) {
  const offset width = length_of(a, longest);
  for (offset k = 0; k < width; k++)
    for (offset lane = 0, row = first; lane < LANES; lane++, row++) {
      const int present = k < length_of(a, row);
      const offset entry = a->starts[present ? row : longest] + k, column = a->columns[entry];
      p->values[p->value_count + k * LANES + lane] = present ? a->values[entry] : 0;
      p->columns[p->column_count + k * LANES + lane] = column;
      p->first_scattered = least(p->first_scattered, column);
      if (column >= p->stop_scattered) p->stop_scattered = column + 1;
    }
  p->scattered_terms += width * LANES;
}

static void pack_ragged(const Csr *a, const offset first, const offset stop, real *values, int *columns) {
  memcpy(values, a->values + a->starts[first], (a->starts[stop] - a->starts[first]) * sizeof(real));
  for (offset row = first; row < stop; row++) {
    *columns++ = length_of(a, row);
    for (offset entry = a->starts[row]; entry < a->starts[row + 1]; entry++) *columns++ = a->columns[entry];
  }
}

// Add a slice, which has just been written, to the last segment or to a new one.
static void append(Packed *p, const int kind, const int width, const offset values, const offset columns) {
  Segment *last = p->segments + p->segment_count - 1;
  int joins = p->segment_count && kind != RAGGED && last->kind == kind && last->width == width &&
              last->slices < MOST_SLICES;
  if (joins && kind == BANDED)
    joins = !memcmp(p->columns + last->columns, p->columns + p->column_count, width * sizeof(int));
  const real *latest = p->values + p->value_count;
  const int repeats = joins && kind == BANDED && !memcmp(latest - values, latest, values * sizeof(real));
  if (joins && (last->slices == 1 || last->repeats == repeats)) {
    last->slices++;
    last->repeats = repeats;
    p->value_count += repeats ? 0 : values;
    p->column_count += kind == BANDED ? 0 : columns;
  } else {
    p->segments[p->segment_count++] = (Segment){kind, width, 1, 0, p->value_count, p->column_count, -1};
    p->value_count += values;
    p->column_count += columns;
  }
}

// There must be room for a segment for each slice, and for 2 × (entries + rows + LANES) values and columns.
void pack(const Csr *a, Packed *p) {
  p->first_scattered = a->width;
  for (offset first = 0; first < a->rows; first += LANES) {
    const offset stop = least(first + LANES, a->rows), entries = a->starts[stop] - a->starts[first];
    offset longest = first;
    for (offset row = first; row < stop; row++)
      if (length_of(a, row) > length_of(a, longest)) longest = row;
    const offset width = length_of(a, longest), padded = width * LANES;
    real *values = p->values + p->value_count;
    int *columns = p->columns + p->column_count;
    if (stop - first < LANES || padded > 2 * (entries + LANES)) {
      pack_ragged(a, first, stop, values, columns);
      append(p, RAGGED, stop - first, (entries + LANES - 1) / LANES * LANES, entries + stop - first);
    } else if (pack_banded(a, first, longest, values, columns)) {
      append(p, BANDED, width, padded, width);
    } else {
      pack_scattered(a, first, longest, p);
      append(p, SCATTERED, width, padded, padded);
    }
    Segment *last = p->segments + p->segment_count - 1;
    for (offset entry = a->starts[first]; entry < a->starts[stop]; entry++)
      if (a->columns[entry] > last->last_column) last->last_column = a->columns[entry];
  }
}

// Products. `row` is the first of the segment.

typedef struct {
  real *x, *out, *base, *saves;
  real scale;
} Shot;

INLINE real *of(const Shots all, const offset shot) { return all.start ? all.start + shot * all.stride : 0; }

INLINE Shot shot_of(const Job *job, const offset shot) {
  return (Shot){of(job->x, shot), of(job->out, shot), of(job->base, shot), of(job->saves, shot), job->scale};
}

INLINE void finish(const Shot s, const offset row, const Vec sum) {
  if (s.saves) *(Vec *)(s.saves + row) = sum;
  *(Vec *)(s.out + row) = s.base ? load(s.base + row) + sum * s.scale : sum * s.scale;
}

INLINE void reuse(const Segment g, const real *sums, const Shot s, offset row) {
  for (int slice = 0; slice < g.slices; slice++, row += LANES) finish(s, row, load(sums + row));
}

INLINE void multiply_banded(const Segment g, const real *values, const int *diagonals, const Shot s, offset row) {
  for (int slice = 0; slice < g.slices; slice++, row += LANES) {
    Vec sum = {0};
    for (int k = 0; k < g.width; k++) sum += load(values + k * LANES) * load(s.x + row + diagonals[k]);
    finish(s, row, sum);
    values += g.repeats ? 0 : g.width * LANES;
  }
}

// On a matrix that is larger than the cache, this saves a third of the time.
INLINE void prefetch_ahead(const real *values, const int *columns) {
  __builtin_prefetch(values + 256);
  __builtin_prefetch(columns + 256);
}

// The lanes are loaded one by one, since gather instructions are slower on many processors.
INLINE void multiply_scattered(const Segment g, const real *values, const int *columns, const Shot s, offset row) {
#define GATHERED(lane) s.x[columns[lane]]
  for (int slice = 0; slice < g.slices; slice++, row += LANES) {
    Vec sum = {0};
    for (int k = 0; k < g.width; k++, values += LANES, columns += LANES) {
      prefetch_ahead(values, columns);
      sum += load(values) * (Vec){EACH_LANE(GATHERED)};
    }
    finish(s, row, sum);
  }
}

INLINE void multiply_ragged(const Segment g, const real *values, const int *columns, const Shot s, offset row) {
  for (const offset stop = row + g.width; row < stop; row++) {
    real sum = 0;
    for (int left = *columns++; left; left--) sum += *values++ * s.x[*columns++];
    if (s.saves) s.saves[row] = sum;
    s.out[row] = s.base ? s.base[row] + sum * s.scale : sum * s.scale;
  }
}

// Transpose LANES × LANES values, by perfect shuffles.
INLINE void transpose(Vec *square) {
#define LOW(lane) ((lane) / 2 + (lane) % 2 * LANES)
#define HIGH(lane) (LOW(lane) + LANES / 2)
#ifdef __clang__
#define SHUFFLE(a, b, half) __builtin_shufflevector(a, b, EACH_LANE(half))
#else
  typedef integer Indices __attribute__((vector_size(sizeof(Vec))));
#define SHUFFLE(a, b, half) __builtin_shuffle(a, b, (Indices){EACH_LANE(half)})
#endif
  UNROLLED for (int round = 1; round < LANES; round *= 2) {
    Vec next[LANES];
    UNROLLED for (int i = 0; i < LANES / 2; i++) {
      next[2 * i] = SHUFFLE(square[i], square[i + LANES / 2], LOW);
      next[2 * i + 1] = SHUFFLE(square[i], square[i + LANES / 2], HIGH);
    }
    UNROLLED for (int i = 0; i < LANES; i++) square[i] = next[i];
  }
}

// Put the shots of each scattered column into one Vec, so that one load serves them all.
static void interleave(const Job *job, const offset first, const int shots, Vec *interleaved) {
  const real *x[LANES];
  for (int lane = 0; lane < LANES; lane++) x[lane] = of(job->x, first + least(lane, shots - 1));
  offset column = job->matrix->first_scattered;
  for (const offset stop = job->matrix->stop_scattered; column + LANES <= stop; column += LANES) {
    Vec square[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++) square[lane] = load(x[lane] + column);
    transpose(square);
    UNROLLED for (int lane = 0; lane < LANES; lane++) *interleaved++ = square[lane];
  }
  for (; column < job->matrix->stop_scattered; column++, interleaved++)
    for (int lane = 0; lane < LANES; lane++) (*interleaved)[lane] = x[lane][column];
}

INLINE void multiply_interleaved(const Segment g, const real *values, const int *columns, const Job *job,
                                 const offset first, const int shots, const Vec *interleaved, offset row) {
  const Vec *x = interleaved - job->matrix->first_scattered;
  for (int slice = 0; slice < g.slices; slice++, row += LANES) {
    Vec sums[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++) sums[lane] = (Vec){0};
    for (int k = 0; k < g.width; k++, values += LANES, columns += LANES) {
      prefetch_ahead(values, columns);
      UNROLLED for (int lane = 0; lane < LANES; lane++) sums[lane] += values[lane] * x[columns[lane]];
    }
    transpose(sums);
    UNROLLED for (int lane = 0; lane < LANES; lane++)
      if (lane < shots) finish(shot_of(job, first + lane), row, sums[lane]);
  }
}

// Return the length of the buffer for `interleave`, or zero if that would cost more than it saves.
static offset interleaved_length(const Job *job, const offset shots) {
  const Packed *p = job->matrix;
  if (!p || shots < FEWEST_SHOTS) return 0;
  const offset length = p->stop_scattered - p->first_scattered;
  return length > 0 && p->scattered_terms >= 2 * length ? length : 0;
}

static void multiply(const Job job, const offset first, const int shots, Vec *buffer) {
  const Packed p = *job.matrix;
  const int interleaves = buffer && interleaved_length(&job, shots);
  int is_interleaved = 0;
  for (offset number = 0, row = 0; number < p.segment_count; row += p.segments[number++].slices * LANES) {
    const Segment g = p.segments[number];
    const real *values = p.values + g.values;
    const int *columns = p.columns + g.columns;
    if (!g.width && row + g.slices * LANES <= job.skips) continue;
    const int is_known = job.reuses.start && g.width && g.kind != RAGGED && g.last_column < p.first_row;
    if (g.kind == SCATTERED && interleaves && !is_known) {
      if (!is_interleaved++) interleave(&job, first, shots, buffer);
      multiply_interleaved(g, values, columns, &job, first, shots, buffer, row);
      continue;
    }
    for (offset shot = first; shot < first + shots; shot++)
      if (is_known) reuse(g, of(job.reuses, shot), shot_of(&job, shot), row);
      else if (g.kind == BANDED) multiply_banded(g, values, columns, shot_of(&job, shot), row);
      else if (g.kind == SCATTERED) multiply_scattered(g, values, columns, shot_of(&job, shot), row);
      else multiply_ragged(g, values, columns, shot_of(&job, shot), row);
  }
}

static void run_job(const Job *job, const offset first, const offset stop, Vec *buffer) {
  for (offset shot = first; shot < stop; shot += job->matrix ? LANES : 1)
    if (job->matrix) multiply(*job, shot, least(stop - shot, LANES), buffer);
    else memcpy(of(job->out, shot), of(job->x, shot), job->rows * sizeof(real));
}

// If the shots are `independent`, each may go through all jobs in turn, and so stay in the cache.
void run(const Job *jobs, const offset count, const int independent) {
  offset length = 0;
  for (const Job *job = jobs; job < jobs + count; job++)
    if (interleaved_length(job, job->shots) > length) length = interleaved_length(job, job->shots);
  Vec *buffer = length ? aligned_alloc(sizeof(Vec), length * sizeof(Vec)) : 0;  // failing only costs time
  if (independent) {
    const offset together = buffer ? LANES : 1;
    for (offset first = 0; first < jobs->shots; first += together)
      for (const Job *job = jobs; job < jobs + count; job++)
        run_job(job, first, least(first + together, job->shots), buffer);
  } else {
    for (const Job *job = jobs; job < jobs + count; job++) run_job(job, 0, job->shots, buffer);
  }
  free(buffer);
}
