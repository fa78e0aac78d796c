#include "frontend/convert.h"

#include "frontend/limits.h"
#include "frontend/operations.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

Value load_collection(Context& context, Object object, const Description& description) {
  Collection collection{description.kind == Description::Kind::List ? Collection::Kind::List
                                                                    : Collection::Kind::Tuple};
  if (description.kind == Description::Kind::Dict) {
    collection.kind = Collection::Kind::Dict;
    collection.original = object;
    for (const Value& stored : items_of(context, ask(context, "builtins.tuple", {object}))) {
      const Value& key = collection.keys.emplace_back(pinned(context, stored));
      const auto literal = key.literal();
      if (!literal)
        refuse("`{}` has {} as a key; use strings or integers", context.host.path_of(object), show(key));
      collection.items.push_back(load(context, context.host.item(object, *literal)));
    }
  }
  if (description.length > kMaxItems) {
    refuse("`{}` has {} items, and the limit is {}; pass a tensor", context.host.path_of(object),
           description.length, kMaxItems);
  }
  for (int64_t index = 0; index < description.length; ++index) {
    collection.items.push_back(load(context, context.host.item(object, index)));
  }
  return context.make(std::move(collection));
}

Value load_partial(Context& context, Object object, Description::Kind kind) {
  const auto part = [&](const char* name) { return load(context, context.host.attribute(object, name)); };
  if (kind == Description::Kind::Method) return context.make(Partial{part("__func__"), {{part("__self__")}}});
  Partial partial{part("func"), {items_of(context, part("args"))}};
  add_keywords(partial.arguments, part("keywords"));
  return context.make(std::move(partial));
}

Tensor shared_tensor(Context& context, const HostTensor& tensor) {
  Shape shape = tensor.row;
  if (tensor.rank > 0) shape.insert(shape.begin(), context.host.pin(tensor.object));
  return {.expr = context.input(Input::Kind::Value, tensor.object, {tensor.dtype, shape}),
          .storages = {kCallerStorage}};
}

}  // namespace

std::optional<Value> try_load(Context& context, Object object) {
  const Context::Step step(context);
  const Description description = context.host.describe(object);
  switch (description.kind) {
    case Description::Kind::Missing: return std::nullopt;
    case Description::Kind::Constant: return description.literal;
    case Description::Kind::Integer: return HostInt{object};
    case Description::Kind::Float: return number(context.input(Input::Kind::Value, object, {DType::F64}));
    case Description::Kind::DType: return description.dtype;
    case Description::Kind::Tensor:
      context.widest_float = std::max(context.widest_float, description.dtype);
      return HostTensor{object, description.dtype, description.rank, description.row};
    case Description::Kind::Tuple:
    case Description::Kind::List:
    case Description::Kind::Dict: return load_collection(context, object, description);
    case Description::Kind::Function: return context.make(Closure{object});
    case Description::Kind::Method:
    case Description::Kind::Partial: return load_partial(context, object, description.kind);
    case Description::Kind::Operation: return Builtin{find_operation(description.name)};
    case Description::Kind::Other: break;
  }
  return Opaque{object};
}

Value load(Context& context, Object object) {
  const auto value = try_load(context, object);
  if (!value) refuse("`{}` is not defined", context.host.path_of(object));
  return *value;
}

Value ask(Context& context, std::string_view function, const std::vector<Object>& arguments) {
  return load(context, context.host.apply(function, arguments));
}

DType default_float(Context& context) { return to_dtype(ask(context, "torch.get_default_dtype", {})); }

const Value& usable(const Value& value) {
  if (const auto* unusable = value.as<Unusable>()) throw Refusal(unusable->reason);
  if (const auto* accumulator = value.to<const Accumulator>()) {
    refuse(
        "`{0}` is carried from one edge to the next, and a loop over edges can only accumulate: write "
        "`{0} += term`, `{0} -= term`, or `{0} = torch.maximum({0}, term)`, and read it after the loop",
        accumulator->name);
  }
  return value;
}

Value pinned(Context& context, const Value& value) {
  const auto* integer = value.as<HostInt>();
  return integer != nullptr ? Value(context.host.pin(integer->object)) : value;
}

