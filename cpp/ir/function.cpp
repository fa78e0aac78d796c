#include "ir/function.h"

#include <algorithm>

namespace vicinal::ir {

Values Function::inputs() const {
  Values found;
  for (const Value value : values()) {
    if (nodes[value].op == Op::Input) found.push_back(value);
  }
  std::ranges::sort(found, {}, [&](Value value) { return nodes[value].ints[0]; });
  return found;
}

std::vector<Values> Function::users() const {
  std::vector<Values> found(size());
  for (const Value value : values()) {
    for (const Value arg : nodes[value].args) found[arg].push_back(value);
  }
  return found;
}

}  // namespace vicinal::ir
