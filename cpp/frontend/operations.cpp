#include "frontend/operations.h"

#include <algorithm>
#include <ranges>

#include "frontend/accumulators.h"
#include "frontend/convert.h"
#include "support/error.h"

namespace vicinal::frontend {
namespace {

const Table& table() {
  static const Table kTable = [] {
    Table made;
    for (const auto define : {define_builtins, define_creation, define_division, define_dropout,
                              define_elementwise, define_indexing, define_lookups, define_math,
                              define_products, define_reducers, define_row_reductions, define_shapes}) {
      define(made);
    }
    return made;
  }();
  return kTable;
}

std::vector<std::string> expand(std::string_view spelling) {
  const size_t dot = spelling.find('.');
  if (dot == std::string_view::npos)
    return {fmt::format("torch.{}", spelling), fmt::format("torch.Tensor.{}", spelling)};
  static const std::map<std::string_view, std::string_view> kShort{
      {"Tensor", "torch.Tensor"}, {"F", "torch.nn.functional"}, {"vc", "vicinal.reducers"}};
  const auto found = kShort.find(spelling.substr(0, dot));
  return {found == kShort.end() ? std::string(spelling)
                                : fmt::format("{}{}", found->second, spelling.substr(dot))};
}

/// Python's own result, if all the arguments are constants.
std::optional<Value> fold(Context& context, const Operation& operation, const Arguments& arguments) {
  const Values& values = arguments.positional;
  const auto is_known = [](const Value& value) { return value.literal() || value.is<HostInt>(); };
  if (!operation.has(kFolds) || !operation.is_python() || !arguments.keywords.empty() ||
      !std::ranges::all_of(values, is_known)) {
    return std::nullopt;
  }
  // A float such as `1 / x.shape[0]` can wait until run time, and pinning it would fix the graph's size.
  const bool has_length = std::ranges::any_of(
      values, [](const Value& value) { return value.is<HostInt>() && value.as<HostInt>()->is_length; });
  const bool makes_float = operation.name == "operator.truediv" || operation.name == "builtins.float" ||
                           operation.name.starts_with("math.") ||
                           std::ranges::any_of(values, &Value::is<double>);
  if (has_length && makes_float) return std::nullopt;

  std::vector<Literal> literals;
  for (const Value& value : values) literals.push_back(pinned(context, value).literal().value_or(None{}));
  return context.host.fold(operation.name, literals);
}

/// PyTorch also takes NumPy's names for two keywords, and a `*size` as one tuple by keyword.
Arguments respelled(const Operation& operation, const Arguments& arguments) {
  if (operation.is_python()) return arguments;
  Arguments plain{arguments.positional};
  for (auto [name, value] : arguments.keywords) {
    if (name == "axis") name = "dim";
    if (name == "keepdims") name = "keepdim";
    const auto parameter = std::ranges::find(operation.signature, name, &Parameter::name);
    if (parameter != operation.signature.end() && parameter->kind == Parameter::Kind::Rest) {
      plain.positional.push_back(value);
    } else {
      plain.keywords.emplace_back(name, value);
    }
  }
  return plain;
}

/// Says where each new tensor in `result` was made and whose memory it may share.
Value place(Context& context, const Value& result, const Value* viewed, bool counts) {
  if (auto* collection = result.to<Collection>()) {
    for (Value& item : collection->items) {
      if (item.is<Tensor>()) item = place(context, item, viewed, counts);
    }
  }
  const auto* fresh = result.as<Tensor>();
  if (fresh == nullptr || !fresh->storages.empty()) return result;
  Tensor tensor = context.stamp(*fresh);
  tensor.counts = (tensor.counts || counts) && !is_float(tensor.dtype());
  if (viewed != nullptr && viewed->is_tensor()) {
    const auto* base = viewed->as<Tensor>();
    tensor.guard = base != nullptr ? base->guard : Expr{};
    const bool copied = tensor.dtype() != dtype_of(context, *viewed);
    if (!copied) tensor.storages = base != nullptr ? base->storages : std::vector{kCallerStorage};
  }
  return tensor;
}

}  // namespace

const Value& Call::operator[](std::string_view name) const {
  const auto found = arguments_.find(name);
  ensure(found != arguments_.end(), "an operation reads a parameter that it does not declare");
  return usable(found->second);
}

bool Call::has(std::string_view name) const { return arguments_.contains(name) && !(*this)[name].is<None>(); }

Tensor Call::operand(std::string_view name) const {
  const Tensor tensor = to_tensor(context, (*this)[name]);
  return operation.has(kView) ? tensor : context.admit(tensor);
}

Expr Call::tensor(std::string_view name) const {
  const Tensor tensor = operand(name);
  if (tensor.weak)
    refuse("`{}` needs a tensor for `{}`, not a Python number; write `torch.tensor(...)`", operation.name,
           name);
  return tensor.expr;
}

Expr Call::floats(std::string_view name) const {
  const Expr x = tensor(name);
  if (!is_float(x.type().dtype)) {
    refuse("`{}` needs floats for `{}`, not {}; convert it with `.float()`", operation.name, name,
           show(x.type().dtype));
  }
  return x;
}

int64_t Call::integer(std::string_view name) const { return to_integer(context, (*this)[name]); }

bool Call::flag(std::string_view name) const { return has(name) && to_flag(context, (*this)[name]); }

Ints Call::integers(std::string_view name) const {
  const auto* rest = (*this)[name].to<Collection>();
  return to_integers(context, rest != nullptr && rest->items.size() == 1 ? rest->items[0] : (*this)[name]);
}

int64_t Call::axis(std::string_view name, size_t rank) const { return normalize_axis(integer(name), rank); }

int64_t normalize_axis(int64_t axis, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axis < -axes || axis >= axes) {
    refuse("there is no axis {} among {}; a kernel sees one row, without the axis of vertices or edges", axis,
           rank);
  }
  return axis < 0 ? axis + axes : axis;
}

