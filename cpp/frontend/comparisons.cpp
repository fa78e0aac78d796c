#include "frontend/comparisons.h"

#include <algorithm>
#include <map>

#include "frontend/convert.h"
#include "frontend/handles.h"
#include "frontend/operations.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// Python's own answer, if both are objects of the caller's.
std::optional<Value> ask_about_objects(Context& context, std::string_view question, const Value& a,
                                       const Value& b) {
  const auto first = object_of(context, a);
  const auto second = object_of(context, b);
  if (!first || !second) return std::nullopt;
  return ask(context, question, {*first, *second});
}

Value equal(Context& context, const Value& a, const Value& b) {
  const Context::Step step(context);
  if (a.is_numeric() && b.is_numeric()) return invoke(context, "operator.eq", {a, b});
  if (!a.is_tensor() && !b.is_tensor()) {
    if (const auto answer = ask_about_objects(context, "operator.eq", a, b)) return *answer;
  }
  const auto is_edge = [](const Value& value) { return value.as<Handle>()->role == Handle::Role::Edge; };
  if (a.is<Handle>() && b.is<Handle>() && is_edge(a) == is_edge(b)) {
    return truth(context, invoke(context, "operator.eq",
                                 {id_of(context, *a.as<Handle>()), id_of(context, *b.as<Handle>())}));
  }
  const auto* first = a.to<Collection>();
  const auto* second = b.to<Collection>();
  if (first != nullptr && second != nullptr && first->kind != Collection::Kind::Dict) {
    return first->kind == second->kind &&
           std::ranges::equal(first->items, second->items,
                              [&](auto& x, auto& y) { return to_flag(context, equal(context, x, y)); });
  }
  const auto is_plain = [](const Value& value) {
    return value.is<None, Ellipsis, std::string, DType, Builtin>();
  };
  if (a.is<None>() || b.is<None>() || ((is_plain(a) || is_plain(b)) && !a.is<Opaque>() && !b.is<Opaque>())) {
    return a == b;
  }
  if (a.is<DType>() || b.is<DType>()) return false;
  if (a.is<Handle>() || b.is<Handle>())
    refuse("cannot compare {} with {}; compare its `id`", show(a), show(b));
  refuse("kernels cannot compare {} with {}; compare them outside, and pass the answer in", show(a), show(b));
}

Value identical(Context& context, const Value& a, const Value& b) {
  if (const auto answer = ask_about_objects(context, "operator.is_", a, b)) return *answer;
  const auto is_singleton = [](const Value& value) {
    return value.is<None, Ellipsis, bool, DType, Builtin>();
  };
  const auto is_unknown_flag = [](const Value& value) {
    return value.is<Tensor>() && class_of(value) == "builtins.bool";
  };
  // An opaque object, such as a sentinel, is none of the things that a kernel computes with.
  if (a.is<None, Opaque>() || b.is<None, Opaque>()) return a == b;
  if ((!is_singleton(a) && !is_singleton(b)) || is_unknown_flag(a) || is_unknown_flag(b)) {
    refuse("`is` cannot compare {} with {} in a kernel; use `==`", show(a), show(b));
  }
  return a == b;
}

Value contains(Context& context, const Value& container, const Value& item) {
  if (container.is<std::string>()) return invoke(context, "operator.contains", {container, item});
  if (!container.is<Collection*, Opaque>()) {
    refuse("`in` needs a tuple, list or dict, not {}; write `any(a == b for ...)`", show(container));
  }
  Value found = false;
  for (const Value& candidate : items_of(context, container)) {
    found = invoke(context, "operator.or_", {found, truth(context, equal(context, candidate, item))});
  }
  return found;
}

}  // namespace

Value compare(Context& context, std::string_view kind, const Value& a, const Value& b) {
  usable(a);
  usable(b);
  if (kind == "Eq") return equal(context, a, b);
  if (kind == "NotEq" && !(a.is_numeric() && b.is_numeric())) return negate(context, equal(context, a, b));
  if (kind == "Is") return identical(context, a, b);
  if (kind == "IsNot") return negate(context, identical(context, a, b));
  if (kind == "In") return contains(context, b, a);
  if (kind == "NotIn") return negate(context, contains(context, b, a));
  static const std::map<std::string_view, std::string_view> kOperations{{"NotEq", "operator.ne"},
                                                                        {"Lt", "operator.lt"},
                                                                        {"LtE", "operator.le"},
                                                                        {"Gt", "operator.gt"},
                                                                        {"GtE", "operator.ge"}};
  return invoke(context, kOperations.at(kind), {a, b});
}

Value negate(Context& context, const Value& value) {
  const Value flag = truth(context, value);
  if (flag.is<bool>()) return !*flag.as<bool>();
  return context.stamp(number(~flag.as<Tensor>()->expr));
}

}  // namespace vicinal::frontend
