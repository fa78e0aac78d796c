#include "frontend/value.h"

#include <array>
#include <cmath>

#include "frontend/diagnostics.h"

namespace vicinal::frontend {

Value::Value(const Literal& literal)
    : variant_(std::visit([](const auto& alternative) { return Variant(alternative); }, literal)) {}

std::optional<Literal> Value::literal() const {
  if (is<None>()) return None{};
  if (is<Ellipsis>()) return Ellipsis{};
  if (is<bool>()) return *as<bool>();
  if (is<int64_t>()) return *as<int64_t>();
  if (is<double>()) return *as<double>();
  if (is<std::string>()) return *as<std::string>();
  return std::nullopt;
}

bool Value::operator==(const Value& other) const {
  return variant_ == other.variant_ &&
         (!is<double>() || std::signbit(*as<double>()) == std::signbit(*other.as<double>()));
}

std::optional<std::string> class_of(const Value& value) {
  if (value.is_tensor()) return "torch.Tensor";
  if (const auto* tensor = value.as<Tensor>()) {
    if (tensor->dtype() == DType::Bool) return "builtins.bool";
    return is_float(tensor->dtype()) ? "builtins.float" : "builtins.int";
  }
  if (const auto* collection = value.to<Collection>()) {
    constexpr std::array kClasses{"builtins.tuple", "builtins.list", "builtins.dict", "builtins.slice"};
    return kClasses.at(static_cast<size_t>(collection->kind));
  }
  if (value.is<None>()) return "types.NoneType";
  if (value.is<Ellipsis>()) return "types.EllipsisType";
  if (value.is<bool>()) return "builtins.bool";
  if (value.is<int64_t, HostInt>()) return "builtins.int";
  if (value.is<double>()) return "builtins.float";
  if (value.is<std::string>()) return "builtins.str";
  if (value.is<DType>()) return "torch.dtype";
  if (value.is<const Sequence*>()) return "builtins.list";
  if (value.is<const Closure*>()) return "types.FunctionType";
  return std::nullopt;
}

std::string show(const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) {
    if (tensor->weak) return "a number that is known only at run time";
    return fmt::format("a tensor of {} with shape {}", show(tensor->dtype()), show(tensor->shape()));
  }
  if (const auto* handle = value.as<Handle>()) {
    constexpr std::array kRoles{"a vertex", "a vertex", "an edge", "the position of an edge"};
    return kRoles.at(static_cast<size_t>(handle->role));
  }
  if (value.is<None>()) return "None";
  if (value.is<const Sequence*>()) return "a per-edge sequence";
  if (value.is<Iterator*>()) return "a generator";
  if (value.is<Builtin, const Closure*, const Partial*>()) return "a function";
  const std::string path = class_of(value).value_or("object");
  const std::string name = path.substr(path.rfind('.') + 1);
  return (name == "int" || name == "object" ? "an " : "a ") + name;
}

}  // namespace vicinal::frontend
