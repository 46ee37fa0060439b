// Resampling in time, on every device; see grid/history.py and structs.py.

// Samples are made in groups, so that each value is loaded once for several of them.
enum { GROUP = 8 };
typedef struct {
  const offset *starts;  // the first step of each group
  const real *weights;   // (group, step, sample)
  const real *history;   // (step, channel), from step `first` to just before `stop`
  real *samples;         // (sample, channel)
  offset groups, taps, channels, first, stop;
} Resampling;

INLINE void resample_group(const Resampling r, const offset group, const offset channel) {
  const offset start = r.starts[group], stop = start + r.taps < r.stop ? start + r.taps : r.stop;
  Vec sums[GROUP];
  for (int k = 0; k < GROUP; k++) sums[k] = splat(0);
  for (offset step = start > r.first ? start : r.first; step < stop; step++) {
    const Vec value = load(r.history + (step - r.first) * r.channels + channel);
    const real *weights = r.weights + (group * r.taps + step - start) * GROUP;
    UNROLLED for (int k = 0; k < GROUP; k++) sums[k] = fused(splat(weights[k]), value, sums[k]);
  }
  // Adding zero turns -0 into 0, as some of the taps with no weight would do, but not all.
  for (int k = 0; k < GROUP; k++) store(r.samples + (group * GROUP + k) * r.channels + channel, sums[k] + splat(0));
}

// Adds samples to a map, one after the other.
typedef struct {
  const real *samples, *weights;  // (sample, channel) and (sample, bin)
  real *sums;                     // (bin, channel)
  offset kind, count, bins, channels;
} Reduction;

INLINE void reduce_vector(const Reduction r, const offset at) {
  Vec sum = load(r.sums + at);
  const offset bin = at / r.channels, channel = at % r.channels;
  for (offset n = 0; n < r.count; n++) {
    const Vec value = load(r.samples + n * r.channels + channel);
    if (r.kind == PEAK) sum = accumulate_peak(sum, value, 1);
    if (r.kind == PEAK_POSITIVE) sum = accumulate_peak_positive(sum, value, 1);
    if (r.kind == PEAK_NEGATIVE) sum = accumulate_peak_negative(sum, value, 1);
    if (r.kind == RMS) sum = accumulate_rms(sum, value, 1);
    if (r.kind == SPECTRUM) sum = accumulate_spectrum(sum, value, r.weights[n * r.bins + bin]);
  }
  store(r.sums + at, sum);
}
