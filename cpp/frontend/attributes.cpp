#include "frontend/attributes.h"

#include <algorithm>

#include "frontend/convert.h"
#include "frontend/handles.h"
#include "frontend/operations.h"

namespace vicinal::frontend {

std::optional<Value> try_attribute(Context& context, const Value& owner, const std::string& name) {
  Host& host = context.host;
  if (const auto* opaque = usable(owner).as<Opaque>())
    return try_load(context, host.attribute(opaque->object, name));
  if (const auto* handle = owner.as<Handle>()) return handle_attribute(context, *handle, name);
  if (const auto* tuple = owner.to<Collection>();
      tuple != nullptr && tuple->kind == Collection::Kind::Tuple) {
    const auto field = std::ranges::find(tuple->keys, Value(name));
    if (field != tuple->keys.end()) return tuple->items[field - tuple->keys.begin()];
  }
  if (const auto type = class_of(owner)) {
    if (const Operation* method = find_operation(*type + "." + name)) {
      if (method->has(kProperty)) return invoke(context, *method, {{owner}});
      return context.make(Partial{Builtin{method}, {{owner}}});
    }
    // A caller's tensor or function may carry attributes that its class lacks.
    const Object holder = object_of(context, owner).value_or(host.named(*type));
    if (host.describe(host.attribute(holder, name)).kind == Description::Kind::Missing) return std::nullopt;
  }
  const bool mutates = owner.is_tensor() && name.ends_with('_');
  refuse("kernels do not support `.{}` on {}; {}", name, show(owner),
         mutates ? "use the form that returns a new tensor" : "compute it outside the kernel and pass it in");
}

Value attribute(Context& context, const Value& owner, const std::string& name) {
  if (const auto found = try_attribute(context, owner, name)) return *found;
  if (const auto* handle = owner.as<Handle>()) {
    refuse("{} has no attribute `{}`; it has {}", show(owner), name, attributes_of(*handle));
  }
  const auto* opaque = owner.as<Opaque>();
  refuse("{} has no attribute `{}`",
         opaque != nullptr ? fmt::format("`{}`", context.host.path_of(opaque->object)) : show(owner), name);
}

}  // namespace vicinal::frontend
