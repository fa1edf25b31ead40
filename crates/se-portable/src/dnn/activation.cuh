// The activation functions and their derivatives.
#pragma once
#include "setting.cuh"

// The numbers of `Fields::activation` in launches.rs.
enum { IDENTITY, RELU, RELU6, LEAKY_RELU, ELU, SIGMOID, TANH, GELU, GELU_TANH, SILU };

typedef struct {
    index_t mode;
    setting parameter;
} Activation;

__device__ inline real logistic(real x) { return 1 / (1 + MATH(exp)(-x)); }

// The normal distribution's probability up to x. `erfc` keeps the digits of the left tail.
__device__ inline real normal(real x) { return MATH(erfc)(x * (real)-0.70710678118654752440) / 2; }

// GELU's approximation is x times the logistic function of x (LINEAR + CUBIC x²).
#define LINEAR ((real)1.59576912160573071176)
#define CUBIC ((real)(1.59576912160573071176 * 0.044715))

// A product in which a factor that has vanished outweighs one that has overflowed.
__device__ inline real fading(real factor, real x) { return factor == 0 ? 0 : factor * x; }

__device__ inline real activate(Activation f, real x) {
    switch ((int)f.mode) {
        case RELU: return x < 0 ? 0 : x;
        case RELU6: return x < 0 ? 0 : x > 6 ? 6 : x;
        case LEAKY_RELU: return x > 0 ? x : real_of(f.parameter) * x;
        case ELU: return x > 0 ? x : real_of(f.parameter) * MATH(expm1)(x);
        case SIGMOID: return logistic(x);
        case TANH: return MATH(tanh)(x);
        case GELU: return fading(normal(x), x);
        case GELU_TANH: return fading(logistic(x * (LINEAR + CUBIC * x * x)), x);
        case SILU: return fading(logistic(x), x);
        default: return x;
    }
}

__device__ inline real derivative(Activation f, real x) {
    real u = f.mode == GELU_TANH ? x * (LINEAR + CUBIC * x * x) : x;
    real growth = f.mode == GELU_TANH ? x * (LINEAR + 3 * CUBIC * x * x) : x;
    switch ((int)f.mode) {
        case RELU: return x > 0 ? 1 : 0;
        case RELU6: return x > 0 && x < 6 ? 1 : 0;
        case LEAKY_RELU: return x > 0 ? 1 : real_of(f.parameter);
        case ELU: return x > 0 ? 1 : real_of(f.parameter) * MATH(exp)(x);
        case SIGMOID: return logistic(x) * logistic(-x);
        case TANH: return 4 * logistic(2 * x) * logistic(-2 * x);
        case GELU:
            return normal(x) + fading((real)0.39894228040143267794 * MATH(exp)(x * x / -2), x);
        case GELU_TANH:
        case SILU: return logistic(u) + fading(logistic(u) * logistic(-u), growth);
        default: return 1;
    }
}
