// `a[b]`, for tensors, containers, per-edge sequences and the caller's objects.
#include <algorithm>

#include "frontend/convert.h"
#include "frontend/handles.h"
#include "frontend/ops/formulas.h"
#include "frontend/ops/lookups.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

using Kind = Collection::Kind;

const Collection* as_kind(const Value& value, Kind kind) {
  const auto* collection = value.to<Collection>();
  return collection != nullptr && collection->kind == kind ? collection : nullptr;
}

struct Range {
  int64_t start;
  int64_t step;
  int64_t count;
};

/// As `slice.indices`.
Range range_of(Context& context, const Collection& slice, int64_t length) {
  const int64_t given = slice.items[2].is<None>() ? 1 : to_integer(context, slice.items[2]);
  if (given == 0) refuse("a slice's step cannot be zero");
  const int64_t step = std::clamp(given, -length - 1, length + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = length + lowest;
  const auto bound = [&](const Value& value, int64_t fallback) {
    if (value.is<None>()) return fallback;
    const int64_t index = to_integer(context, value);
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const int64_t start = bound(slice.items[0], step > 0 ? lowest : highest);
  const int64_t stop = bound(slice.items[1], step > 0 ? highest : lowest);
  return {start, step, std::max<int64_t>((stop - start + step + (step > 0 ? -1 : 1)) / step, 0)};
}

Expr strided(Expr x, int64_t axis, const Range& range) {
  if (range.step < 0)
    refuse("a tensor's slice needs a positive step; index with a list, as in `a[[2, 1, 0]]`");
  if (range.step == 1 || range.count <= 1) return slice(x, axis, range.start, range.count);
  // Take the first element of each whole stride, and then that of a last stride that is cut short.
  const int64_t whole = std::min(range.count, (x.type().shape[axis] - range.start) / range.step);
  Shape shape = x.type().shape;
  shape[axis] = whole;
  shape.insert(shape.begin() + axis + 1, range.step);
  const Expr firsts = pick(reshape(slice(x, axis, range.start, whole * range.step), shape), axis + 1, 0);
  return whole == range.count
             ? firsts
             : ir::concat({firsts, slice(x, axis, range.start + whole * range.step, 1)}, axis);
}

void check_indices(Context& context, const Values& indices) {
  if (std::ranges::count_if(indices, &Value::is<Ellipsis>) > 1)
    refuse("an index can have only one `...`; write `:` for the other axes");
  const auto picks_many = [&](const Value& index) {
    return as_kind(index, Kind::List) != nullptr ||
           (index.is_tensor() && !to_tensor(context, index).shape().empty());
  };
  if (std::ranges::count_if(indices, picks_many) > 1)
    refuse(
        "a kernel indexes with one list or row at a time; `flatten` the axes and write `a[i * width + j]`");
}

/// Applies `indices` to the axes of `x` from `axis` on.
Expr index_row(Context& context, Expr x, const Values& indices, int64_t axis = 0) {
  const auto takes_axis = [](const Value& index) { return !index.is<None, Ellipsis>(); };
  const int64_t spare = std::ssize(x.type().shape) - axis - std::ranges::count_if(indices, takes_axis);
  if (const auto handle = std::ranges::find_if(indices, &Value::is<Handle>); handle != indices.end()) {
    refuse(
        "{} can only be the first index of a tensor that is passed in or captured, as it is; "
        "pick the row first, then compute with it",
        show(*handle));
  }
  if (spare < 0) {
    refuse(
        "too many indices for the shape {}; a kernel sees one row, so leave out the axis of vertices or "
        "edges",
        show(x.type().shape));
  }
  for (const Value& index : indices) {
    if (usable(index).is<int64_t, HostInt>()) {
      x = pick(x, axis, to_integer(context, index));
    } else if (index.is<Ellipsis>()) {
      axis += spare;
    } else if (index.is<None>()) {
      x = unsqueeze(x, axis++);
    } else if (const auto* bounds = as_kind(index, Kind::Slice)) {
      x = strided(x, axis, range_of(context, *bounds, x.type().shape[axis]));
      ++axis;
    } else if (index.is<Tensor, HostTensor>()) {
      const Expr integers = to_index(context, index);
      x = take_along(context, x, axis, integers, Negatives::Wrap);
      axis += std::ssize(integers.type().shape);
    } else if (const auto* list = as_kind(index, Kind::List)) {
      if (std::ranges::any_of(list->items, &Value::is<Tensor, HostTensor>))
        refuse("a list as an index holds only constants; use `torch.stack` on run-time integers");
      Exprs picked{slice(x, axis, 0, 0)};
      for (const int64_t each : to_integers(context, index))
        picked.push_back(unsqueeze(pick(x, axis, each), axis));
      x = concat(picked, axis++);
    } else {
      refuse("kernels cannot index with {}; use a handle, integers, slices, `None` or `...`", show(index));
    }
  }
  return x;
}

Value index_tensor(const Call& call) {
  Context& context = call.context;
  const auto* tuple = as_kind(call["index"], Kind::Tuple);
  const Values indices = tuple != nullptr ? tuple->items : Values{call["index"]};
  check_indices(context, indices);
  if (const auto* whole = call["input"].as<HostTensor>(); whole != nullptr && !indices.empty()) {
    const Values rest(indices.begin() + 1, indices.end());
    if (const auto* handle = indices[0].as<Handle>())
      return index_row(context, row_of(context, *whole, *handle).expr, rest);
    // A caller's integer, as in `x[source]`, is looked up too: pinning it would also fix the length of `x`.
    if (indices[0].is<Tensor, HostTensor, HostInt>()) {
      const Expr keys = to_index(context, indices[0]);
      return index_row(context, look_up(context, *whole, keys, Negatives::Wrap), rest,
                       std::ssize(keys.type().shape));
    }
  }
  return index_row(context, call.tensor(), indices);
}

Value index_collection(Context& context, const Collection& collection, const Value& index) {
  const Values& items = collection.items;
  if (collection.kind == Kind::Dict) {
    const auto key = std::ranges::find(collection.keys, pinned(context, index));
    if (key == collection.keys.end()) refuse("the dict has no such key");
    return items[key - collection.keys.begin()];
  }
  if (const auto* bounds = as_kind(index, Kind::Slice)) {
    const Range range = range_of(context, *bounds, std::ssize(items));
    Values picked;
    for (int64_t each = 0; each < range.count; ++each)
      picked.push_back(items[range.start + each * range.step]);
    return context.collect(collection.kind, std::move(picked));
  }
  if (index.is<Handle>())
    refuse("{} indexes tensors, not lists or tuples; pass `torch.tensor(...)`", show(index));
  const int64_t position = to_integer(context, index);
  if (position < -std::ssize(items) || position >= std::ssize(items)) {
    refuse("index {} is out of range for {} items", position, items.size());
  }
  return items[position < 0 ? position + items.size() : position];
}

Value index_sequence(Context& context, const Sequence& sequence, const Value& index) {
  const auto* position = index.as<Handle>();
  if (position == nullptr || position->role != Handle::Role::Position || position->map != sequence.map ||
      position->filter != sequence.filter) {
    refuse(
        "a per-edge sequence can be indexed only by `enumerate` over the same edges; pair sequences with "
        "`zip`");
  }
  context.check_loop(position->loop);
  return element_in(context, sequence, position->loop);
}

Value getitem(Call& call) {
  Context& context = call.context;
  const Value& base = call["input"];
  const Value& index = call["index"];
  if (base.is_tensor()) return index_tensor(call);
  if (index.is<Tensor>() && base.is<Collection*, Opaque>()) {
    refuse(
        "a run-time index picks only from a tensor, and this is {}; `torch.stack` the items, or choose with "
        "`if`",
        show(base));
  }
  if (const auto* collection = base.to<Collection>()) return index_collection(context, *collection, index);
  if (const auto* sequence = base.to<const Sequence>()) return index_sequence(context, *sequence, index);
  const auto* opaque = base.as<Opaque>();
  if (opaque != nullptr && as_kind(index, Kind::Slice) != nullptr) {
    return index_collection(context, *iterate(context, base).to<Collection>(), index);
  }
  const auto key = pinned(context, index).literal();
  if (opaque == nullptr || !key)
    refuse("cannot index {} with {}; pass a tensor or a NumPy array", show(base), show(index));
  return load(context, context.host.item(opaque->object, *key));
}

}  // namespace

void define_indexing(Table& table) { table.define("operator.getitem", "input, index", getitem, kView); }

}  // namespace vicinal::frontend
