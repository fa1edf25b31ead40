// The types and constants of the usual includes.
#if !defined(__SE_NO_F64__) && defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define __SE_FN static inline
#define __SE_ANY static inline __attribute__((overloadable))

// The addresses that a kernel hands to its functions, and the offset of the first symbol.
typedef void* __private* __se_places;
enum { __se_at0 };

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define INT8_MAX SCHAR_MAX
#define INT8_MIN SCHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define LLONG_MAX LONG_MAX
#define LLONG_MIN LONG_MIN
#define ULLONG_MAX ULONG_MAX
#define INT32_C(value) value
#define INT64_C(value) value##L
#define UINT32_C(value) value##U
#define UINT64_C(value) value##UL
#ifndef SIZE_MAX
#define SIZE_MAX ULONG_MAX
#endif
#ifndef offsetof
#define offsetof __builtin_offsetof
#endif
#define CUDART_INF_F INFINITY
#define CUDART_INF ((double)INFINITY)
#define CUDART_NAN_F NAN
#define CUDART_NAN ((double)NAN)
#define CUDART_PI_F M_PI_F
#define CUDART_PI M_PI

typedef struct { float x, y, z; } __se_float3;
typedef struct { int x, y, z; } __se_int3;
typedef struct { uint x, y, z; } dim3;
__SE_FN __se_float3 make_float3(float x, float y, float z) { return (__se_float3){x, y, z}; }
__SE_FN __se_int3 make_int3(int x, int y, int z) { return (__se_int3){x, y, z}; }
__SE_FN dim3 make_uint3(uint x, uint y, uint z) { return (dim3){x, y, z}; }
#define __SE_VECTORS(name, T)                                                  \
    __SE_FN T##2 make_##name##2(T x, T y) { return (T##2)(x, y); }             \
    __SE_FN T##4 make_##name##4(T x, T y, T z, T w) { return (T##4)(x, y, z, w); }
__SE_VECTORS(char, char) __SE_VECTORS(uchar, uchar) __SE_VECTORS(short, short)
__SE_VECTORS(ushort, ushort) __SE_VECTORS(int, int) __SE_VECTORS(uint, uint)
__SE_VECTORS(longlong, long) __SE_VECTORS(ulonglong, ulong) __SE_VECTORS(float, float)
#ifndef __SE_NO_F64__
__SE_VECTORS(double, double)
#endif

#define __ldg(from) (*(from))
#define memcpy __se_memcpy
#define memset __se_memset
__SE_FN void* memcpy(void* to, const void* from, ulong bytes) {
    for (ulong i = 0; i < bytes; i++) ((char*)to)[i] = ((const char*)from)[i];
    return to;
}
__SE_FN void* memset(void* to, int byte, ulong bytes) {
    for (ulong i = 0; i < bytes; i++) ((char*)to)[i] = byte;
    return to;
}

// OpenCL C has no way to stop a kernel, so a failed assertion can only say so.
#define assert(condition) \
    ((condition) ? (void)0 : (void)printf("%s:%d: an assertion failed\n", __FILE__, __LINE__))
