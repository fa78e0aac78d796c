#include "passes/cse.h"

#include "ir/rewrite.h"

namespace vicinal::passes {

ir::Function eliminate_common_subexpressions(const ir::Function& function) {
  // The builder numbers values, so every pass that rebuilds a function does this on the way.
  return ir::rewrite(function, [](ir::Builder&, const ir::Node&, const ir::Exprs&) { return ir::Expr{}; });
}

}  // namespace vicinal::passes
