#include "passes/constants.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace vicinal::passes {
namespace {

using namespace ir;

template <typename Number>
std::optional<bool> compare(Op op, Number a, Number b) {
  switch (op) {
    case Op::Lt: return a < b;
    case Op::Le: return a <= b;
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    default: return std::nullopt;
  }
}

// Computing in double and then rounding to float is exact for each of these.
std::optional<double> evaluate(Op op, double a, double b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Floor: return std::floor(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Min: return std::isnan(b) ? b : std::min(a, b);
    case Op::Max: return std::isnan(b) ? b : std::max(a, b);
    default: return compare(op, a, b);
  }
}

std::optional<int64_t> evaluate(Op op, int64_t a, int64_t b) {
  // Unsigned, to wrap as the machine does.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Neg: return -x;
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    default: return compare(op, a, b);
  }
}

}  // namespace

Expr evaluate_constants(Builder& builder, const Node& node, const Exprs& args) {
  if (!is_elementwise(node.op) || is_half(node.type.dtype) ||
      !std::ranges::all_of(args, [](Expr arg) { return arg.is(Op::Const); }))
    return {};
  const Node& a = args.front().node();
  const Node& b = args.back().node();
  if (is_float(a.type.dtype)) {
    const bool converts =
        node.op == Op::Cast && (!is_integer(node.type.dtype) || std::abs(a.number) < INT32_MAX);
    const auto result = converts ? a.number : evaluate(node.op, a.number, b.number);
    return result ? builder.constant(node.type, *result) : Expr{};
  }
  if (node.op == Op::Cast) return builder.integer(node.type, a.ints[0]);
  if (node.op == Op::Not)
    return builder.integer(node.type, a.type.dtype == DType::Bool ? 1 - a.ints[0] : ~a.ints[0]);
  if (is_float(b.type.dtype)) return {};
  const auto result = evaluate(node.op, a.ints[0], b.ints[0]);
  return result ? builder.integer(node.type, *result) : Expr{};
}

}  // namespace vicinal::passes
