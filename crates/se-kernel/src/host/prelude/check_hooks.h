// The calls that `-fsanitize=thread` puts before each access, and in place of each atomic. No
// sanitizer's library is linked: they all lead to check.h.

// The compiler knows these names as its own, so they are given only to the assembler.
#define SE_HOOK(Result, name, ...)                                           \
  SE_UNWATCHED __attribute__((used)) Result hook_##name(__VA_ARGS__) asm("__tsan_" #name); \
  SE_UNWATCHED Result hook_##name(__VA_ARGS__)

namespace __se {

SE_HOOK(void, init) {}
SE_HOOK(void, func_entry, void*) {}
SE_HOOK(void, func_exit) {}
SE_HOOK(void, vptr_read, void*) {}
SE_HOOK(void, vptr_update, void*, void*) {}
SE_HOOK(void, read_range, void* at, size_t size) { touch(at, size, Read); }
SE_HOOK(void, write_range, void* at, size_t size) { touch(at, size, Write); }
SE_HOOK(void, atomic_thread_fence, int) { fence(); }
SE_HOOK(void, atomic_signal_fence, int) { fence(); }

SE_HOOK(void*, memmove, void* to, const void* from, size_t size) {
  touch(from, size, Read);
  touch(to, size, Write);
  return __builtin_memmove(to, from, size);
}
SE_HOOK(void*, memcpy, void* to, const void* from, size_t size) { return hook_memmove(to, from, size); }
SE_HOOK(void*, memset, void* to, int byte, size_t size) {
  touch(to, size, Write);
  return __builtin_memset(to, byte, size);
}

#define SE_PLAIN_HOOKS(prefix, size)                                     \
  SE_HOOK(void, prefix##read##size, void* at) { touch(at, size, Read); } \
  SE_HOOK(void, prefix##write##size, void* at) { touch(at, size, Write); }
SE_PLAIN_HOOKS(, 1) SE_PLAIN_HOOKS(, 2) SE_PLAIN_HOOKS(, 4) SE_PLAIN_HOOKS(, 8) SE_PLAIN_HOOKS(, 16)
#ifdef __clang__
SE_PLAIN_HOOKS(unaligned_, 2) SE_PLAIN_HOOKS(unaligned_, 4)
SE_PLAIN_HOOKS(unaligned_, 8) SE_PLAIN_HOOKS(unaligned_, 16)
#endif

// The prelude builds most atomics from a load and a swap. A swap with no load is the source's own
// `atomicCAS`, which may take a lock, so it counts as a fence.
SE_CHECKER void swapped(const volatile void* at) {
  if (checker.atomically_loaded != Address(at)) fence();
  checker.atomically_loaded = 0;
}

#define SE_FETCH_HOOK(bits, T, name)                               \
  SE_HOOK(T, atomic##bits##_fetch_##name, T* at, T value, int) {   \
    touch(at, sizeof(T), Atomic);                                  \
    return __atomic_fetch_##name(at, value, __ATOMIC_SEQ_CST);     \
  }
#define SE_ATOMIC_HOOKS(bits, T)                                                                \
  SE_FETCH_HOOK(bits, T, add) SE_FETCH_HOOK(bits, T, and)                                       \
  SE_FETCH_HOOK(bits, T, or) SE_FETCH_HOOK(bits, T, xor)                                        \
  SE_HOOK(T, atomic##bits##_load, T* at, int) {                                                 \
    touch(at, sizeof(T), Atomic);                                                               \
    checker.atomically_loaded = Address(at);                                                    \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                               \
  }                                                                                             \
  SE_HOOK(T, atomic##bits##_compare_exchange_val, T* at, T expected, T value, int, int) {       \
    touch(at, sizeof(T), Atomic);                                                               \
    swapped(at);                                                                                \
    return __sync_val_compare_and_swap(at, expected, value);                                    \
  }                                                                                             \
  SE_HOOK(int, atomic##bits##_compare_exchange_strong, T* at, T* expected, T value, int, int) { \
    const T hoped = *expected;                                                                  \
    return (*expected = hook_atomic##bits##_compare_exchange_val(at, hoped, value, 0, 0)) == hoped; \
  }
SE_ATOMIC_HOOKS(16, unsigned short)
SE_ATOMIC_HOOKS(32, unsigned)
SE_ATOMIC_HOOKS(64, u64)

}  // namespace __se
