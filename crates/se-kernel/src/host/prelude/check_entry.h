// What checked mode puts in place of the prelude's barriers, shared memory and entries.

#undef wait

namespace __se {

// The scheduler's own way to find it is instrumented, and so far slower.
SE_CHECKER_INLINE Fiber& own_fiber() {
  Checker& c = checker;
  return c.launch ? reinterpret_cast<State*>(c.state)->fibers[current(c)] : fiber();
}

SE_CHECKER int barrier(bool vote, const char* file, unsigned line) {
  arrive(file, line);
  Fiber& own = own_fiber();
  State& all = state();
  all.votes += vote;
  jump(&own.context, own.next);
  return all.tally;
}

// Out of line, so that each use of an index is one call and not many hooks.
SE_CHECKER uint3 own_index() { return own_fiber().index; }

SE_CHECKER void next_block() {
  end_thread();
  Fiber& own = own_fiber();
  state().returned |= own.bit;
  jump(&own.context, own.next);
}

template <auto Function> struct CheckedEntry;

template <class... P, bool Safe, void (*Function)(P...) noexcept(Safe)>
struct CheckedEntry<Function> {
  SE_FLATTENED static void as_thread(P... arguments) {
    for (start_thread();; next_block()) Function(arguments...);
  }
};

}  // namespace __se

#define SE_PLACE const char* file = __builtin_FILE(), unsigned line = __builtin_LINE()
SE_INLINE void __se_barrier(SE_PLACE) { __se::barrier(false, file, line); }
SE_INLINE int __se_barrier_count(int vote, SE_PLACE) { return __se::barrier(vote, file, line); }
SE_INLINE int __se_barrier_or(int vote, SE_PLACE) { return __se::barrier(vote, file, line) != 0; }
SE_INLINE int __se_barrier_and(int vote, SE_PLACE) { return __se::barrier(!vote, file, line) == 0; }
#define __syncthreads __se_barrier
#define __syncthreads_count __se_barrier_count
#define __syncthreads_or __se_barrier_or
#define __syncthreads_and __se_barrier_and
#undef threadIdx
#define threadIdx __se::own_index()

// GCC leaves these calls to a sanitizer's library.
SE_INLINE void* __se_memcpy(void* to, const void* from, size_t size) {
  return __se::hook_memcpy(to, from, size);
}
SE_INLINE void* __se_memset(void* to, int byte, size_t size) { return __se::hook_memset(to, byte, size); }
SE_UNWATCHED __attribute__((noinline)) inline void* __se_malloc(size_t size) {
  __se::has_heap = true;
  return malloc(size);
}
#define memcpy __se_memcpy
#define memset __se_memset
#define malloc __se_malloc

// Padding keeps an index just past one declaration out of the next.
#define SE_PADDING(number) __attribute__((used)) static __thread char __se_padding##number[::__se::padding];
#undef SE_NOTE_SHARED
#define SE_NOTE_SHARED(name, number)                                               \
  SE_PADDING(number)                                                               \
  ::__se::note_shared<::__se::hash(__PRETTY_FUNCTION__, number), sizeof(name)>(); \
  ::__se::declare_shared(&name, sizeof(name), #name);
// No statement runs at namespace scope, so each launch calls a list of these.
#define SE_AT_LAUNCH(number, ...)                  \
  static void __se_note##number() { __VA_ARGS__ } \
  __attribute__((used, section("se_shared"))) static void (*__se_declare##number)() = __se_note##number;
#undef SE_NOTE_OUTER_SHARED
#define SE_NOTE_OUTER_SHARED(name, number) SE_AT_LAUNCH(number, SE_NOTE_SHARED(name, number))
#define SE_NOTE_OUTER_DYNAMIC(name, number) SE_AT_LAUNCH(number, asm volatile("" : : "r"(&name));)

SE_PADDING(_first)
// The linker defines the bounds only of a section that exists.
SE_AT_LAUNCH(_first, )

// Every kernel runs on fibers, so its loop is only a name.
#undef SE_ENTRIES
#define SE_ENTRIES(number, ...)                                                        \
  SE_DECLARE_EXTENT(se_thread##number) SE_DECLARE_EXTENT(se_loop##number)              \
  SE_SECTION(se_loop##number) static void __se_loop##number() {}                       \
  SE_SECTION(se_thread##number) __attribute__((flatten))                               \
  static void __se_thread##number() {                                                  \
    using Entry = __se::Entry<&__VA_ARGS__>;                                           \
    __se::note<__se::Waits>();                                                         \
    Entry::start<__se::CheckedEntry<&__VA_ARGS__>::as_thread>(__se::Count<Entry::count>()); \
  }

#pragma GCC visibility push(hidden)
extern "C" const char __ehdr_start[], _end[];
extern "C" void (*const __start_se_shared[])(), (*const __stop_se_shared[])();
#pragma GCC visibility pop

// Runs a whole grid.
extern "C" SE_EXPORTED SE_UNWATCHED __attribute__((visibility("default")))
void se_run_checked(__se::CheckedLaunch* checked) {
  using namespace __se;
  Checker& c = checker;
  const Launch& launch = checked->launch;
  __builtin_memset(&c, 0, sizeof c);
  c.threads = launch.block.x * launch.block.y * launch.block.z;
  c.stacks = Address(launch.stacks), c.stack_stride = launch.stack_stride;
  c.stack_span = c.threads * launch.stack_stride;
  c.state = Address(&state());
  c.module = {Address(__ehdr_start), Address(_end), true};
  c.clock = c.block_time = 1;
  c.launch = checked;
  declare_shared(dynamic_shared, checked->dynamic_bytes, "");
  c.is_learning = true;
  for (auto declare = __start_se_shared; declare != __stop_se_shared; ++declare) (*declare)();
  c.is_learning = false;
  run(&checked->launch);
  c.launch = nullptr;
  free(c.module.words);
  for (unsigned i = 0; i < c.shared_count; ++i) free(c.shared[i].words);
  for (size_t i = 0; i < checked->range_count; ++i) free(checked->ranges[i].words);
}
