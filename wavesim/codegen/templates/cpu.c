// The CPU template: each thread owns a box of the grid, with a barrier after every stage.
// A large grid takes several steps in each pass instead; see cpu.py.
// Plain threads serve in place of OpenMP, which some compilers lack.

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

typedef struct {
  int start[3], stop[3];
} Box;

// How far a thread has come in a pass. Each has a cache line to itself.
typedef struct {
  _Alignas(64) atomic_long position;
} Progress;

typedef struct {
  const Arrays *arrays;  // for the first step and every second one, and for those between
  const Probe *probes;   // evaluated after each step
  int probe_count, shots, first_step, stop_step, first_stage, stop_stage;
  int first_plane, stop_plane, couples;  // on the slowest axis; whether the coupling runs too
  Progress *progress;                    // of each thread
  atomic_int threads, next_thread;
  atomic_long arrivals;
} Job;

INLINE int least(const int a, const int b) { return a < b ? a : b; }

#define INSIDE(axis) (i##axis >= INTERIOR_START##axis && i##axis < INTERIOR_STOP##axis)

// Update the vectors of a row. `near` says whether the row as a whole is near a boundary.
#define ROW(number, near, surface)                                                                       \
  for (int i2 = box.start[2]; i2 < box.stop[2];) {                                                       \
    if (INSIDE(2) && (LARGE || !(near))) {                                                               \
      const int stop = least(INTERIOR_STOP2, box.stop[2]);                                               \
      for (; i2 < stop; i2 += LANES) stage##number(a, shot, i0, i1, i2, step, LARGE && (near), surface); \
    } else {                                                                                             \
      stage##number(a, shot, i0, i1, i2, step, 1, surface);                                              \
      i2 += LANES;                                                                                       \
    }                                                                                                    \
  }

// The code for cut cells slows a loop even where it is skipped, so only a cut row runs it.
INLINE int is_cut(const Arrays a, const Box box, const int i0, const int i1) {
#if CUT_SLOTS
  const offset start = MODEL_AT(i0, i1, box.start[2]), stop = MODEL_AT(i0, i1, box.stop[2] + LANES - 1);
  return cut_vectors_before(a, start) != cut_vectors_before(a, stop);
#else
  return 0;
#endif
}

// Rows go in tiles of TILE_ROWS, so that the planes a 3D stencil spans stay in the cache.
// The branches look alike, but in each the compiler drops the boundaries that cannot be near.
// That takes longer to compile, which only a LARGE grid repays.
#define SWEEP(number)                                                                                     \
  static __attribute__((noinline)) void cut_row##number(const Arrays *arrays, const Box box, int shot,    \
                                                        int i0, int i1, int step) {                       \
    const Arrays a = *arrays;                                                                             \
    ROW(number, !(INSIDE(0) && INSIDE(1)), 1)                                                             \
  }                                                                                                       \
  static void sweep##number(const Arrays *arrays, Box box, int shot, int step) {                          \
    const Arrays a = *arrays;                                                                             \
    for (int tile = box.start[1]; tile < box.stop[1]; tile += TILE_ROWS)                                  \
      for (int i0 = box.start[0]; i0 < box.stop[0]; i0++)                                                 \
        for (int i1 = tile; i1 < least(tile + TILE_ROWS, box.stop[1]); i1++)                              \
          if (!LARGE) ROW(number, !(INSIDE(0) && INSIDE(1)), 1)                                           \
          else if (is_cut(a, box, i0, i1)) cut_row##number(arrays, box, shot, i0, i1, step);              \
          else if (INSIDE(0) && INSIDE(1)) ROW(number, 0, 0)                                              \
          else if (INSIDE(0)) ROW(number, 1, 0)                                                           \
          else if (INSIDE(1)) ROW(number, 1, 0)                                                           \
          else ROW(number, 1, 0)                                                                          \
  }

EACH_STAGE(SWEEP)

#define NAME(number) sweep##number,
static void (*const SWEEPS[])(const Arrays *, Box, int, int) = {EACH_STAGE(NAME)};
enum { STAGES = sizeof SWEEPS / sizeof *SWEEPS };

// Return the work in the first slices across an axis, in vectors. A cut one counts four times.
static offset work_before(const Arrays *a, const int axis, const int slices) {
  const offset plain = (offset)slices * (axis ? 1 : CELLS1) * ((CELLS2 + LANES - 1) / LANES);
#if CUT_SLOTS
  if (a && (axis == 0 || CELLS0 == 1))
    return plain + 3LL * cut_vectors_before(*a, axis ? MODEL_AT(0, slices, 0) : MODEL_AT(slices, 0, 0));
#endif
  return plain;
}

