// The CPU's SIMD vector, by the vector extension of GCC and Clang.

#define INLINE static inline __attribute__((always_inline))
#define ALIGNED(bytes)
#define LOAD load
#define STORE store
#define UNALIGNED_LOADS 1
#define UNROLLED _Pragma("GCC unroll 8")
#ifndef __has_builtin
#define __has_builtin(name) 1  // GCC before 10, which has the one asked for here
#endif

typedef real Vec __attribute__((vector_size(LANES * sizeof(real)), aligned(sizeof(real))));

INLINE Vec splat(const real value) { return value - (Vec){0}; }
INLINE Vec inverse(const Vec a) { return splat(1) / a; }
INLINE Vec load(const real *address) { return *(const Vec *)address; }
INLINE Vec load_shifted(const real *address, const int shift) { return load(address + shift); }
INLINE void store(real *address, const Vec value) { *(Vec *)address = value; }
// A stencil reads more streams of memory than the hardware prefetcher can follow.
INLINE void prefetch_ahead(const real *address) { __builtin_prefetch((const char *)address + 1280); }
INLINE void prefetch(const real *address) { prefetch_ahead(address); }
INLINE real constant(const real *address) { return *address; }
INLINE int differ(const Vec a, const Vec b) { return 1; }  // comparing would cost more than storing
INLINE int count_bits(const unsigned bits) { return __builtin_popcount(bits); }

INLINE Vec larger(const Vec peak, const Vec a) {
  typedef __typeof__(peak < a) Bits;
  return (Vec)(((Bits)a & (a > peak)) | ((Bits)peak & ~(a > peak)));
}

INLINE Vec larger_magnitude(const Vec peak, const Vec a) {
  typedef __typeof__(peak < a) Bits;
  return larger(peak, (Vec)((Bits)a & ~(Bits)splat(-0.0)));
}

INLINE Vec where_equal(const Vec a, const Vec b, const Vec then, const Vec otherwise) {
  typedef __typeof__(a == b) Bits;
  return (Vec)(((Bits)then & (a == b)) | ((Bits)otherwise & (a != b)));
}

enum { ALL_LANES = -1, ROUNDING = 4 };  // for AVX-512: no mask, and the thread's own rounding mode

INLINE unsigned nonzero_lanes(const Vec a) {
#if VECTOR_BYTES == 64 && defined(__AVX512F__) && __has_builtin(__builtin_ia32_cmpps512_mask)
  typedef float Floats __attribute__((vector_size(64)));
  typedef double Doubles __attribute__((vector_size(64)));
  enum { NOT_EQUAL = 4 };
  return sizeof(real) == 4 ? __builtin_ia32_cmpps512_mask((Floats)a, (Floats){0}, NOT_EQUAL, ALL_LANES, ROUNDING)
                           : __builtin_ia32_cmppd512_mask((Doubles)a, (Doubles){0}, NOT_EQUAL, ALL_LANES, ROUNDING);
#elif VECTOR_BYTES == 32 && defined(__AVX__) && __has_builtin(__builtin_ia32_movmskps256)
  typedef float Floats __attribute__((vector_size(32)));
  typedef double Doubles __attribute__((vector_size(32)));
  return sizeof(real) == 4 ? __builtin_ia32_movmskps256((Floats)(a != 0)) : __builtin_ia32_movmskpd256((Doubles)(a != 0));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < LANES; lane++) bits |= (a[lane] != 0) << lane;
  return bits;
#endif
}

INLINE Vec fused(const Vec a, const Vec b, const Vec c) {
#if VECTOR_BYTES == 64 && defined(__AVX512F__) && __has_builtin(__builtin_ia32_vfmaddps512_mask)
  typedef float Floats __attribute__((vector_size(64)));
  typedef double Doubles __attribute__((vector_size(64)));
  return sizeof(real) == 4 ? (Vec)__builtin_ia32_vfmaddps512_mask((Floats)a, (Floats)b, (Floats)c, ALL_LANES, ROUNDING)
                           : (Vec)__builtin_ia32_vfmaddpd512_mask((Doubles)a, (Doubles)b, (Doubles)c, ALL_LANES, ROUNDING);
#elif VECTOR_BYTES == 32 && defined(__FMA__) && __has_builtin(__builtin_ia32_vfmaddps256)
  typedef float Floats __attribute__((vector_size(32)));
  typedef double Doubles __attribute__((vector_size(32)));
  return sizeof(real) == 4 ? (Vec)__builtin_ia32_vfmaddps256((Floats)a, (Floats)b, (Floats)c)
                           : (Vec)__builtin_ia32_vfmaddpd256((Doubles)a, (Doubles)b, (Doubles)c);
#elif defined(__FMA__) || defined(__aarch64__)
  Vec result;
  for (int lane = 0; lane < LANES; lane++)
    result[lane] = sizeof(real) == 4 ? __builtin_fmaf(a[lane], b[lane], c[lane])
                                     : __builtin_fma(a[lane], b[lane], c[lane]);
  return result;
#else
  return a * b + c;  // rounds twice, where the processor has no fused operation
#endif
}

// The leading edge of a wave is full of denormal numbers, which are many times slower.
// These switch flushing on for the calling thread, and back to what the caller had.
#if defined(__x86_64__)
INLINE unsigned long flush_denormals(void) {
  const unsigned mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);
  return mode;
}
INLINE void restore_mode(const unsigned long mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
INLINE void restore_mode(const unsigned long mode) { __asm__ volatile("msr fpcr, %0" ::"r"(mode)); }
INLINE unsigned long flush_denormals(void) {
  unsigned long mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  restore_mode(mode | 1 << 24);
  return mode;
}
#else
INLINE unsigned long flush_denormals(void) { return 0; }
INLINE void restore_mode(const unsigned long mode) {}
#endif
