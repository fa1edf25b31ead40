// CUDA's names for what OpenCL C has under overloaded ones. The fast forms are the accurate ones.
#define __SE_1(name, own) __SE_FN float name(float x) { return own(x); }
#define __SE_2(name, own) __SE_FN float name(float x, float y) { return own(x, y); }
// A driver may define its functions' names as macros, so they are pasted before they are expanded.
#define __SE_UNARY(name) __SE_1(name##f, name)
#define __SE_BINARY(name) __SE_2(name##f, name)
__SE_UNARY(acos) __SE_UNARY(acosh) __SE_UNARY(asin) __SE_UNARY(asinh) __SE_UNARY(atan)
__SE_UNARY(atanh) __SE_UNARY(cbrt) __SE_UNARY(ceil) __SE_UNARY(cos) __SE_UNARY(cosh)
__SE_UNARY(cospi) __SE_UNARY(erf) __SE_UNARY(erfc) __SE_UNARY(exp) __SE_UNARY(exp10)
__SE_UNARY(exp2) __SE_UNARY(expm1) __SE_UNARY(fabs) __SE_UNARY(floor) __SE_UNARY(lgamma)
__SE_UNARY(log) __SE_UNARY(log10) __SE_UNARY(log1p) __SE_UNARY(log2) __SE_UNARY(logb)
__SE_UNARY(rint) __SE_UNARY(round) __SE_UNARY(rsqrt) __SE_UNARY(sin) __SE_UNARY(sinh)
__SE_UNARY(sinpi) __SE_UNARY(sqrt) __SE_UNARY(tan) __SE_UNARY(tanh) __SE_UNARY(tgamma)
__SE_UNARY(trunc)
__SE_BINARY(atan2) __SE_BINARY(copysign) __SE_BINARY(fdim) __SE_BINARY(fmax) __SE_BINARY(fmin)
__SE_BINARY(fmod) __SE_BINARY(hypot) __SE_BINARY(nextafter) __SE_BINARY(pow) __SE_BINARY(remainder)
__SE_1(nearbyintf, rint) __SE_1(__expf, exp) __SE_1(__exp10f, exp10) __SE_1(__logf, log)
__SE_1(__log2f, log2) __SE_1(__log10f, log10) __SE_1(__sinf, sin) __SE_1(__cosf, cos)
__SE_1(__tanf, tan) __SE_1(__tanhf, tanh) __SE_1(__fsqrt_rn, sqrt) __SE_1(__frsqrt_rn, rsqrt)
__SE_1(__frcp_rn, 1 /) __SE_2(__powf, pow)
__SE_FN float fmaf(float x, float y, float z) { return fma(x, y, z); }
__SE_FN float ldexpf(float x, int power) { return ldexp(x, power); }
__SE_FN float frexpf(float x, int* power) { int p; x = frexp(x, &p); *power = p; return x; }
__SE_FN float modff(float x, float* whole) { float w; x = modf(x, &w); *whole = w; return x; }
__SE_FN float normcdff(float x) { return erfc(x * -M_SQRT1_2_F) / 2; }
__SE_FN float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }
__SE_FN float __fdividef(float x, float y) { return x / y; }
__SE_FN float __fadd_rn(float x, float y) { return x + y; }
__SE_FN float __fsub_rn(float x, float y) { return x - y; }
__SE_FN float __fmul_rn(float x, float y) { return x * y; }
__SE_FN void sincosf(float x, float* sine, float* cosine) { *sine = sin(x), *cosine = cos(x); }
__SE_FN void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
__SE_FN long lrintf(float x) { return convert_long_sat_rte(x); }
__SE_FN long lroundf(float x) { return convert_long_sat(round(x)); }
#define __fdiv_rn __fdividef
#define __fmaf_rn fmaf
#define __sincosf sincosf
#define scalbnf ldexpf
#define llrintf lrintf
#define llroundf lroundf

