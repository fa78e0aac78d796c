#include "passes/dead_code.h"

#include "ir/rewrite.h"

namespace vicinal::passes {

using namespace ir;

Function eliminate_dead_code(const Function& function) {
  Values roots = function.outputs;
  for (const Value value : function.values()) {
    if (function[value].op == Op::Input || has(function[value].op, kEffect)) roots.push_back(value);
  }
  const std::vector<bool> live = function.ancestors(roots);
  Rewriter rewriter(function);
  for (const Value value : function.values()) {
    if (live[value]) rewriter.copy(value);
  }
  return rewriter.finish();
}

}  // namespace vicinal::passes
