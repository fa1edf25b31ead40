// What a kernel needs once its barriers have become loops. `regions/` writes the calls.

namespace __se {

SE_INLINE void become(unsigned x, unsigned y, unsigned z) {
  if (Fiber* fiber = self()) fiber->index = {x, y, z};
  else __se_loop_index.x = x, __se_loop_index.y = y, __se_loop_index.z = z;
}

// A block, whose first thread plays every one in turn. With `Exits`, some may return early.
template <bool Exits> struct Block {
  const int width = blockDim.x, height = blockDim.y, depth = blockDim.z;
  bool returned[Exits ? max_threads : 1] = {};

  SE_INLINE ~Block() { become(0, 0, 0); }

  // Runs a region for each thread that has not returned, and tells whether any is left.
  template <class Region> SE_INLINE bool each(Region region) {
    bool all_returned = Exits;
    for (int z = 0, row = 0; z < depth; ++z)
      for (int y = 0; y < height; ++y, row += width)
        for (int x = 0; x < width; ++x) {
          if (Exits && returned[row + x]) continue;
          if (Exits) returned[row + x] = true;
          become(x, y, z);
          region(row + x);
          if (Exits) all_returned &= returned[row + x];
        }
    return !all_returned;
  }

  SE_INLINE void goes_on(int thread) {
    if (Exits) returned[thread] = false;
  }
};

// Every thread's copy of a variable that outlives a region.
template <class T> struct Copies {
  static_assert(__is_trivially_copyable(T) && sizeof(T) <= 512);
  alignas(64) alignas(T) unsigned char bytes[max_threads][sizeof(T)];

  SE_INLINE T& operator[](int thread) { return *reinterpret_cast<T*>(bytes[thread]); }

  SE_INLINE void set(int thread, const volatile void* value) {
    __builtin_memcpy(bytes[thread], const_cast<const void*>(value), sizeof(T));
  }

  SE_INLINE void fill(T value) {
    for (int rest = blockDim.x * blockDim.y * blockDim.z; rest--;) set(rest, &value);
  }
};

}  // namespace __se

#define SE_REGIONS(exits)                              \
  if (threadIdx.x | threadIdx.y | threadIdx.z) return; \
  ::__se::Block<exits> __se_block;
#define SE_COPIES(number, ...) static thread_local ::__se::Copies<__VA_ARGS__> __se_copies##number;
