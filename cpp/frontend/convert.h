// From the caller's objects to values, and from values to what an operation needs. Each refuses a misfit.
#pragma once

#include <optional>

#include "frontend/context.h"

namespace vicinal::frontend {

/// Nothing if the object is missing.
std::optional<Value> try_load(Context& context, Object object);
Value load(Context& context, Object object);
/// The result of a Python function on the caller's objects, which is checked again at each call.
Value ask(Context& context, std::string_view function, const std::vector<Object>& arguments);
/// `torch.get_default_dtype()`.
DType default_float(Context& context);

/// Refuses what a variable holds when it must not be read, and returns anything else.
const Value& usable(const Value& value);
const Value& usable(Value&& temporary) = delete;
/// A caller's integer as a constant, and any other value as it is.
Value pinned(Context& context, const Value& value);

/// Any numeric value, where it stands. A caller's tensor becomes one that all vertices share.
Tensor to_tensor(Context& context, const Value& value);
/// The same, ready to compute with here.
Tensor to_operand(Context& context, const Value& value);
/// The Python number in a tensor of one element.
Tensor to_number(Context& context, const Value& value);
int64_t to_integer(Context& context, const Value& value);
/// One integer, or a tuple or list of them.
Ints to_integers(Context& context, const Value& value);
DType to_dtype(const Value& value);
/// A tensor's dtype, without deciding its role.
DType dtype_of(Context& context, const Value& tensor);
/// The Python object behind a value, for those that have one of their own.
std::optional<Object> object_of(Context& context, const Value& value);

/// Whether each element is not zero.
Expr nonzero(Expr x);
/// Python's `bool(value)`: a constant, or else a 0-d run-time boolean.
Value truth(Context& context, const Value& value);
/// The same where only a constant will do.
bool to_flag(Context& context, const Value& value);

}  // namespace vicinal::frontend
