// Checked mode: each access of a kernel is held against the memory that it was given, and against
// what other threads did to the same bytes. `check.rs` declares the first three structs as well.
//
// One thread of the host runs the whole grid. A clock ticks whenever threads synchronize, and each
// word of writable memory remembers its last write and two reads. Two accesses are ordered if a
// tick that concerns both threads lies between them. Where that is in doubt they count as ordered,
// so a race may be missed, but none is made up.

// The checker's own code is not instrumented.
#if __has_attribute(disable_sanitizer_instrumentation)
#define SE_UNWATCHED __attribute__((disable_sanitizer_instrumentation))
#else
#define SE_UNWATCHED __attribute__((no_sanitize("thread")))
#endif
#define SE_CHECKER SE_UNWATCHED __attribute__((noinline)) static
#ifdef __clang__
#define SE_CHECKER_HOT SE_CHECKER
#else
#define SE_CHECKER_HOT __attribute__((optimize("O2"))) SE_CHECKER
#endif
#define SE_CHECKER_INLINE SE_UNWATCHED __attribute__((always_inline)) static inline

namespace __se {

using Address = __UINTPTR_TYPE__;

enum Deed : unsigned { Read, Write, Atomic };
enum Problem : unsigned { None, OutOfBounds, ReadOnly, Race, Returned, OtherBarrier, NoRoom };

struct Word;

struct Range {
  Address start, end;
  size_t is_writable;
  const char* name;  // Only of shared memory.
  Word* words;
};

struct Finding {
  unsigned problem, deed, block, thread, other_deed, other_block, other_thread, line, other_line;
  const char* file;
  Address address;
  Range range;
};

struct CheckedLaunch {
  Launch launch;
  Range* ranges;  // The writable ones first.
  size_t range_count, dynamic_bytes, is_complete;
  Finding finding;
};

struct Access {
  unsigned time, block;
  unsigned short thread;
  unsigned char deed, bytes;  // A bit for each byte of the word.
};

struct Word {
  Access write, first_read, last_read;
  // A thread has read it just before an atomic on it, as in `if (x > *p) atomicMax(p, x)`.
  bool is_peeked;
};

// A write that races unless it changes nothing, which is known only after it.
struct Suspect {
  Address word;
  Range* range;
  Access own, other;
  unsigned char old[4];
};

constexpr unsigned max_shared = 256, max_suspects = 16, padding = 256;

struct Checker {
  CheckedLaunch* launch;  // Null while nothing is checked.
  Address stacks, stack_span, state;
  unsigned stack_stride, threads, block;
  unsigned clock, block_time, barrier_time, fence_time;
  // The barrier that threads are gathering at, and the first of them.
  unsigned arrived, first_arrived, line;
  const char* file;
  unsigned returned, first_returned;
  unsigned shared_count, suspect_count;
  Address atomically_loaded;
  // The compiler's own thread-local variables, behind references to the dynamic shared memory.
  bool is_learning;
  unsigned hidden_count;
  Address hidden[max_shared];
  Range module, shared[max_shared];
  Suspect suspects[max_suspects];
  unsigned meeting_time[max_threads];
  bool has_started[max_threads], is_meeting[max_threads];
};

static __thread Checker checker;
// Memory from `malloc` is in no range, and may outlive a launch.
static bool has_heap;

// `max_threads` for the scheduler, which has the host's stack.
SE_CHECKER_INLINE unsigned current(Checker& c) {
  Address depth = Address(__builtin_frame_address(0)) - c.stacks;
  return depth < c.stack_span ? unsigned(depth) / c.stack_stride : max_threads;
}

SE_CHECKER_INLINE bool holds(Address start, size_t size, Address at) { return at - start < size; }

[[noreturn]] SE_CHECKER void stop(Problem problem, unsigned thread) {
  CheckedLaunch& launch = *checker.launch;
  launch.finding.problem = problem;
  launch.finding.block = checker.block;
  launch.finding.thread = thread;
  launch.launch.fault.what = "";
  checker.launch = nullptr;
  leave();
}

[[noreturn]] SE_CHECKER void blame(Problem problem, const Range* range, Address at, const Access& own,
                                   const Access& other) {
  Finding& finding = checker.launch->finding;
  if (range) finding.range = *range;
  finding.address = at;
  finding.deed = own.deed;
  finding.other_deed = other.deed;
  finding.other_block = other.block;
  finding.other_thread = other.thread;
  stop(problem, own.thread);
}

// Judges the suspects, whose writes have happened by now.
SE_CHECKER void settle() {
  for (unsigned i = 0; i < checker.suspect_count; ++i) {
    Suspect& s = checker.suspects[i];
    for (unsigned byte = 0; byte < 4; ++byte)
      if ((s.own.bytes & s.other.bytes) >> byte & 1 &&
          s.old[byte] != reinterpret_cast<unsigned char*>(s.word)[byte])
        blame(Race, s.range, s.word + __builtin_ctz(s.own.bytes & s.other.bytes), s.own, s.other);
  }
  checker.suspect_count = 0;
}

SE_CHECKER_INLINE bool is_ordered(Checker& c, const Access& old, unsigned thread, bool is_shared) {
  if (old.time < c.fence_time) return true;
  if (old.time < c.block_time) return is_shared;
  return old.thread == thread || old.time < c.barrier_time ||
         (old.thread / warpSize == thread / warpSize && old.time < c.meeting_time[old.thread] &&
          old.time < c.meeting_time[thread]);
}

SE_CHECKER_INLINE void remember(Checker& c, Range& range, Address at, Access own) {
  Word& word = range.words[at / 4 - range.start / 4];
  const bool is_shared = range.name;
  const Access& read = word.last_read;
  if (own.deed == Atomic && read.time == own.time && read.thread == own.thread) word.is_peeked = true;
  Access* const earlier[] = {&word.write, &word.first_read, &word.last_read};
  for (unsigned i = 0; i < (own.deed == Read ? 1 : 3); ++i) {
    const Access& old = *earlier[i];
    if (!(old.bytes & own.bytes) || is_ordered(c, old, own.thread, is_shared)) continue;
    if (own.deed == Write) {
      if (c.suspect_count == max_suspects) break;
      Suspect& suspect = c.suspects[c.suspect_count++];
      suspect = {at, &range, own, old, {}};
      for (unsigned byte = 0; byte < 4; ++byte)
        if (own.bytes >> byte & 1) suspect.old[byte] = reinterpret_cast<unsigned char*>(at)[byte];
      break;
    }
    const bool is_benign = old.deed != Write && (old.deed == own.deed || word.is_peeked);
    if (!is_benign) blame(Race, &range, at + __builtin_ctz(own.bytes & old.bytes), own, old);
  }
  Access& slot = own.deed == Read ? word.last_read : word.write;
  if (slot.time == own.time && slot.thread == own.thread && slot.deed == own.deed)
    own.bytes |= slot.bytes;
  slot = own;
  if (own.deed == Read &&
      (!word.first_read.bytes || is_ordered(c, word.first_read, own.thread, is_shared)))
    word.first_read = own;
}

// The range of a list that holds an access, or else null, with `nearest` and `gap` improved.
SE_CHECKER_INLINE Range* find(Range* ranges, size_t count, Address at, size_t size, Range*& nearest,
                              Address& gap) {
  for (Range* range = ranges; range != ranges + count; ++range) {
    if (at >= range->start && at <= range->end && size <= range->end - at) return range;
    Address distance = at < range->start ? range->start - at : at < range->end ? 0 : at - range->end;
    if (distance < gap) gap = distance, nearest = range;
  }
  return nullptr;
}

// Called before each access that the compiler can't prove to be a thread's own.
SE_CHECKER_HOT void touch(const volatile void* pointer, size_t size, Deed deed) {
  Checker& c = checker;
  const Address at = Address(pointer);
  if (!c.launch || holds(c.stacks, c.stack_span, at) || holds(c.state, sizeof(State), at)) return;
  if (c.is_learning && c.hidden_count < max_shared) c.hidden[c.hidden_count++] = at;
  const unsigned thread = current(c);
  if (thread == max_threads || !c.has_started[thread] || !size) return;
  if (holds(Address(&blockIdx), 12, at) || holds(Address(&blockDim), 12, at) ||
      holds(Address(&gridDim), 12, at) || holds(Address(c.launch), sizeof(Launch), at))
    return;
  // A copy of a struct announces its write, then its read, and only then happens.
  if (deed != Read && c.suspect_count) settle();

  Access own = {c.clock, c.block, (unsigned short)thread, (unsigned char)deed, 0};
  Range* nearest = nullptr;
  Address gap = ~Address(0);
  Range* range = find(c.launch->ranges, c.launch->range_count, at, size, nearest, gap);
  if (!range) range = find(c.shared, c.shared_count, at, size, nearest, gap);
  if (!range && holds(c.module.start, c.module.end - c.module.start, at)) range = &c.module;
  if (!range) {
    for (unsigned i = 0; i < c.hidden_count; ++i)
      if (c.hidden[i] == at) return;
    const bool is_shared = nearest && nearest->name && gap < SE_MAX_SHARED_MEMORY;
    if ((has_heap || !c.launch->is_complete) && !(is_shared && gap < padding)) return;
    // Of an access that straddles an end, the first byte beyond it is at fault.
    const bool straddles = nearest && at >= nearest->start && at < nearest->end;
    blame(OutOfBounds, is_shared ? nearest : nullptr, straddles ? nearest->end : at, own, own);
  }
  if (!range->is_writable) {
    if (deed != Read) blame(ReadOnly, nullptr, at, own, own);
    return;
  }
  if (!range->words) {
    // The system gives pages only to the words that are touched.
    range->words = static_cast<Word*>(__builtin_calloc((range->end - range->start) / 4 + 2, sizeof(Word)));
    if (!range->words) blame(NoRoom, nullptr, at, own, own);
  }
  for (Address word = at & ~Address(3), end = at + size; word < end; word += 4) {
    const unsigned before = word < at ? at - word : 0, upto = end - word < 4 ? end - word : 4;
    own.bytes = (1u << upto) - (1u << before);
    remember(c, *range, word, own);
  }
}

// A fence orders all that came before it. That is more than it promises, and spares kernels that
// hand data between blocks.
SE_CHECKER void fence() {
  if (checker.launch) checker.fence_time = ++checker.clock;
}

SE_CHECKER_INLINE void poison(const Range& range) {
  __builtin_memset(reinterpret_cast<void*>(range.start), 0xff, range.end - range.start);
}

SE_CHECKER void declare_shared(const volatile void* pointer, size_t size, const char* name) {
  Checker& c = checker;
  if (!c.launch) return;
  for (unsigned i = 0; i < c.shared_count; ++i)
    if (c.shared[i].start == Address(pointer)) return;
  if (c.shared_count == max_shared) c.launch->is_complete = false;
  else poison(c.shared[c.shared_count++] = {Address(pointer), Address(pointer) + size, true, name});
}

[[noreturn]] SE_CHECKER void blame_barrier(Problem problem, unsigned waiting, unsigned other,
                                           unsigned other_line) {
  Finding& finding = checker.launch->finding;
  finding.file = checker.file;
  finding.line = checker.line;
  finding.other_thread = other;
  finding.other_line = other_line;
  stop(problem, waiting);
}

// Barriers are told apart by their line, since the compiler may duplicate their code.
SE_CHECKER void arrive(const char* file, unsigned line) {
  Checker& c = checker;
  if (!c.launch) return;
  settle();
  const unsigned thread = current(c);
  if (!c.arrived) c.first_arrived = thread, c.file = file, c.line = line;
  if (c.returned) blame_barrier(Returned, thread, c.first_returned, 0);
  if (line != c.line) blame_barrier(OtherBarrier, c.first_arrived, thread, line);
  if (++c.arrived == c.threads) c.arrived = 0, c.barrier_time = ++c.clock;
}

SE_CHECKER void start_thread() {
  asm volatile("" ::: "memory");
  if (checker.launch) checker.has_started[current(checker)] = true;
}

SE_CHECKER void end_thread() {
  Checker& c = checker;
  if (!c.launch) return;
  settle();
  if (c.arrived) blame_barrier(Returned, c.first_arrived, current(c), 0);
  if (!c.returned) c.first_returned = current(c);
  if (++c.returned < c.threads) return;
  c.returned = 0, ++c.block, c.block_time = ++c.clock;
  for (unsigned i = 0; i < c.shared_count; ++i) poison(c.shared[i]);
}

// Every function at which lanes meet orders their accesses, as it does on hardware.
SE_CHECKER void meet() {
  Checker& c = checker;
  if (!c.launch) return wait();
  settle();
  const unsigned thread = current(c), first = thread - thread % warpSize;
  c.is_meeting[thread] = true;
  wait();
  if (!c.is_meeting[thread]) return;
  ++c.clock;
  for (Lanes rest = state().present; rest; rest &= rest - 1) {
    c.is_meeting[first + __builtin_ctzll(rest)] = false;
    c.meeting_time[first + __builtin_ctzll(rest)] = c.clock;
  }
}

}  // namespace __se

// This is for warp.h alone. check_entry.h takes it back.
#define wait meet
