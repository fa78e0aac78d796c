#include "lower/invariants.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace vicinal::lower {

using namespace ir;

Function hoist_invariants(const Function& function) {
  // The nodes of each open region. An inner one joins its parent only when it ends, after what left it.
  std::vector<Values> regions(1);
  std::vector<size_t> depth(function.size());
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (has(node.op, kOpens)) regions.emplace_back();
    if (is_pure(function, node)) {
      for (const Value arg : node.args) depth[value] = std::max(depth[value], depth[arg]);
    } else {
      depth[value] = regions.size() - 1;
    }
    regions[depth[value]].push_back(value);
    if (node.op == Op::End) {
      const Values closed = std::move(regions.back());
      regions.pop_back();
      regions.back().insert(regions.back().end(), closed.begin(), closed.end());
    }
  }
  Rewriter rewriter(function);
  for (const Value value : regions[0]) rewriter.copy(value);
  return rewriter.finish();
}

}  // namespace vicinal::lower