// The translation sends calls here that may mix types.
#define __SE_MIXED(name, a, b) name((__typeof__((a) + (b)))(a), (__typeof__((a) + (b)))(b))
#define __se_atan2(a, b) __SE_MIXED(atan2, a, b)
#define __se_copysign(a, b) __SE_MIXED(copysign, a, b)
#define __se_fmax(a, b) __SE_MIXED(fmax, a, b)
#define __se_fmin(a, b) __SE_MIXED(fmin, a, b)
#define __se_fmod(a, b) __SE_MIXED(fmod, a, b)
#define __se_hypot(a, b) __SE_MIXED(hypot, a, b)
#define __se_pow(a, b) __SE_MIXED(pow, a, b)
#define __se_max(a, b) __SE_MIXED(__se_greater, a, b)
#define __se_min(a, b) __SE_MIXED(__se_lesser, a, b)
#define __SE_ORDERED(T, greater, lesser, size)                \
    __SE_ANY T __se_greater(T a, T b) { return greater(a, b); } \
    __SE_ANY T __se_lesser(T a, T b) { return lesser(a, b); }   \
    __SE_ANY T __se_abs(T a) { return size(a); }
__SE_ORDERED(int, max, min, abs) __SE_ORDERED(uint, max, min, abs)
__SE_ORDERED(long, max, min, abs) __SE_ORDERED(ulong, max, min, abs)
__SE_ORDERED(float, fmax, fmin, fabs)
__SE_ANY void __se_sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
#define llabs __se_abs

__SE_FN int __float_as_int(float x) { return as_int(x); }
__SE_FN uint __float_as_uint(float x) { return as_uint(x); }
__SE_FN float __int_as_float(int x) { return as_float(x); }
__SE_FN float __uint_as_float(uint x) { return as_float(x); }
#define __SE_ROUNDED(mode, own)                                                    \
    __SE_FN int __float2int_##mode(float x) { return convert_int_sat_##own(x); }   \
    __SE_FN uint __float2uint_##mode(float x) { return convert_uint_sat_##own(x); } \
    __SE_FN float __int2float_##mode(int x) { return convert_float_##own(x); }     \
    __SE_FN float __uint2float_##mode(uint x) { return convert_float_##own(x); }
__SE_ROUNDED(rn, rte) __SE_ROUNDED(rz, rtz) __SE_ROUNDED(ru, rtp) __SE_ROUNDED(rd, rtn)

__SE_FN int __popc(uint x) { return popcount(x); }
__SE_FN int __popcll(ulong x) { return popcount(x); }
__SE_FN int __clz(int x) { return clz(x); }
__SE_FN int __clzll(long x) { return clz(x); }
__SE_FN int __ffs(uint x) { return 32 - clz(x & -x); }
__SE_FN int __ffsll(ulong x) { return 64 - clz(x & -x); }
__SE_FN int __mulhi(int a, int b) { return mul_hi(a, b); }
__SE_FN uint __umulhi(uint a, uint b) { return mul_hi(a, b); }
__SE_FN long __mul64hi(long a, long b) { return mul_hi(a, b); }
__SE_FN ulong __umul64hi(ulong a, ulong b) { return mul_hi(a, b); }
__SE_FN uint __brev(uint x) {
    uint reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}

#ifdef __SE_NO_F64__
// The float nearest to the double that has these bits.
__SE_FN float __se_double_bits_to_float(ulong bits) {
    int exponent = bits >> 52 & 0x7ff;
    ulong fraction = bits & 0xfffffffffffffUL;
    float size = exponent == 0x7ff && fraction ? NAN : ldexp((float)(fraction | 1UL << 52), exponent - 1075);
    return bits >> 63 ? -size : size;
}
#else
__SE_ORDERED(double, fmax, fmin, fabs)
__SE_ANY void __se_sincos(double x, double* sine, double* cosine) { *sine = sin(x), *cosine = cos(x); }
__SE_FN long __double_as_longlong(double x) { return as_long(x); }
__SE_FN double __longlong_as_double(long x) { return as_double(x); }
__SE_FN float __double2float_rn(double x) { return x; }
#endif
