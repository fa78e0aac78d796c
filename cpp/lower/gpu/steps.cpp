#include "lower/gpu/steps.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

/// The statements from `begin` to `end`, with the values that they need from before.
Function part_of(const Function& function, Value begin, Value end) {
  Values statements;
  for (Value value = begin; value < end; ++value) {
    if (has(function[value].op, kEffect)) statements.push_back(value);
  }
  const std::vector<bool> needed = function.ancestors(statements);
  Rewriter rewriter(function);
  for (const Value value : function.values()) {
    if (needed[value]) rewriter.copy(value);
  }
  return rewriter.finish();
}

}  // namespace

std::vector<std::variant<Function, Product>> cut_at_products(const Function& function) {
  std::vector<std::variant<Function, Product>> steps;
  for (Value value = 0; value < function.size(); ++value) {
    const Node& node = function[value];
    if (node.op == Op::Multiply || node.op == Op::AddOuter) {
      steps.emplace_back(Product{node.op, function[node.args[0]], function[node.args[1]],
                                 function[node.args[2]], node.map == Map::Key});
    } else if (node.op == Op::For) {
      // A loop's shares of shared sums are written after it. Any other statement outside the loops only
      // clears a block for `add_outer`, which the library's does for itself.
      const Value begin = value;
      value = end_of(function, begin);
      for (Value next = value + 1; next < function.size(); ++next) {
        if (!has(function[next].op, kEffect)) continue;
        if (function[next].op != Op::Write || function[function[next].args[0]].op != Op::Partial) break;
        value = next;
      }
      Function part = part_of(function, begin, value + 1);
      if (std::ranges::count(part.nodes, Op::Write, &Node::op) > 0) steps.emplace_back(std::move(part));
    }
  }
  return steps;
}

}  // namespace vicinal::lower::gpu