void Table::define(std::string_view spellings, std::string_view signature,
                   const Implementation& implementation, unsigned traits) {
  for (const auto spelling : std::views::split(spellings, ' ')) {
    for (const std::string& name : expand({spelling.begin(), spelling.end()})) {
      const bool added =
          entries_.emplace(name, Operation{name, parse_signature(signature), implementation, traits}).second;
      ensure(added, name + " is defined twice");
    }
  }
}

std::vector<std::string> operation_names() {
  const auto names = std::views::keys(table().entries());
  return {names.begin(), names.end()};
}

const Operation* find_operation(std::string_view name) {
  const auto found = table().entries().find(name);
  return found == table().entries().end() ? nullptr : &found->second;
}

Value invoke(Context& context, const Operation& operation, const Arguments& arguments) {
  const Context::Step step(context);
  const Values& positional = arguments.positional;
  if (positional.size() == 2 && arguments.keywords.empty()) {
    if (const auto next = accumulate(context, operation.name, positional[0], positional[1])) return *next;
  }
  if (const auto constant = fold(context, operation, arguments)) return *constant;

  Call call(context, operation,
            bind_arguments(context, operation.name, operation.signature, respelled(operation, arguments),
                           [](const Parameter& parameter) { return parameter.fallback; }));
  const Value result = operation.implementation(call);
  if (call.flag("inplace") && result != call["input"]) {
    return context.overwrite(to_tensor(context, call["input"]), result.as<Tensor>()->expr);
  }
  const bool counts = std::ranges::any_of(
      positional, [](const Value& value) { return value.is<Tensor>() && value.as<Tensor>()->counts; });
  return place(context, result, operation.has(kView) ? &call[operation.signature[0].name] : nullptr, counts);
}

Value invoke(Context& context, std::string_view name, Values arguments) {
  const Operation* operation = find_operation(name);
  ensure(operation != nullptr, "the frontend names an operation that it does not define");
  return invoke(context, *operation, {std::move(arguments)});
}

}  // namespace vicinal::frontend
