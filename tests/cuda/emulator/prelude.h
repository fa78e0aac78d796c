// Goes before CUDA source, so that a host compiler accepts it. It has only what generated kernels use.
#pragma once

#include "machine.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// Blocks run one at a time, so they can all use the same arrays.
#define __shared__ static

#define threadIdx (emulator::position.thread)
#define blockIdx (emulator::position.block)
#define blockDim (emulator::position.block_size)
#define gridDim (emulator::position.grid_size)

#define __syncwarp(mask) emulator::sync_warp(mask, __LINE__)
#define __syncthreads() emulator::sync_block(__LINE__)

#define __float2int_rz(x) static_cast<int>(x)
#define __float2ll_rz(x) static_cast<long long>(x)
#define __double2int_rz(x) static_cast<int>(x)
#define __double2ll_rz(x) static_cast<long long>(x)
#define __float_as_int(x) __builtin_bit_cast(int, static_cast<float>(x))
#define __int_as_float(x) __builtin_bit_cast(float, static_cast<int>(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, static_cast<double>(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, static_cast<long long>(x))

#define half_to_float emulator::widen_half
#define float_to_half emulator::round_to_half

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, int line = __builtin_LINE()) {
  union {
    unsigned long long bits;
    T value;
  } word{};
  word.value = value;
  word.bits = emulator::shuffle(mask, word.bits, source, width, line);
  return word.value;
}

// Parsing <cmath> would take longer than compiling most kernels.
#define EMULATOR_UNARY(name) \
  float name##f(float);      \
  double name(double);
#define EMULATOR_BINARY(name)  \
  float name##f(float, float); \
  double name(double, double);
extern "C" {
EMULATOR_UNARY(acos)
EMULATOR_UNARY(asin)
EMULATOR_UNARY(atan)
EMULATOR_UNARY(ceil)
EMULATOR_UNARY(cos)
EMULATOR_UNARY(cosh)
EMULATOR_UNARY(erf)
EMULATOR_UNARY(exp)
EMULATOR_UNARY(expm1)
EMULATOR_UNARY(fabs)
EMULATOR_UNARY(floor)
EMULATOR_UNARY(log)
EMULATOR_UNARY(log1p)
EMULATOR_UNARY(nearbyint)
EMULATOR_UNARY(rint)
EMULATOR_UNARY(sin)
EMULATOR_UNARY(sinh)
EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(tan)
EMULATOR_UNARY(tanh)
EMULATOR_UNARY(trunc)
EMULATOR_BINARY(atan2)
EMULATOR_BINARY(copysign)
EMULATOR_BINARY(fmax)
EMULATOR_BINARY(fmin)
EMULATOR_BINARY(fmod)
EMULATOR_BINARY(pow)
float fmaf(float, float, float);
double fma(double, double, double);

// The linker puts these around the variables that start as zeros, and only `__shared__` ones do.
[[gnu::visibility("hidden")]] extern char __bss_start[], _end[];
}

namespace emulator {

/// Becomes whatever type a kernel's parameter has.
struct Argument {
  void* address;

  template <typename T>
  operator T() const {
    static_assert(sizeof(T) == 8);
    return *static_cast<T*>(address);
  }
};

}  // namespace emulator
