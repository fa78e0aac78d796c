#include "lower/stream.h"

#include <set>

#include "ir/rewrite.h"
#include "lower/loops.h"
#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

/// The narrowest vector that can be streamed.
constexpr int64_t kLeastBytes = 16;

bool is_streamable(const Function& function, const Node& store) {
  const Type& vector = function[store.args[2]].type;
  const int64_t lanes = vector.elements();
  return vector.row_bytes() % kLeastBytes == 0 && passes::kCacheLineBytes % vector.row_bytes() == 0 &&
         store.ints[1] == 1 && store.ints[0] % lanes == 0 && is_multiple(function, store.args[1], lanes);
}

}  // namespace

Function stream_outputs(const Function& function) {
  std::set<Value> streamed;
  for (const Value value : function.values()) {
    const Node& node = function[value];
    if (node.op == Op::Output && node.type.row_bytes() % passes::kCacheLineBytes == 0) streamed.insert(value);
    if (node.op == Op::Load || (node.op == Op::Store && !is_streamable(function, node)))
      streamed.erase(node.args[0]);
  }
  return rewrite(function, [&](Builder& builder, const Node& node, const Exprs& args) {
    if ((node.op != Op::Store && node.op != Op::Prefetch) || !streamed.contains(node.args[0])) return Expr{};
    return node.op == Op::Store ? builder.add(Op::Stream, {}, args, node.ints) : args[0];
  });
}

}  // namespace vicinal::lower