// The job's planes are divided along their slowest axis that has work for every thread.
static Box box_of(const Job *job, const int thread, const int threads) {
  const Arrays *a = job->arrays;
  Box box = {{0, 0, 0}, {CELLS0, CELLS1, CELLS2}};
  box.start[SLOWEST] = job->first_plane;
  box.stop[SLOWEST] = job->stop_plane;
  int axis = 0;
  while (axis < 2 && box.stop[axis] - box.start[axis] < 2 * threads) axis++;
  const int cells = box.stop[axis];
  if (axis == 2) {
    const offset vectors = (cells + LANES - 1) / LANES;
    box.start[2] = vectors * thread / threads * LANES;
    box.stop[2] = least(vectors * (thread + 1) / threads * LANES, cells);
    return box;
  }
  int slice = box.start[axis];
  const offset before = work_before(a, axis, slice), whole = work_before(a, axis, cells) - before;
  while ((work_before(a, axis, slice) - before) * threads < whole * thread) slice++;
  box.start[axis] = slice;
  while ((work_before(a, axis, slice) - before) * threads < whole * (thread + 1)) slice++;
  box.stop[axis] = slice;
  return box;
}

static void observe_rows(const Probe p, const int shot, const int step, const int thread, const int threads) {
  const offset rows = p.nodes[0] * p.nodes[1];
  for (offset row = rows * thread / threads; row < rows * (thread + 1) / threads; row++)
    for (offset i2 = 0; i2 < p.nodes[2]; i2++) observe(p, shot, row, i2, step);
}

static void wait_for(const atomic_long *counter, const long value) {
  for (long spins = 0; *counter < value; spins++)
    if (spins > 2000) sched_yield();
}

static void barrier(Job *job, const long arrivals) {
  job->arrivals++;
  wait_for(&job->arrivals, arrivals);
}

// Move an edge of a box into the grid, and out of the cells of an SBP closure, which go together.
static int edge_at(const int position, const int cells) {
  return position <= CLOSURE_CELLS ? 0 : position >= cells - CLOSURE_CELLS ? cells : position;
}

// Take this thread's tiles through several steps; see cpu.py. `pass` rises from one call to the next.
static void run_pass(Job *job, const int shot, const int first_step, const int thread, const long pass) {
  enum { SWEPT = SLOWEST % 2, TILED = SWEPT + 1, UNIT = TILED == 2 ? LANES : 1 };
  const int cells[] = {CELLS0, CELLS1, CELLS2}, threads = job->threads;
  const int levels = least(PASS_STEPS, job->stop_step - first_step) * STAGES;
  const int length = cells[SWEPT] + PASS_STEPS * STAGES * REACH, shift = (REACH + UNIT - 1) / UNIT * UNIT;
  const offset units = (cells[TILED] + (levels - 1) * shift + UNIT - 1) / UNIT;
  Box box = {{0, 0, 0}, {CELLS0, CELLS1, CELLS2}};
  for (int tile = thread; tile < PASS_TILES; tile += threads)
    for (int front = 0; front < length; front += PASS_PLANES) {
      const long position = (pass * PASS_TILES + tile) * length + front + 1;
      if (tile) wait_for(&job->progress[(tile - 1) % threads].position, position - length);
      for (int level = 0; level < levels; level++) {
        const int step = first_step + level / STAGES;
        box.start[SWEPT] = edge_at(front - level * REACH, cells[SWEPT]);
        box.stop[SWEPT] = edge_at(front + PASS_PLANES - level * REACH, cells[SWEPT]);
        box.start[TILED] = edge_at(units * tile / PASS_TILES * UNIT - level * shift, cells[TILED]);
        box.stop[TILED] = edge_at(units * (tile + 1) / PASS_TILES * UNIT - level * shift, cells[TILED]);
        SWEEPS[level % STAGES](job->arrays + (step - job->first_step) % 2, box, shot, step);
      }
      job->progress[thread].position = position;
    }
}

