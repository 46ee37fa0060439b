// What the generated CUDA needs in order to run as C++ on one core; see emulator.py.
// Warps run one after another. The lanes of a warp are coroutines, which meet at each shuffle.

#undef _FORTIFY_SOURCE  // it forbids a jump to another stack
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __popc __builtin_popcount
#define __ldg(address) (*(address))
#define __stcs(address, value) (*(address) = (value))

struct dim3 { unsigned x, y, z; };
struct float4 { float x, y, z, w; };
static dim3 threadIdx, blockIdx, blockDim;

namespace emulator {

constexpr int WARP_SIZE = 32, MOST_COPIES = 256, COPY_BYTES = 16;

struct Copy { void *target; const void *source; int group; };

static struct Lane {
  jmp_buf place;
  dim3 index;
  bool has_returned;
  unsigned exchanges;
  double offered[2];  // for even and odd exchanges, since a lane may be one ahead of its reader
  Copy copies[MOST_COPIES];
  int issued, landed, groups;
  char stack[1 << 18];
} warp[WARP_SIZE];

static int current, running;
static jmp_buf host;
static void (*kernel)(void **);
static void **arguments;
static const char *fault;
static char shared_base;

// Unlike swapcontext, this makes no system call.
__attribute__((noinline)) static void jump(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from)) _longjmp(to, 1);
}

static void yield() {
  Lane &from = warp[current];
  current = (current + 1) % WARP_SIZE;
  threadIdx = warp[current].index;
  jump(from.place, running ? warp[current].place : host);
}

static void run_lane() {
  jump(warp[current].place, host);
  for (;;) {
    kernel(arguments);
    running--, warp[current].has_returned = true;
    while (warp[current].has_returned) yield();
  }
}

static void start_lanes() {
  for (current = 0; current < WARP_SIZE; current++) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = warp[current].stack;
    context.uc_stack.ss_size = sizeof warp[current].stack;
    makecontext(&context, run_lane, 0);
    if (!_setjmp(host)) setcontext(&context);
  }
}

// Offer a value to the warp, and return the slot that holds the offers once all lanes have made one.
static int exchange(const double value) {
  const int slot = warp[current].exchanges++ % 2;
  warp[current].offered[slot] = value;
  yield();
  return slot;
}

template <class T> static T shuffle(const T value, const int by) {
  const int slot = exchange(value), from = current + by;
  return from < 0 || from >= WARP_SIZE ? value : warp[from].offered[slot];
}

static void run_warp(unsigned thread) {
  for (Lane &lane : warp) {
    lane.index = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    lane.exchanges = lane.issued = lane.landed = lane.groups = 0;
    lane.has_returned = false, thread++;
  }
  current = 0, running = WARP_SIZE, threadIdx = warp[0].index;
  jump(host, warp[0].place);
  for (const Lane &lane : warp)
    if (lane.exchanges != warp[0].exchanges) fault = "some lanes missed a shuffle or a vote";
}

static const char *launch(void (*function)(void **), const dim3 grid, const dim3 block, void **values) {
  if (!kernel) start_lanes();
  kernel = function, arguments = values, blockDim = block, fault = nullptr;
  for (blockIdx.z = 0; blockIdx.z < grid.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++)
        for (unsigned thread = 0; thread < block.x * block.y * block.z; thread += WARP_SIZE) run_warp(thread);
  return fault;
}

// A kernel takes its arguments from a list of their addresses, as with cuLaunchKernel.
template <class... Types> static void call(void (*function)(Types...), void **values) {
  struct InOrder {  // braces evaluate from left to right, which a call does not
    InOrder(void (*function)(Types...), const Types &...taken) { function(taken...); }
  };
  InOrder{function, *(Types *)*values++...};
}

template <class... Types> static const int *sizes(void (*)(Types...)) {
  static const int bytes[] = {sizeof(Types)..., 0};
  return bytes;
}

}  // namespace emulator

#define EXPORT(name)                                                                             \
  extern "C" const int *sizes_##name() { return emulator::sizes(name); }                         \
  extern "C" const char *launch_##name(const dim3 *grid, const dim3 *block, void **values) {     \
    return emulator::launch([](void **v) { emulator::call(name, v); }, *grid, *block, values);   \
  }

template <class T> static T __shfl_up_sync(unsigned, const T value, const int by) { return emulator::shuffle(value, -by); }
template <class T> static T __shfl_down_sync(unsigned, const T value, const int by) { return emulator::shuffle(value, by); }

static bool __all_sync(unsigned, const bool holds) {
  static bool all;
  const int slot = emulator::exchange(holds);
  if (emulator::current == 0) {  // the first to go on counts for the whole warp
    all = true;
    for (const auto &lane : emulator::warp) all &= lane.offered[slot] != 0;
  }
  return all;
}

static int __cvta_generic_to_shared(const void *address) { return (long)address - (long)&emulator::shared_base; }

template <class T> static T min(const T a, const T b) { return b < a ? b : a; }
static float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> static T fmax(const T a, const T b) { return a != a || b > a ? b : a; }
template <class T> static T fabs(const T a) { return __builtin_fabs(a); }

// The instructions of the inline assembly.
namespace ptx {
using namespace emulator;

// A copy may land at any time until it is awaited. So its target holds NaN until then.
static void cp_async_cg_shared_global(const int wanted, const int target, const void *source) {
  if (!wanted) return;
  Lane &lane = warp[current];
  if ((long)source % COPY_BYTES) fault = "an asynchronous copy is misaligned";
  if (lane.issued - lane.landed == MOST_COPIES) fault = "too many copies are in flight";
  void *slot = (void *)((long)&shared_base + target);
  lane.copies[lane.issued++ % MOST_COPIES] = {memset(slot, 0xff, COPY_BYTES), source, lane.groups};
}

static void cp_async_commit_group() { warp[current].groups++; }

static void cp_async_wait_group(const int in_flight) {
  for (Lane &lane = warp[current]; lane.landed < lane.issued; lane.landed++) {
    const Copy &copy = lane.copies[lane.landed % MOST_COPIES];
    if (copy.group >= lane.groups - in_flight) break;
    memcpy(copy.target, copy.source, COPY_BYTES);
  }
}

static void st_global_v4_f32(const int wanted, void *address, const float x, const float y, const float z, const float w) {
  if (wanted) *(float4 *)address = {x, y, z, w};
}

static void rcp_approx_ftz_f32(float &result, const float value) { result = 1 / value; }
static void prefetch_global_L1(const void *) {}
static void ld_global_L1_no_allocate_v4_f32(float &x, float &y, float &z, float &w, const void *address) {
  const float4 words = *(const float4 *)address;
  x = words.x, y = words.y, z = words.z, w = words.w;
}

}  // namespace ptx
