#include "plan/walk.h"

#include "passes/cost.h"

namespace vicinal::plan {

using namespace ir;

Walk walk_by_key(const Function& function, const Node& node) {
  const Node& table = is_reduction(node.op) ? node : function[node.args[node.args.size() - 2]];
  return {table.type.domain, Map::Key, function[node.args.back()].type.domain, node.args.back()};
}

bool Walk::follows(const Function& function, const Node& node) const {
  return is_traversal() && node.map == map && (map != Map::Key || walk_by_key(function, node) == *this);
}

bool Walk::reads_from_memory(const Function& function, const Node& node, size_t index) const {
  if (node.op == Op::Scatter || (node.op == Op::Product && index == 1)) return true;
  // The runtime sorts the edges by their keys.
  if (follows(function, node)) return map == Map::Key && index + 1 == node.args.size();
  if (node.op != Op::Gather || index != 0) return false;
  // Any stage can compute a few shared scalars for itself.
  return node.map != Map::All || !passes::is_narrow(node.type);
}

}  // namespace vicinal::plan
