// What every generated kernel may use. NVRTC is given no headers.

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];
};

// Floats of 16 bits are only ever converted, so they are held as their bits.
#ifdef __CUDACC_RTC__
__device__ __forceinline__ float half_to_float(unsigned short x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
  return result;
}

__device__ __forceinline__ unsigned short float_to_half(float x) {
  unsigned short result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}
#endif

__device__ __forceinline__ float bfloat_to_float(unsigned short x) {
  return __int_as_float(static_cast<int>(static_cast<unsigned>(x) << 16));
}

// To the nearest, and on a tie to the even one.
__device__ __forceinline__ unsigned short float_to_bfloat(float x) {
  const unsigned bits = __float_as_int(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The two divisors for which C++ leaves a quotient undefined never reach the division.
template <typename T>
__device__ __forceinline__ T divide(T a, T b) {
  return b == 0 ? 0 : b == -1 ? static_cast<T>(0ULL - a) : a / b;
}
