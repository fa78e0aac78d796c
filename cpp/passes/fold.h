// Local simplification, and one canonical form for later passes to match: gathers and reductions work on
// the narrowest rows, and views stand outside them and outside elementwise work.
// No rule changes a finite, infinite or NaN result, except for the sign of a zero.
#pragma once

#include "ir/builder.h"

namespace vicinal::passes {

ir::Function fold(const ir::Function& function);

/// The folded form of a node like `model` on `args`, which must be folded already.
ir::Expr folded(ir::Builder& builder, const ir::Node& model, const ir::Exprs& args);
/// The folded form of `x`, whose arguments must be folded already.
inline ir::Expr folded(ir::Expr x) { return folded(*x.builder, x.node(), x.args()); }

/// `model` in another domain: for moving a node across a gather or a reduction.
inline ir::Node moved(ir::Node model, ir::Domain domain) {
  model.type.domain = domain;
  return model;
}

}  // namespace vicinal::passes
