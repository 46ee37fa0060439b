// What the generated stages call, on every device. This file is both C and CUDA C++.

typedef long long offset;

// The point bitmask of MASK_VECTORS consecutive vectors: which of them a source or a receiver
// touches. The touched vectors of the whole grid are numbered in order, from `first_...` here.
typedef struct ALIGNED(16) {
  unsigned sources, first_source, receivers, first_receiver;
} PointMask;

// The same for the vectors of one shot that a surface cuts.
typedef struct ALIGNED(8) {
  unsigned vectors, first;
} CutMask;

// A CSR matrix whose columns are addresses in the first shot. Odd ones are the coupling's states.
typedef struct {
  const offset *starts, *columns;
  const real *weights;
  offset states;  // of one shot
} Gather;

// The argument of every stage; see structs.py.
typedef struct {
  real ARRAYS;
  real numbers[NUMBERS];  // stencil weights and factors; see program.py
  const unsigned *any_points;  // both masks in one word, which is all that most vectors need
  const PointMask *masks;
  const real *source_terms;  // (step, field, source vector, lane)
  real *samples;             // (step, field, receiver vector, lane)
  offset source_vectors, source_terms_per_step, receiver_vectors, samples_per_step;
  const CutMask *cut_masks;
  Gather coupling;
  const offset *coupling_targets;
  offset coupled_per_shot, states_at, first_row[3], first_state[3];  // the last two by stage
} Arrays;

INLINE offset mask_word(const offset at) { return (unsigned long long)at / (LANES * MASK_VECTORS); }
INLINE unsigned mask_bit(const offset at) { return 1u << (unsigned)at / LANES % MASK_VECTORS; }
INLINE int has_points(const Arrays a, const offset at) { return (a.any_points[mask_word(at)] & mask_bit(at)) != 0; }

// Adding -0 changes no bit, so a kernel that never meets a source may leave the addition out.
#define NO_SOURCE splat(-0.0)

INLINE Vec source_term(const Arrays a, const int points, const offset at, const int step, const int field) {
  if (__builtin_expect(!points, 1)) return NO_SOURCE;
  const PointMask mask = a.masks[mask_word(at)];
  if (!(mask.sources & mask_bit(at))) return NO_SOURCE;
  const offset vector = mask.first_source + count_bits(mask.sources & (mask_bit(at) - 1));
  return load(a.source_terms + step * a.source_terms_per_step + (field * a.source_vectors + vector) * LANES);
}

INLINE void sample(const Arrays a, const int points, const offset at, const int step, const int field,
                   const Vec value) {
  if (__builtin_expect(!points, 1)) return;
  const PointMask mask = a.masks[mask_word(at)];
  if (!(mask.receivers & mask_bit(at))) return;
  const offset vector = mask.first_receiver + count_bits(mask.receivers & (mask_bit(at) - 1));
  store(a.samples + step * a.samples_per_step + (field * a.receiver_vectors + vector) * LANES, value);
}

// How each kind of map takes in a new value; see solver/stepper.py.
INLINE Vec accumulate_peak(const Vec sum, const Vec value, const real weight) { return larger_magnitude(sum, value); }
INLINE Vec accumulate_peak_positive(const Vec sum, const Vec value, const real weight) { return larger(sum, value); }
INLINE Vec accumulate_peak_negative(const Vec sum, const Vec value, const real weight) { return larger(sum, splat(-1) * value); }
INLINE Vec accumulate_rms(const Vec sum, const Vec value, const real weight) { return fused(value, value, sum); }
INLINE Vec accumulate_spectrum(const Vec sum, const Vec value, const real weight) { return fused(splat(weight), value, sum); }
#define accumulate_frames accumulate_spectrum

// A fluid's compliance is infinite, as is the halo's, and neither holds any shear energy.
INLINE double finite_part(const double value) { return value - value == 0 ? value : 0; }