// Return the count of arrivals at the barrier. The stage reads no state, so it may start at once.
static long couple(Job *job, const int number, const int shot, const int step, const int thread, long arrivals) {
#if COUPLED_FIELDS
  if (!job->couples || (number != 0 && number != LAST_STAGE)) return arrivals;
  const int stage = number != 0;
  const Arrays a = *job->arrays;
  const offset first = a.first_row[stage], rows = a.first_row[stage + 1] - first;
  const offset vectors = (a.first_state[stage + 1] - a.first_state[stage]) / LANES, threads = job->threads;
  if (!rows) return arrivals;
  for (offset row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) couple_row(a, shot, first + row);
  barrier(job, arrivals += threads);
  for (offset k = vectors * thread / threads; k < vectors * (thread + 1) / threads; k++)
    commit_states(a, shot, a.first_state[stage] + k * LANES, step, stage);
#endif
  return arrivals;
}

static void *work(void *argument) {
  Job *job = argument;
  while (!job->threads) sched_yield();
  const int threads = job->threads, thread = job->next_thread++;
  const Box box = box_of(job, thread, threads);
  const unsigned long mode = flush_denormals();
  long arrivals = 0;
#define RUN(number)                                                             \
  if (number >= job->first_stage && number < job->stop_stage) {                 \
    arrivals = couple(job, number, shot, step, thread, arrivals);               \
    sweep##number(job->arrays + (step - job->first_step) % 2, box, shot, step); \
    barrier(job, arrivals += threads);                                          \
  }
  const int is_whole = job->stop_stage - job->first_stage == STAGES && !job->probe_count;
  for (int shot = 0; shot < job->shots; shot++)
    for (int step = job->first_step; step < job->stop_step; step++) {
      if (PASS_STEPS && is_whole) {
        run_pass(job, shot, step, thread, arrivals);
        barrier(job, arrivals += threads);
        step += PASS_STEPS - 1;
        continue;
      }
      if (job->arrays) {
        EACH_STAGE(RUN)
      }
      for (int k = 0; k < job->probe_count; k++) observe_rows(job->probes[k], shot, step, thread, threads);
      if (job->probe_count) barrier(job, arrivals += threads);
    }
  restore_mode(mode);
  return 0;
}

// The results do not depend on the number of threads, so any that fail to start are left out.
// Without arrays, only the probes run.
void run_steps(const Arrays *arrays, const Probe *probes, const int probe_count, const int shots,
               const int first_step, const int stop_step, const int first_stage, const int stop_stage,
               const int first_plane, const int stop_plane, const int couples, const int threads) {
  Progress progress[threads];
  for (int thread = 0; thread < threads; thread++) progress[thread].position = 0;
  Job job = {arrays, probes, probe_count, shots, first_step, stop_step, first_stage, stop_stage,
             first_plane, stop_plane, couples, progress};
  pthread_t helpers[threads];
  int started = 0;
  while (started < threads - 1 && !pthread_create(helpers + started, 0, work, &job)) started++;
  job.threads = started + 1;
  work(&job);
  while (started--) pthread_join(helpers[started], 0);
}

void multiply(const Product *p) {
  const unsigned long mode = flush_denormals();
  for (offset n = 0; n < p->count; n++)
    for (offset row = 0; row < p->rows; row++) multiply_row(*p, n, row);
  restore_mode(mode);
}

// Take a part of the outputs, so that several threads can share the work.
void multiply_separable(const SeparableProduct *p, const int part, const int parts) {
  const unsigned long mode = flush_denormals();
  for (offset output = p->outputs * part / parts; output < p->outputs * (part + 1) / parts; output++)
    for (offset n = 0; n < p->count; n++) add_separable(*p, n, output);
  restore_mode(mode);
}

void energy(const Arrays *a, const Energy *e, const int shots) {
  for (int shot = 0; shot < shots; shot++)
    for (offset entry = 0; entry < e->bands * e->columns; entry++) sum_energy(*a, *e, shot, entry);
}

// Take a part of the channels, so that several threads can share the work.
void resample(const Resampling *r, const int part, const int parts) {
  const unsigned long mode = flush_denormals();
  const offset vectors = r->channels / LANES;
  for (offset vector = vectors * part / parts; vector < vectors * (part + 1) / parts; vector++)
    for (offset group = 0; group < r->groups; group++) resample_group(*r, group, vector * LANES);
  restore_mode(mode);
}

void reduce(const Reduction *r) {
  const unsigned long mode = flush_denormals();
  for (offset at = 0; at < r->bins * r->channels; at += LANES) reduce_vector(*r, at);
  restore_mode(mode);
}
