// Products of vectors and matrices.
#include <algorithm>

#include "frontend/convert.h"
#include "frontend/ops/contraction.h"
#include "frontend/ops/equation.h"
#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

Exprs promoted(Context& context, Expr a, Expr b) {
  const Tensors operands{{a}, {b}};
  const DType dtype = result_dtype(context, operands);
  if (dtype == DType::Bool) refuse("a product needs numbers, not booleans; convert them with `.float()`");
  return unify(context, operands, dtype);
}

/// `x` with `last` as the labels of its last axes, and the others as axes that broadcast.
Factor batched(Expr x, const Ints& last) {
  Factor factor{x, broadcast_labels(std::ssize(x.type().shape) - std::ssize(last))};
  factor.labels.insert(factor.labels.end(), last.begin(), last.end());
  return factor;
}

Expr matrix_product(Context& context, Expr a, Expr b) {
  const Shape& left = a.type().shape;
  const Shape& right = b.type().shape;
  if (left.empty() || right.empty())
    refuse("a matrix product needs axes, but the shapes are {} and {}; use `*` for a 0-d tensor", show(left),
           show(right));
  if (left.back() != right[right.size() - std::min<size_t>(right.size(), 2)]) {
    refuse("the shapes {} and {} cannot be multiplied; make their inner lengths equal, perhaps with `.T`",
           show(left), show(right));
  }
  Ints result = broadcast_labels(std::max(std::ssize(left), std::ssize(right)) - 2);
  if (left.size() > 1) result.push_back('m');
  if (right.size() > 1) result.push_back('n');
  return contract(context,
                  {batched(a, left.size() > 1 ? Ints{'m', 'k'} : Ints{'k'}),
                   batched(b, right.size() > 1 ? Ints{'k', 'n'} : Ints{'k'})},
                  result);
}

Value matmul(Call& call) { return matrix_product(call.context, call.tensor(), call.tensor("other")); }

/// `dot`, `mv`, `mm` and `bmm`, which do not broadcast.
Implementation product_of_ranks(size_t left, size_t right) {
  return [=](Call& call) -> Value {
    const Expr a = call.tensor();
    const Expr b = call.tensor(call.operation.signature[1].name);
    const Shape& first = a.type().shape;
    const Shape& second = b.type().shape;
    if (first.size() != left || second.size() != right || (left == 3 && first[0] != second[0])) {
      refuse(
          "`{}` needs {} and {} axes and does not broadcast, but the shapes are {} and {}; use `@`, or `(a * "
          "b).sum(-1)`",
          call.operation.name, left, right, show(first), show(second));
    }
    return matrix_product(call.context, a, b);
  };
}

Expr with_bias(const Call& call, Expr x) {
  if (!call.has("bias")) return x;
  const Exprs pair = promoted(call.context, x, call.tensor("bias"));
  return pair[0] + pair[1];
}

Value linear(Call& call) {
  const Expr x = call.tensor();
  const Expr weight = call.tensor("weight");
  const Shape& shape = weight.type().shape;
  if (x.type().shape.empty() || shape.empty() || shape.size() > 2 || shape.back() != x.type().shape.back()) {
    refuse(
        "a weight of shape {} does not fit an input of shape {}; make their last axes equal, and use "
        "`unsqueeze(0)` on a 0-d input",
        show(shape), show(x.type().shape));
  }
  return with_bias(call,
                   matrix_product(call.context, x, shape.size() == 2 ? permute(weight, {1, 0}) : weight));
}

Value bilinear(Call& call) {
  const Exprs operands{call.tensor("input1"), call.tensor("weight"), call.tensor("input2")};
  return with_bias(call, sum_products(call.context, "...i,oij,...j->...o", operands));
}

Value einsum(Call& call) {
  const auto* equation = call["equation"].as<std::string>();
  if (equation == nullptr)
    refuse("`einsum` needs an equation first, not {}; write one such as \"i,ij->j\"", show(call["equation"]));
  Values given = items_of(call.context, call["operands"]);
  if (given.size() == 1 && given[0].is<Collection*>()) given = items_of(call.context, given[0]);
  Exprs operands;
  for (const Value& each : given) {
    if (!usable(each).is_tensor())
      refuse("`einsum` multiplies tensors, not {}; use `*` for a number", show(each));
    operands.push_back(to_operand(call.context, each).expr);
  }
  return sum_products(call.context, *equation, operands);
}

Value outer(Call& call) {
  const Expr a = call.tensor();
  const Expr b = call.tensor("vec2");
  if (a.type().shape.size() != 1 || b.type().shape.size() != 1) {
    refuse("`outer` needs two vectors, but the shapes are {} and {}; write `a[..., None] * b[..., None, :]`",
           show(a.type().shape), show(b.type().shape));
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
  table.define("dot", "input, tensor", product_of_ranks(1, 1));
  table.define("mv", "input, vec", product_of_ranks(2, 1));
  table.define("mm", "input, mat2", product_of_ranks(2, 2));
  table.define("bmm", "input, mat2", product_of_ranks(3, 3));
  table.define("matmul torch.linalg.matmul operator.matmul", "input, other", matmul);
  table.define("outer", "input, vec2", outer);
  table.define("cross", "input, other, dim=None", cross);
  table.define("torch.linalg.cross", "input, other, *, dim=-1", cross);
  table.define("F.linear", "input, weight, bias=None", linear);
  table.define("F.bilinear", "input1, input2, weight, bias=None", bilinear);
  table.define("torch.einsum", "equation, *operands", einsum);
}

}  // namespace vicinal::frontend
