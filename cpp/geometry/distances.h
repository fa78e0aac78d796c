#pragma once

#include <array>
#include <cstdint>

namespace vicinal::geometry {

/// Points are stored in blocks of this many, axis by axis, so that one vector holds a coordinate of several.
inline constexpr int64_t kBlockPoints = 16;

using Distances = std::array<double, kBlockPoints>;

/// The squared distance from `query` to each point of a block. Returns a bit for each that is at most
/// `bound`.
uint32_t measure_block(const double* block, const double* query, int64_t dims, double bound,
                       Distances& squared);

}  // namespace vicinal::geometry