Tensor to_tensor(Context& context, const Value& value) {
  if (const auto* tensor = usable(value).as<Tensor>()) {
    context.check(*tensor, context.route);
    return *tensor;
  }
  if (const auto* tensor = value.as<HostTensor>()) return shared_tensor(context, *tensor);
  if (const auto* integer = value.as<HostInt>()) {
    const auto kind = integer->is_length ? Input::Kind::Length : Input::Kind::Value;
    return number(context.input(kind, integer->object, {DType::I64}));
  }
  if (const auto* flag = value.as<bool>())
    return number(context.builder.integer({DType::Bool}, *flag ? 1 : 0));
  if (const auto* integer = value.as<int64_t>())
    return number(context.builder.integer({DType::I64}, *integer));
  if (const auto* real = value.as<double>()) return number(context.builder.constant({DType::F64}, *real));
  if (const auto* opaque = value.as<Opaque>()) {
    refuse("expected a tensor or a number, but `{}` is {}; pass a tensor or a NumPy array",
           context.host.path_of(opaque->object), context.host.describe(opaque->object).name);
  }
  std::string_view advice;
  if (value.is<Handle>()) advice = "; index a tensor with it, as in `x[u]`, or take its `id`";
  if (value.is<const Sequence*, Iterator*>())
    advice = "; compute inside the comprehension, or reduce it with `sum`";
  refuse("expected a tensor or a number, but this is {}{}", show(value), advice);
}

Tensor to_operand(Context& context, const Value& value) { return context.admit(to_tensor(context, value)); }

Tensor to_number(Context& context, const Value& value) {
  const Tensor tensor = to_tensor(context, value);
  if (tensor.expr.type().elements() != 1) {
    refuse(
        "only a tensor of one element can be a Python number, but this has shape {}; use PyTorch's function",
        show(tensor.shape()));
  }
  Expr x = reshape(tensor.expr, {});
  if (!tensor.weak && is_float(tensor.dtype())) x = cast(apply(Op::Detach, {x}), DType::F64);
  return context.stamp(number(is_integer(tensor.dtype()) ? cast(x, DType::I64) : x));
}

int64_t to_integer(Context& context, const Value& value) {
  const Value known = pinned(context, usable(value));
  if (!known.is<int64_t>())
    refuse(
        "expected an integer that is known when compiling, but this is {}; use a literal, a length of a row, "
        "or an integer argument",
        show(value));
  return *known.as<int64_t>();
}

Ints to_integers(Context& context, const Value& value) {
  if (!value.is<Collection*>()) return {to_integer(context, value)};
  Ints integers;
  for (const Value& item : items_of(context, value)) integers.push_back(to_integer(context, item));
  return integers;
}

DType to_dtype(const Value& value) {
  if (const auto* builtin = value.as<Builtin>()) {
    if (builtin->operation->name == "builtins.float") return DType::F64;
    if (builtin->operation->name == "builtins.int") return DType::I64;
    if (builtin->operation->name == "builtins.bool") return DType::Bool;
  }
  if (!value.is<DType>()) refuse("expected a dtype; use one of torch.{}", kDTypesInWords);
  return *value.as<DType>();
}

DType dtype_of(Context& context, const Value& tensor) {
  return tensor.is<HostTensor>() ? tensor.as<HostTensor>()->dtype : to_tensor(context, tensor).dtype();
}

std::optional<Object> object_of(Context& context, const Value& value) {
  if (const auto* opaque = value.as<Opaque>()) return opaque->object;
  if (const auto* tensor = value.as<HostTensor>()) return tensor->object;
  if (const auto* builtin = value.as<Builtin>()) return context.host.named(builtin->operation->name);
  const auto* closure = value.to<const Closure>();
  return closure != nullptr && closure->definition == nullptr ? std::optional(closure->function)
                                                              : std::nullopt;
}

Expr nonzero(Expr x) { return x.type().dtype == DType::Bool ? x : ne(x, x.like(0)); }

Value truth(Context& context, const Value& value) {
  if (const auto literal = pinned(context, usable(value)).literal()) {
    return context.host.fold("builtins.bool", {*literal});
  }
  if (value.is_numeric()) {
    const Tensor tensor = to_tensor(context, value);
    if (tensor.expr.type().elements() != 1) {
      refuse(
          "a condition must have one element, but this has shape {}; "
          "use `torch.where`, or reduce it with `.any()` or `.all()`",
          show(tensor.shape()));
    }
    return context.stamp(number(nonzero(reshape(tensor.expr, {}))));
  }
  if (const auto* sequence = value.to<const Sequence>())
    return context.stamp(number(count(context, *sequence) > 0));
  if (const auto* opaque = value.as<Opaque>()) return ask(context, "builtins.bool", {opaque->object});
  const auto* collection = value.to<Collection>();
  return collection == nullptr || !collection->items.empty();
}

bool to_flag(Context& context, const Value& value) {
  const Value flag = truth(context, value);
  if (!flag.is<bool>()) {
    refuse(
        "this must be true or false when compiling, but it depends on a tensor or on the value of a float; "
        "write an `if` statement or `torch.where`, or check it before the call");
  }
  return *flag.as<bool>();
}

}  // namespace vicinal::frontend
