#include "plan/regime.h"

#include <unistd.h>

#include <algorithm>

namespace vicinal::plan {
namespace {

constexpr int64_t kDenseDegree = 32;
constexpr int64_t kNarrowVertexBytes = 32;
// Some systems do not say, and a server's last cache is shared with other programs.
const int64_t kOwnCacheBytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1 << 19);
const int64_t kSharedCacheBytes = std::clamp<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 1 << 23, 1 << 25);

}  // namespace

int64_t vertex_bytes_of(const ir::Function& function) {
  int64_t bytes = 0;
  for (const ir::Value input : function.inputs()) {
    const ir::Type& type = function[input].type;
    if (type.domain == ir::Domain::Vertex || type.domain == ir::Domain::Source) bytes += type.row_bytes();
  }
  return bytes;
}

Regime regime_of(int64_t vertex_bytes, int64_t vertices, int64_t edges) {
  const int64_t bytes = vertex_bytes * vertices;
  if (edges >= kDenseDegree * vertices && bytes > kOwnCacheBytes) return Regime::Dense;
  if (bytes > kSharedCacheBytes / 2) return Regime::Sparse;
  return vertex_bytes <= kNarrowVertexBytes ? Regime::Narrow : Regime::Cached;
}

Schedule default_schedule(Regime regime) {
  // The processor runs far enough ahead of such short loops by itself.
  if (regime == Regime::Narrow) return {.order = Order::Adaptive, .prefetches = false};
  if (regime == Regime::Cached) return {};
  return {.packs_tiles = regime == Regime::Dense,
          .order = Order::Adaptive,
          .packs_fields = true,
          .streams = regime == Regime::Sparse,
          .scatters_to_winners = regime == Regime::Dense};
}

}  // namespace vicinal::plan
