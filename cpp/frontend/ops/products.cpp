// Products of vectors. The IR has no contraction, so products of matrices are refused.
#include <algorithm>

#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

Exprs promoted(Context& context, Expr a, Expr b) {
  const Tensors operands{{a}, {b}};
  const DType dtype = result_dtype(context, operands);
  if (dtype == DType::Bool) refuse("a product needs numbers, not booleans; convert them with `.float()`");
  return unify(context, operands, dtype);
}

Value refuse_contraction(Call& call) {
  refuse(
      "kernels do not compile matrix products such as `{}`; apply the matrix to the whole tensor before or "
      "after the kernel, as in `kernel(g, x @ W)`",
      call.operation.name == "operator.matmul" ? "@" : call.operation.name);
}

Value dot(Call& call) {
  const Expr a = call.tensor();
  const Expr b = call.tensor("other");
  if (a.type().shape.size() != 1 || a.type().shape != b.type().shape) {
    refuse(
        "a dot product needs two vectors of one length, but the shapes are {} and {}; "
        "write `(a * b).sum(-1)` for one along the last axis",
        show(a.type().shape), show(b.type().shape));
  }
  const Exprs x = promoted(call.context, a, b);
  return reshape(row_reduce(Op::RowSum, x[0] * x[1], 0), {});
}

Value matmul(Call& call) {
  const bool on_matrices =
      call.tensor().type().shape.size() > 1 || call.tensor("other").type().shape.size() > 1;
  return on_matrices ? refuse_contraction(call) : dot(call);
}

Value outer(Call& call) {
  const Expr a = call.tensor();
  const Expr b = call.tensor("vec2");
  if (a.type().shape.size() != 1 || b.type().shape.size() != 1) {
    refuse("`outer` needs two vectors, but the shapes are {} and {}", show(a.type().shape),
           show(b.type().shape));
  }
  const Exprs x = promoted(call.context, unsqueeze(a, 1), b);
  return x[0] * x[1];
}

Value cross(Call& call) {
  const Exprs x = promoted(call.context, call.tensor(), call.tensor("other"));
  const Shape& shape = x[0].type().shape;
  const int64_t axis =
      call.has("dim") ? call.axis("dim", shape.size()) : std::ranges::find(shape, 3) - shape.begin();
  if (axis == std::ssize(shape) || shape[axis] != 3)
    refuse("`cross` needs an axis of length 3, but the shape is {}", show(shape));
  const auto turned = [&](Expr v, int64_t by) {
    return ir::concat({slice(v, axis, by, 3 - by), slice(v, axis, 0, by)}, axis);
  };
  return turned(x[0], 1) * turned(x[1], 2) - turned(x[0], 2) * turned(x[1], 1);
}

}  // namespace

void define_products(Table& table) {
  table.define("dot", "input, other", dot);
  table.define("matmul operator.matmul", "input, other", matmul);
  table.define("outer", "input, vec2", outer);
  table.define("cross", "input, other, dim=None", cross);
  table.define("torch.linalg.cross", "input, other, *, dim=-1", cross);
  table.define("mm mv bmm torch.einsum F.linear F.bilinear", "*operands, **options", refuse_contraction);
}

}  // namespace vicinal::frontend
