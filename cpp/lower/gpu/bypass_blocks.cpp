#include "lower/gpu/bypass_blocks.h"

#include <algorithm>
#include <map>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

/// The buffer that stands in for a block, and the write that copied between them.
struct Bypass {
  Value buffer;
  Value copy;
};

std::map<Value, Bypass> find_bypasses(const Function& function) {
  // A traversal's rows are looked up, so only a loop over all points has its counter for a row.
  const auto is_at_point = [&](const Node& access, Op kind) {
    return function[access.args[0]].op == kind && function[access.args[1]].op == Op::For;
  };
  const auto is_product = [&](Value block) {
    return std::ranges::any_of(
        function.nodes, [&](const Node& node) { return node.op == Op::Multiply && node.args[0] == block; });
  };
  std::map<Value, Bypass> bypasses;
  for (const Value value : function.values()) {
    const Node& to = function[value];
    if (to.op != Op::Write || function[to.args[2]].op != Op::Read) continue;
    const Node& from = function[to.args[2]];
    if (is_at_point(from, Op::Input) && function[to.args[0]].op == Op::Block)
      bypasses.emplace(to.args[0], Bypass{from.args[0], value});
    if (is_at_point(to, Op::Output) && is_product(from.args[0]))
      bypasses.emplace(from.args[0], Bypass{to.args[0], value});
  }
  return bypasses;
}

}  // namespace

Function bypass_blocks(const Function& function) {
  const std::map<Value, Bypass> bypasses = find_bypasses(function);
  Rewriter rewriter(function);
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (bypasses.contains(value)) {
      rewriter[value] = rewriter.copy(bypasses.at(value).buffer);
    } else if (node.op == Op::Read && bypasses.contains(node.args[0])) {
      // The block's row is the point less the first.
      rewriter.replace(value, [](const Node&, const Exprs& args) { return read(args[0], args[1].arg(0)); });
    } else if (std::ranges::count(std::views::values(bypasses), value, &Bypass::copy) == 0) {
      rewriter.copy(value);
    }
  }
  return rewriter.finish();
}

}  // namespace vicinal::lower::gpu
