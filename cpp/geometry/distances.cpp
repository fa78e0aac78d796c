#include "geometry/distances.h"

#include <cstring>

namespace vicinal::geometry {
namespace {

constexpr int64_t kLanes = 4;
using Reals = double __attribute__((vector_size(kLanes * sizeof(double))));
using Bits = int64_t __attribute__((vector_size(kLanes * sizeof(int64_t))));

}  // namespace

// Each lane adds its axes in order, so every clone gives the same bits.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
uint32_t
measure_block(const double* block, const double* query, int64_t dims, double bound, Distances& squared) {
  Reals sums[kBlockPoints / kLanes]{};
  for (int64_t axis = 0; axis < dims; ++axis) {
    for (Reals& sum : sums) {
      Reals offsets;
      std::memcpy(&offsets, block, sizeof(offsets));
      block += kLanes;
      offsets -= query[axis];
      sum += offsets * offsets;
    }
  }
  Bits within{};
  for (int64_t part = 0; part < kBlockPoints / kLanes; ++part) {
    const Reals sum = sums[part];
    std::memcpy(&squared[part * kLanes], &sum, sizeof(sum));
    within |= (sum <= bound) & (Bits{1, 2, 4, 8} << (part * kLanes));
  }
  return within[0] | within[1] | within[2] | within[3];
}

}  // namespace vicinal::geometry
