// A number that the host gives as an f64 to every variant, such as an epsilon.
#pragma once
#include "../types.cuh"

#ifdef __SE_NO_F64__
typedef unsigned long long setting;
__device__ inline real real_of(setting x) { return __se_double_bits_to_float(x); }
#else
typedef double setting;
__device__ inline real real_of(setting x) { return (real)x; }
#endif
