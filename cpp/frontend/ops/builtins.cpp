// Python's builtins, other than the reducers, and the methods of its containers.
#include <algorithm>

#include "frontend/attributes.h"
#include "frontend/convert.h"
#include "frontend/limits.h"
#include "frontend/operations.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

using Kind = Collection::Kind;

Value length(Call& call) {
  Context& context = call.context;
  const Value& value = call["obj"];
  if (const auto* sequence = value.to<const Sequence>()) return number(count(context, *sequence));
  if (const auto* collection = value.to<Collection>()) return static_cast<int64_t>(collection->items.size());
  if (value.is_tensor()) return invoke(context, "torch.Tensor.size", {value, int64_t{0}});
  const auto* opaque = value.as<Opaque>();
  Value known = opaque != nullptr ? ask(context, "vicinal._host.length_of", {opaque->object}) : Value();
  if (known.is<None>()) refuse("{} has no `len`; make it a list first", show(value));
  return known;
}

Value range(Call& call) {
  const bool has_start = call.has("stop");
  const int64_t start = has_start ? call.integer("start") : 0;
  const int64_t stop = call.integer(has_start ? "stop" : "start");
  const int64_t step = call.integer("step");
  if (step == 0) refuse("a range's step cannot be zero");
  Values items;
  for (int64_t next = start; step > 0 ? next < stop : next > stop;) {
    if (std::ssize(items) == kMaxItems) {
      refuse("a loop over a range is unrolled, and the limit is {} trips; use tensor operations", kMaxItems);
    }
    items.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return call.context.tuple(std::move(items));
}

Value zipped(Context& context, const Values& iterables, bool strict) {
  Values columns;
  std::vector<const Sequence*> sequences;
  for (const Value& iterable : iterables) {
    if (const auto* sequence = columns.emplace_back(iterate(context, iterable)).to<const Sequence>())
      sequences.push_back(sequence);
  }
  if (!sequences.empty()) {
    if (sequences.size() != columns.size())
      refuse(
          "a per-edge sequence zips only with others over the same edges; index a tensor with the edge, as "
          "in `w[e]`");
    return zip(context, sequences);
  }
  Values rows;
  for (size_t index = 0;; ++index) {
    Values row;
    for (const Value& column : columns) {
      if (const Values& items = column.to<Collection>()->items; index < items.size())
        row.push_back(items[index]);
    }
    if (strict && !row.empty() && row.size() < columns.size())
      refuse("these have different lengths, and `zip` is strict");
    if (row.empty() || row.size() < columns.size()) return context.tuple(std::move(rows));
    rows.emplace_back(context.tuple(std::move(row)));
  }
}

Value zip_lazily(Call& call) {
  return lazily(call.context, [&context = call.context, iterables = items_of(call.context, call["iterables"]),
                               strict = call.flag("strict")] { return zipped(context, iterables, strict); });
}

Value enumerated(Context& context, const Value& iterable, const Value& start) {
  const Value source = iterate(context, iterable);
  if (const auto* sequence = source.to<const Sequence>()) {
    if (to_integer(context, start) != 0)
      refuse("`enumerate` over edges must start at zero; leave out `start`");
    Sequence* numbered = context.make(*sequence);
    numbered->element = context.tuple(
        {Handle{Handle::Role::Position, sequence->map, sequence->loop, sequence->filter}, sequence->element});
    return numbered;
  }
  Values rows;
  for (const Value& item : items_of(context, source)) {
    rows.emplace_back(
        context.tuple({invoke(context, "operator.add", {start, static_cast<int64_t>(rows.size())}), item}));
  }
  return context.tuple(std::move(rows));
}

Value enumerate(Call& call) {
  return lazily(call.context, [&context = call.context, iterable = call["iterable"], start = call["start"]] {
    return enumerated(context, iterable, start);
  });
}

Value reversed(Call& call) {
  return lazily(call.context, [&context = call.context, items = items_of(call.context, call["sequence"])] {
    return context.tuple({items.rbegin(), items.rend()});
  });
}

template <Kind kKind>
Value collected(Call& call) {
  if (!call.has("iterable")) return call.context.collect(kKind, {});
  const Value source = iterate(call.context, call["iterable"]);
  return source.is<const Sequence*>() ? source : call.context.collect(kKind, items_of(call.context, source));
}

bool is_instance(Context& context, const Value& value, const Value& classes) {
  const Context::Step step(context);
  if (classes.is<Collection*>()) {
    return std::ranges::any_of(items_of(context, classes),
                               [&](const Value& each) { return is_instance(context, value, each); });
  }
  const auto type = object_of(context, classes);
  if (!type || !to_flag(context, ask(context, "inspect.isclass", {*type}))) {
    refuse("`isinstance` needs a class or a tuple of classes, not {}", show(classes));
  }
  const auto* collection = value.to<Collection>();
  if (const auto object = collection != nullptr ? collection->original : object_of(context, value))
    return to_flag(context, ask(context, "builtins.isinstance", {*object, *type}));
  const Object own = context.host.named(class_of(value).value_or("builtins.object"));
  return to_flag(context, ask(context, "builtins.issubclass", {own, *type}));
}

std::optional<Value> named_attribute(const Call& call) {
  const auto* name = call["name"].as<std::string>();
  if (name == nullptr) refuse("an attribute's name must be a string, not {}", show(call["name"]));
  return try_attribute(call.context, call["obj"], *name);
}

Value getattr(Call& call) {
  const Values fallback = items_of(call.context, call["default"]);
  if (const auto found = named_attribute(call)) return *found;
  return fallback.empty() ? attribute(call.context, call["obj"], *call["name"].as<std::string>())
                          : fallback[0];
}

Value super(Call& call) {
  const auto* type = call["type"].as<Opaque>();
  const auto* instance = call["obj"].as<Opaque>();
  if (type == nullptr || instance == nullptr || !is_instance(call.context, call["obj"], call["type"]))
    refuse("`super` needs a class and an instance of it; write `Base.forward(self, ...)`");
  return ask(call.context, "vicinal._host.as_parent", {instance->object, type->object});
}

Implementation convert_number(DType dtype) {
  return [dtype](Call& call) { return number(cast(to_number(call.context, call["x"]).expr, dtype)); };
}

Collection& container(const Call& call, std::string_view name = "self") {
  auto* collection = call[name].to<Collection>();
  if (collection == nullptr)
    refuse("expected a tuple, list or dict of fixed length, but this is {}; reduce a per-edge sequence first",
           show(call[name]));
  return *collection;
}

Value concatenate(Call& call) {
  const Collection& first = container(call, "a");
  const Collection& second = container(call, "b");
  if (first.kind != second.kind || first.kind > Kind::List)
    refuse("cannot add {} and {}", show(call["a"]), show(call["b"]));
  Values items = first.items;
  items.insert(items.end(), second.items.begin(), second.items.end());
  return call.context.collect(first.kind, std::move(items));
}

Value repeated(Call& call) {
  const Collection& once = container(call);
  const int64_t times = call.integer("times");
  check_items(times);
  Values items;
  for (int64_t each = 0; each < times; ++each)
    items.insert(items.end(), once.items.begin(), once.items.end());
  return call.context.collect(once.kind, std::move(items));
}

Value get(Call& call) {
  const Collection& dict = container(call);
  const Value key = pinned(call.context, call["key"]);
  if (!key.literal())
    refuse("a dict's key must be known when compiling, but this is {}; look a row up in a tensor", show(key));
  const auto found = std::ranges::find(dict.keys, key);
  return found == dict.keys.end() ? call["default"] : dict.items[found - dict.keys.begin()];
}

Value grow(const Call& call, const Values& items) {
  extend(call.context, container(call), items);
  return None{};
}

}  // namespace

