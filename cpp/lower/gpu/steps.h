// On a GPU the blocks of a stage are arrays in device memory, so each of its rounds is a kernel of its own,
// and each product between them is done by a kernel from the runtime's library.
#pragma once

#include <variant>

#include "ir/function.h"

namespace vicinal::lower::gpu {

/// A `multiply` or an `add_outer`, by the arrays that it names.
struct Product {
  ir::Op op;
  ir::Node result;
  ir::Node left;
  ir::Node right;
  bool is_by_key;
};

/// Takes what `build_loops` makes. Each function has one loop over the points.
std::vector<std::variant<ir::Function, Product>> cut_at_products(const ir::Function& function);

}  // namespace vicinal::lower::gpu
