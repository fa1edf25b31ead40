// <cuda_fp16.h> and <cuda_bf16.h>, as far as C can say them. Every device can store these types and
// convert them. Only a `__half` has operators, and only where the device computes in it.
// Clang has the name as a keyword.
#define __half __se_half
#ifdef __SE_F16__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half __half;
__SE_FN ushort __half_as_ushort(__half a) { return as_ushort(a); }
__SE_FN __half __ushort_as_half(ushort a) { return as_half(a); }
#else
typedef struct { ushort __bits; } __half;
__SE_FN ushort __half_as_ushort(__half a) { return a.__bits; }
__SE_FN __half __ushort_as_half(ushort a) { return (__half){a}; }
#endif
__SE_FN float __half2float(__half a) {
    ushort bits = __half_as_ushort(a);
    return vload_half(0, (const __private half*)&bits);
}
__SE_FN __half __float2half(float a) {
    ushort bits;
    vstore_half_rte(a, 0, (__private half*)&bits);
    return __ushort_as_half(bits);
}

typedef struct { ushort __bits; } __nv_bfloat16;
__SE_FN ushort __bfloat16_as_ushort(__nv_bfloat16 a) { return a.__bits; }
__SE_FN __nv_bfloat16 __ushort_as_bfloat16(ushort a) { return (__nv_bfloat16){a}; }
__SE_FN float __bfloat162float(__nv_bfloat16 a) { return as_float((uint)a.__bits << 16); }
__SE_FN __nv_bfloat16 __float2bfloat16(float a) {
    uint bits = as_uint(a);
    bits = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __ushort_as_bfloat16(bits);
}

// Arithmetic is done in float, which has over twice the digits, so rounding twice is harmless.
#define __SE_IN_FLOAT(T, kind, name, expression)             \
    __SE_ANY T name(T first, T second) {                     \
        float a = __##kind##2float(first), b = __##kind##2float(second); \
        return __float2##kind(expression);                   \
    }
#define __SE_COMPARED(T, kind, name, sign) \
    __SE_ANY bool name(T a, T b) { return __##kind##2float(a) sign __##kind##2float(b); }
#define __SE_FLOAT16(T, kind)                                                                     \
    typedef struct __attribute__((aligned(4))) { T x, y; } T##2;                                  \
    __SE_FN T __float2##kind##_rn(float a) { return __float2##kind(a); }                          \
    __SE_FN T##2 __floats2##kind##2_rn(float a, float b) {                                        \
        return (T##2){__float2##kind(a), __float2##kind(b)};                                      \
    }                                                                                             \
    __SE_FN float2 __##kind##22float2(T##2 a) {                                                   \
        return (float2)(__##kind##2float(a.x), __##kind##2float(a.y));                            \
    }                                                                                             \
    __SE_IN_FLOAT(T, kind, __hadd, a + b) __SE_IN_FLOAT(T, kind, __hsub, a - b)                   \
    __SE_IN_FLOAT(T, kind, __hmul, a * b) __SE_IN_FLOAT(T, kind, __hdiv, a / b)                   \
    __SE_IN_FLOAT(T, kind, __hmax, fmax(a, b)) __SE_IN_FLOAT(T, kind, __hmin, fmin(a, b))         \
    __SE_COMPARED(T, kind, __heq, ==) __SE_COMPARED(T, kind, __hlt, <)                            \
    __SE_COMPARED(T, kind, __hle, <=) __SE_COMPARED(T, kind, __hgt, >)                            \
    __SE_COMPARED(T, kind, __hge, >=)                                                             \
    __SE_ANY T __hfma(T a, T b, T c) {                                                            \
        return __float2##kind(fma(__##kind##2float(a), __##kind##2float(b), __##kind##2float(c))); \
    }                                                                                             \
    __SE_ANY T __hneg(T a) { return __ushort_as_##kind(__##kind##_as_ushort(a) ^ 0x8000); }       \
    __SE_ANY T __habs(T a) { return __ushort_as_##kind(__##kind##_as_ushort(a) & 0x7fff); }       \
    __SE_ANY bool __hisnan(T a) { return isnan(__##kind##2float(a)); }
__SE_FLOAT16(__half, half)
__SE_FLOAT16(__nv_bfloat16, bfloat16)
typedef __half se__half;
typedef __half2 se__half2;
typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;
