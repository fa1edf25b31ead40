// An OpenCL library that only lists devices, and lacks every function that would run work.
// The numbers are those of the queries in the OpenCL specification.
#include <stdint.h>
#include <string.h>

enum { CPU = 2, GPU = 4 };

static const struct device {
    const char *name, *version;
    uint64_t type, sharing;
} devices[] = {
    {"old GPU", "OpenCL 1.2 ", GPU, 0},
    {"CPU", "OpenCL 3.0 ", CPU, 1},
    {"unshared GPU", "OpenCL 3.0 ", GPU, 0},
    {"new GPU", "OpenCL 2.0 ", GPU, 1},
};

int clGetPlatformIDs(unsigned room, const void** platforms, unsigned* count) {
    if (room) *platforms = devices;
    if (count) *count = 1;
    return 0;
}

int clGetDeviceIDs(void* platform, uint64_t type, unsigned room, const void** ids, unsigned* count) {
    for (unsigned i = 0; i < room; i++) ids[i] = &devices[i];
    if (count) *count = sizeof devices / sizeof *devices;
    return 0;
}

static int answer(const void* value, size_t size, void* to, size_t* needed) {
    if (to) memcpy(to, value, size);
    if (needed) *needed = size;
    return 0;
}

int clGetPlatformInfo(void* platform, unsigned query, size_t room, void* to, size_t* needed) {
    return answer("a list", sizeof "a list", to, needed);
}

int clGetDeviceInfo(const struct device* own, unsigned query, size_t room, void* to, size_t* needed) {
    const uint32_t address_bits = 64, available = 1;
    switch (query) {
        case 0x1000: return answer(&own->type, 8, to, needed);
        case 0x100D: return answer(&address_bits, 4, to, needed);
        case 0x1027: return answer(&available, 4, to, needed);
        case 0x102B: return answer(own->name, strlen(own->name) + 1, to, needed);
        case 0x102F: return answer(own->version, strlen(own->version) + 1, to, needed);
        case 0x1053: return answer(&own->sharing, 8, to, needed);
        default: return -30;
    }
}

const void* clCreateContext(void* properties, unsigned count, const void** ids, void* notify,
                            void* data, int* status) {
    *status = 0;
    return *ids;
}

void* clSVMAlloc(void* context, uint64_t flags, size_t size, unsigned alignment) { return 0; }
