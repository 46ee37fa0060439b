// Cut cells, on every device; see grid/cut/.

// Return the number of a vector among those that a surface changes, or -1.
INLINE offset cut_vector(const Arrays a, const offset model_at) {
  const CutMask mask = a.cut_masks[mask_word(model_at)];
  const unsigned bit = mask_bit(model_at);
  return mask.vectors & bit ? (offset)mask.first + count_bits(mask.vectors & (bit - 1)) : -1;
}

INLINE unsigned cut_vectors_before(const Arrays a, const offset model_at) {
  const CutMask mask = a.cut_masks[mask_word(model_at)];
  return mask.first + count_bits(mask.vectors & (mask_bit(model_at) - 1));
}

// A lane keeps its plain coefficient where the table has NaN.
INLINE Vec cut_coefficient(const Vec plain, const real *slot) {
  const Vec given = load(slot);
  return where_equal(given, given, given, plain);
}

// A lane keeps its plain derivative where the table has stencil zero. `first` is the first tap.
INLINE Vec cut_derivative(Vec plain, const real *slot, const real *stencils, const real *first, const offset stride) {
  Vec number = load(slot);
#if UNALIGNED_LOADS  // then each distinct stencil takes one pass over the whole vector
  for (unsigned left; (left = nonzero_lanes(number));) {
    const real own = slot[__builtin_ctz(left)], *weights = stencils + (int)own * TAPS;
    Vec sum = splat(0);
#pragma GCC unroll 16
    for (int tap = 0; tap < TAPS; tap++) sum += splat(weights[tap]) * load(first + tap * stride);
    plain = where_equal(number, splat(own), sum, plain);
    number = where_equal(number, splat(own), splat(0), number);
  }
#else
  for (int lane = 0; lane < LANES; lane++) {
    if (number[lane] == 0) continue;
    const real *weights = stencils + (int)number[lane] * TAPS;
    real sum = 0;
    for (int tap = 0; tap < TAPS; tap++) sum += weights[tap] * first[lane + tap * stride];
    plain[lane] = sum;
  }
#endif
  return plain;
}

// The same for one cell, in double precision. An inverted array's slot holds one over its mean.
INLINE double cut_mean(const Arrays a, const offset model_at, const int slot, const int inverted, const double plain) {
  const offset cut = cut_vector(a, model_at);
  const double given = cut < 0 ? 0 : a.cut_values[(cut * CUT_SLOTS + slot) * LANES + model_at % LANES];
  return cut < 0 || given != given ? plain : inverted ? 1 / given : given;
}

#if COUPLED_FIELDS
// The coupling runs before the first stage and the last, in two launches. One reads only old values,
// and writes each row to `coupled`: a source term for the stage, or the next value of a state.
INLINE void couple_row(const Arrays a, const offset shot, const offset row) {
  a.coupled[shot * a.coupled_per_shot + a.coupling_targets[row]] = gather(a.coupling, row, shot);
}

// The other commits a vector of states. To sources and receivers, these follow the last field.
INLINE void commit_states(const Arrays a, const offset shot, const offset state, const int step, const int half_step) {
  const offset own = shot * a.coupling.states + state, at = a.states_at + own;
  const int points = has_points(a, at);
  const Vec old = load(a.coupling_states + own);
  const Vec next = load(a.coupled + (shot + 1) * a.coupled_per_shot - a.coupling.states + state)
                   + source_term(a, points, at, step, 0);
  store(a.coupling_states + own, next);
  sample(a, points, at, step, 0, half_step ? splat(0.5) * (old + next) : next);
}
#endif
