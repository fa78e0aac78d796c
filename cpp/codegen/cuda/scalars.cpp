#include "codegen/cuda/scalars.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "support/error.h"

namespace vicinal::cuda {
namespace {

using namespace ir;

std::string converted(const std::string& x, DType from, DType to) {
  const auto half = [](DType dtype) { return dtype == DType::F16 ? "half" : "bfloat"; };
  if (is_half(from)) return fmt::format("{}_to_float({})", half(from), x);
  if (is_half(to)) return fmt::format("float_to_{}({})", half(to), x);
  // Unlike a cast, these are defined for floats that no integer can hold.
  if (is_float(from) && is_integer(to))
    return fmt::format("__{}2{}_rz({})", spell_type({from}), to == DType::I32 ? "int" : "ll", x);
  return fmt::format("({}){}", spell_type({to}), x);
}

std::string_view bitcast_to(DType dtype) {
  if (is_float(dtype)) return dtype == DType::F32 ? "__int_as_float" : "__longlong_as_double";
  return dtype == DType::I32 ? "__float_as_int" : "__double_as_longlong";
}

}  // namespace

std::string spell_type(const Type& type) {
  constexpr std::array<std::string_view, kDTypeNames.size()> kNames{
      "void", "bool", "int", "long long", "unsigned short", "unsigned short", "float", "double"};
  const std::string_view scalar = kNames.at(static_cast<size_t>(type.dtype));
  return type.shape.empty() ? std::string(scalar) : fmt::format("Vector<{}, {}>", scalar, type.elements());
}

std::string spell_constant(const Node& constant) {
  const DType dtype = constant.type.dtype;
  if (dtype == DType::Bool) return constant.ints[0] != 0 ? "true" : "false";
  if (is_integer(dtype)) {
    const int64_t number = constant.ints[0];
    if (number >= 0) return fmt::format("{}{}", number, dtype == DType::I64 ? "LL" : "");
    // The lowest value has no literal.
    return fmt::format("({}{} - 1)", number + 1, dtype == DType::I64 ? "LL" : "");
  }
  const bool is_double = dtype == DType::F64;
  const double number = is_double ? constant.number : static_cast<float>(constant.number);
  std::string text = fmt::format("({:#}{})", number, is_double ? "" : "f");
  if (!std::isfinite(number)) {
    text = is_double ? fmt::format("__longlong_as_double({}LL)", std::bit_cast<int64_t>(number))
                     : fmt::format("__int_as_float({})", std::bit_cast<int32_t>(static_cast<float>(number)));
  }
  return is_half(dtype) ? converted(text, DType::F32, dtype) : text;
}

std::string spell_arithmetic(const Function& kernel, const Node& node, const std::vector<std::string>& args) {
  const Node& last = kernel[node.args.back()];
  const DType from = last.type.dtype;
  const std::string& a = args.front();
  const std::string& b = args.back();
  const auto call = [&](std::string_view name) {
    return fmt::format("{}{}({})", name, from == DType::F32 ? "f" : "", fmt::join(args, ", "));
  };
  const auto infix = [&](std::string_view symbol) { return fmt::format("{} {} {}", a, symbol, b); };
  // Integers wrap around, which C++ promises only of unsigned ones.
  const std::string as_unsigned = is_integer(from) ? fmt::format("(unsigned {})", spell_type({from})) : "";
  const auto extreme = [&](std::string_view symbol) {
    return fmt::format("{}{} ? {} : {}", infix(symbol),
                       is_float(from) ? fmt::format(" || {0} != {0}", a) : "", a, b);
  };
  switch (node.op) {
    case Op::Neg: return "-" + as_unsigned + a;
    case Op::Abs:
      return is_float(from) ? call("fabs") : fmt::format("{0} < 0 ? -{1}{0} : {0}", a, as_unsigned);
    case Op::Add: return as_unsigned + infix("+");
    case Op::Sub: return as_unsigned + infix("-");
    case Op::Mul: return as_unsigned + infix("*");
    case Op::Div:
      return is_float(from) || (last.op == Op::Const && last.constant() > 0) ? infix("/") : call("divide");
    case Op::Min: return extreme("<");
    case Op::Max: return extreme(">");
    case Op::Not: return (from == DType::Bool ? "!" : "~") + a;
    case Op::And: return infix("&");
    case Op::Or: return infix("|");
    case Op::Xor: return infix("^");
    case Op::Shl: return as_unsigned + infix("<<");
    case Op::Shr: return as_unsigned + infix(">>");
    case Op::Lt: return infix("<");
    case Op::Le: return infix("<=");
    case Op::Eq: return infix("==");
    case Op::Ne: return infix("!=");
    case Op::Select: return fmt::format("{} ? {} : {}", a, args[1], b);
    case Op::Bitcast: return fmt::format("{}({})", bitcast_to(node.type.dtype), a);
    case Op::Cast: return converted(a, from, node.type.dtype);
    default:
      // The rest have the C library's names.
      ensure(info(node.op).rule == Rule::Float, "an operation was not lowered");
      return call(info(node.op).name);
  }
}

}  // namespace vicinal::cuda
