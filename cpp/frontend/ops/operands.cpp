#include "frontend/ops/operands.h"

#include "frontend/convert.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

Expr evaluate(const Formula& formula, const Exprs& x) {
  if (const auto* op = std::get_if<Op>(&formula)) return apply(*op, x);
  if (x.size() == 1) return std::get<1>(formula)(x[0]);
  return x.size() == 2 ? std::get<2>(formula)(x[0], x[1]) : std::get<3>(formula)(x[0], x[1], x[2]);
}

}  // namespace

Tensors operands_of(const Call& call, std::initializer_list<std::string_view> names) {
  std::vector<std::string_view> wanted(names);
  for (const Parameter& parameter : call.operation.signature) {
    if (names.size() == 0 && parameter.name != "inplace") wanted.push_back(parameter.name);
  }
  Tensors operands;
  for (const std::string_view name : wanted) {
    const bool on_numbers = call.operation.name.starts_with("math.");
    operands.push_back(on_numbers ? call.context.admit(to_number(call.context, call[name]))
                                  : call.operand(name));
  }
  if (all_weak(operands) && !call.operation.is_python()) {
    refuse("`{}` needs a tensor, and these are Python numbers; use `math`, or `torch.tensor(...)`",
           call.operation.name);
  }
  return operands;
}

DType working_dtype(const Call& call, const Tensors& operands, Promotion promotion) {
  if (promotion == Promotion::Float) return floating_dtype(call.context, operands);
  const bool weak = all_weak(operands);
  const DType dtype = result_dtype(call.context, operands);
  if ((promotion == Promotion::Bits && is_float(dtype)) ||
      (promotion == Promotion::Signed && dtype == DType::Bool && !weak)) {
    refuse("`{}` does not take {}; convert it first, or use `~`, `&` and `|` on comparisons",
           call.operation.name, show(dtype));
  }
  if (dtype != DType::Bool || promotion == Promotion::Bits || promotion == Promotion::Logical) return dtype;
  return weak ? DType::I64 : DType::I32;
}

Value compute(const Call& call, Tensors operands, Promotion promotion, const Formula& formula) {
  Context& context = call.context;
  const bool weak = all_weak(operands);
  if (promotion == Promotion::Logical) {
    for (Tensor& operand : operands) operand.expr = nonzero(operand.expr);
  }
  const DType dtype = working_dtype(call, operands, promotion);
  const bool gives_flags =
      promotion == Promotion::Number && !weak && result_dtype(context, operands) == DType::Bool;
  if (promotion == Promotion::Compare && is_half(dtype)) {
    for (Tensor& operand : operands) {
      if (!operand.expr.is_constant(0)) operand.expr = cast(operand.expr, dtype);
    }
  }
  const Expr result = evaluate(formula, unify(context, operands, dtype));
  return Tensor{.expr = gives_flags ? nonzero(result) : result, .weak = weak};
}

Implementation elementwise(Promotion promotion, Formula formula) {
  return [=](Call& call) { return compute(call, operands_of(call), promotion, formula); };
}

}  // namespace vicinal::frontend
