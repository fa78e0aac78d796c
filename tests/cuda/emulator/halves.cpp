// What `cvt.f32.f16` and `cvt.rn.f16.f32` compute.
#include <bit>

#include "prelude.h"

namespace emulator {

float widen_half(unsigned short bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }

unsigned short round_to_half(float value) {
  return std::bit_cast<unsigned short>(static_cast<_Float16>(value));
}

}  // namespace emulator
