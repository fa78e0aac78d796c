#include "passes/fuse_dots.h"

#include "ir/rewrite.h"

namespace vicinal::passes {

using namespace ir;

Function fuse_dots(const Function& function) {
  return rewrite(function, [](Builder& builder, const Node& node, const Exprs& args) {
    const bool fuses = node.op == Op::RowSum && args[0].is(Op::Mul) && is_float(node.type.dtype);
    return fuses ? builder.add(Op::RowDot, node.type, args[0].args(), node.ints) : Expr{};
  });
}

}  // namespace vicinal::passes
