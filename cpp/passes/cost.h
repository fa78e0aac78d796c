// The cost model's units. Only ratios matter, and they are much the same on any current processor.
#pragma once

#include "ir/function.h"

namespace vicinal::passes {

inline constexpr int64_t kCacheLineBytes = 64;

/// The widest row that counts as a few scalars.
inline constexpr int64_t kNarrowElements = 16;

inline bool is_narrow(const ir::Type& type) { return type.elements() <= kNarrowElements; }

inline int64_t cache_lines_of(int64_t bytes) { return (bytes + kCacheLineBytes - 1) / kCacheLineBytes; }

/// Instructions that take as long as fetching one row from an unpredictable address.
inline int64_t scattered_access_cost(const ir::Type& type) {
  return 16 * (1 + cache_lines_of(type.row_bytes()));
}

/// The same for writing a row for each edge, to pages that are new.
inline int64_t storing_cost(const ir::Type& type) { return 2 * scattered_access_cost(type); }

/// Instructions that compute one row of `node`, with eight elements to a vector.
inline int64_t compute_cost(const ir::Function& function, const ir::Node& node) {
  int64_t elements = node.type.elements();
  if (is_row_reduction(node.op)) elements = function[node.args[0]].type.elements();
  if (is_matrix_product(node.op)) {
    elements = function[node.args[0]].type.elements() * node.type.shape.back();
  }
  return info(node.op).cost * ((elements + 7) / 8);
}

}  // namespace vicinal::passes
