// From a call's arguments to an elementwise formula's, which agree in dtype, shape and domain.
#pragma once

#include <initializer_list>
#include <variant>

#include "frontend/operations.h"

namespace vicinal::frontend {

enum class Promotion : uint8_t {
  Float,    ///< integers become floats
  Number,   ///< booleans compute as integers, and become booleans again
  Compare,  ///< the same, and scalars are rounded to 16 bits as the tensors were, so that they can be equal
  Signed,   ///< booleans are refused
  Bits,     ///< floats are refused
  Logical,  ///< each operand becomes a boolean
};

using Formula = std::variant<Op, Expr (*)(Expr), Expr (*)(Expr, Expr), Expr (*)(Expr, Expr, Expr)>;

/// The named arguments, or else all but `inplace`.
Tensors operands_of(const Call& call, std::initializer_list<std::string_view> names = {});
/// The dtype that the operands compute in.
DType working_dtype(const Call& call, const Tensors& operands, Promotion promotion);
Value compute(const Call& call, Tensors operands, Promotion promotion, const Formula& formula);
/// Computes the formula on all of a call's operands.
Implementation elementwise(Promotion promotion, Formula formula);

}  // namespace vicinal::frontend
