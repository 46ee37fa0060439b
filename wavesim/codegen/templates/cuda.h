// A GPU thread's vector: 16 bytes, the widest that one instruction loads.

#define INLINE __device__ __forceinline__
#define ALIGNED(bytes) __align__(bytes)
#define UNALIGNED_LOADS 0
#define UNROLLED _Pragma("unroll")

struct ALIGNED(16) Vec {
  real lanes[LANES];
  INLINE real operator[](const int lane) const { return lanes[lane]; }
  INLINE real &operator[](const int lane) { return lanes[lane]; }
};

#define FROM_LANES(expression)                                                \
  Vec result;                                                                 \
  _Pragma("unroll") for (int lane = 0; lane < LANES; lane++) result.lanes[lane] = expression; \
  return result

INLINE Vec splat(const real value) { FROM_LANES(value); }
INLINE Vec operator+(const Vec a, const Vec b) { FROM_LANES(a[lane] + b[lane]); }
INLINE Vec operator-(const Vec a, const Vec b) { FROM_LANES(a[lane] - b[lane]); }
INLINE Vec operator*(const Vec a, const Vec b) { FROM_LANES(a[lane] * b[lane]); }
INLINE Vec fused(const Vec a, const Vec b, const Vec c) { FROM_LANES(fma(a[lane], b[lane], c[lane])); }
INLINE Vec where_equal(const Vec a, const Vec b, const Vec then, const Vec otherwise) {
  FROM_LANES(a[lane] == b[lane] ? then[lane] : otherwise[lane]);
}
INLINE Vec larger(const Vec peak, const Vec a) { FROM_LANES(a[lane] > peak[lane] ? a[lane] : peak[lane]); }
INLINE Vec larger_magnitude(const Vec peak, const Vec a) { FROM_LANES(fmax(peak[lane], fabs(a[lane]))); }

// One over a value by a Newton step, which avoids the slow path for denormals that division has.
INLINE float reciprocal(const float value) {
  float guess;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(value));
  return guess == 0 ? 0 : fma(guess, fma(-value, guess, 1.f), guess);
}
INLINE double reciprocal(const double value) { return 1 / value; }
INLINE Vec inverse(const Vec a) { FROM_LANES(reciprocal(a[lane])); }

INLINE Vec load(const real *address) { return *(const Vec *)address; }
INLINE void store(real *address, const Vec value) { *(Vec *)address = value; }

// Streaming accesses, for values that will have left the cache before they are needed again.
INLINE Vec load_once(const real *address) {
#if __CUDA_ARCH__ < 700  // no_allocate came with Volta
  return load(address);
#else
  float4 words;
  asm("ld.global.L1::no_allocate.v4.f32 {%0, %1, %2, %3}, [%4];"
      : "=f"(words.x), "=f"(words.y), "=f"(words.z), "=f"(words.w)
      : "l"(address));
  return *(const Vec *)&words;
#endif
}
INLINE void store_last(real *address, const Vec value) { __stcs((float4 *)address, *(const float4 *)&value); }

INLINE real constant(const real *address) { return __ldg(address); }  // so that it can be hoisted out of loops

INLINE bool differ(const Vec a, const Vec b) {
  bool found = false;
  for (int lane = 0; lane < LANES; lane++) found |= a[lane] != b[lane];
  return found;
}

INLINE void prefetch_ahead(const real *address) {}  // a thread has no next vector
INLINE void prefetch(const real *address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

// Picks lanes from two aligned loads, which the compiler shares among a stencil's neighbours.
INLINE Vec load_shifted(const real *address, const int shift) {
  const int skip = shift & (LANES - 1);
  const Vec low = load(address + shift - skip), high = skip ? load(address + shift - skip + LANES) : low;
  FROM_LANES(lane + skip < LANES ? low[(lane + skip) % LANES] : high[(lane + skip) % LANES]);
}

INLINE int count_bits(const unsigned bits) { return __popc(bits); }
