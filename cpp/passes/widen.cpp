#include "passes/widen.h"

#include "ir/rewrite.h"

namespace vicinal::passes {

using namespace ir;

Function widen_halves(const Function& function) {
  Rewriter rewriter(function);
  Builder& builder = rewriter.builder();
  const auto narrowed = [](Expr x, DType dtype) {
    return x.is(Op::Cast) && x.arg(0).type().dtype == dtype && is_half(dtype) ? x.arg(0) : cast(x, dtype);
  };
  for (const Value value : function.values()) {
    rewriter.replace(value, [&](Node node, const Exprs& args) {
      const DType dtype = node.type.dtype;
      if (node.op == Op::Cast) {
        if (!is_half(dtype)) return cast(args[0], dtype);
        const Expr wide = cast(args[0], DType::F32);
        return node.ints.empty() ? cast(narrowed(wide, dtype), DType::F32) : wide;
      }
      if (!is_half(dtype)) return builder.copy(node, args);
      if (node.op == Op::Input) return cast(builder.add(node), DType::F32);
      node.type.dtype = DType::F32;
      return node.op == Op::Const ? builder.constant(node.type, node.number) : builder.copy(node, args);
    });
  }
  Exprs outputs;
  for (const Value output : function.outputs)
    outputs.push_back(narrowed(rewriter[output], function[output].type.dtype));
  return builder.finish(outputs);
}

}  // namespace vicinal::passes