void define_builtins(Table& table) {
  table.define("builtins.len", "obj", length, kFolds);
  table.define("builtins.range", "start, stop=None, step=1", range);
  table.define("builtins.zip", "*iterables, strict=False", zip_lazily);
  table.define("builtins.enumerate", "iterable, start=0", enumerate);
  table.define("builtins.reversed", "sequence", reversed);
  table.define("builtins.list", "iterable=None", collected<Kind::List>);
  table.define("builtins.tuple torch.Size", "iterable=None", collected<Kind::Tuple>);
  table.define("builtins.isinstance", "obj, classes",
               [](Call& call) { return is_instance(call.context, call["obj"], call["classes"]); });
  table.define("builtins.hasattr", "obj, name", [](Call& call) { return named_attribute(call).has_value(); });
  table.define("builtins.getattr", "obj, name, *default", getattr);
  table.define("builtins.super", "type, obj", super);
  table.define("builtins.bool", "x", [](Call& call) { return truth(call.context, call["x"]); });
  table.define("builtins.int", "x", convert_number(DType::I64), kFolds);
  table.define("builtins.float", "x", convert_number(DType::F64), kFolds);

  table.define("operator.concat", "a, b", concatenate);
  table.define("builtins.list.__mul__ builtins.tuple.__mul__", "self, times", repeated);
  table.define("builtins.list.append", "self, item", [](Call& call) { return grow(call, {call["item"]}); });
  table.define("builtins.list.extend", "self, items",
               [](Call& call) { return grow(call, items_of(call.context, call["items"])); });
  table.define("builtins.dict.get", "self, key, default=None", get);
  table.define("builtins.dict.keys", "self",
               [](Call& call) { return call.context.tuple(container(call).keys); });
  table.define("builtins.dict.values", "self",
               [](Call& call) { return call.context.tuple(container(call).items); });
  table.define("builtins.dict.items", "self", [](Call& call) {
    return zipped(call.context, {call["self"], call.context.tuple(container(call).items)}, true);
  });
}

}  // namespace vicinal::frontend
