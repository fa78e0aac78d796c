#pragma once

#include <cstdint>

namespace vicinal::sampling {

/// SplitMix64 (Steele, Lea and Flood 2014). Each item of a sample has a stream of its own, so the sample
/// does not depend on which thread draws what.
class Random {
 public:
  Random() = default;
  Random(uint64_t seed, uint64_t stream) : state_(mixed(seed + stream * kStep)) {}

  /// Uniform in [0, limit), by Lemire's method (2019), which hardly ever divides.
  int64_t below(int64_t limit) {
    const auto range = static_cast<uint64_t>(limit);
    while (true) {
      const __uint128_t product = static_cast<__uint128_t>(next()) * range;
      const auto rest = static_cast<uint64_t>(product);
      if (rest >= range || rest >= -range % range) return static_cast<int64_t>(product >> 64U);
    }
  }

  /// Uniform in [0, 1).
  double fraction() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31U);
  }
  uint64_t next() { return mixed(state_ += kStep); }

  uint64_t state_ = 0;
};

}  // namespace vicinal::sampling
