// Asking about a row's shape, and rearranging, joining and splitting rows.
#include <algorithm>
#include <numeric>

#include "frontend/convert.h"
#include "frontend/ops/formulas.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// The leading length of a caller's tensor stays symbolic, so `x.shape[-1]` does not fix the graph's size.
Values lengths_of(const Call& call) {
  const auto* whole = call["input"].as<HostTensor>();
  const Shape shape = whole != nullptr ? whole->row : call.tensor().type().shape;
  Values lengths(shape.begin(), shape.end());
  if (whole != nullptr && whole->rank > 0) lengths.insert(lengths.begin(), HostInt{whole->object, true});
  return lengths;
}

Value size(Call& call) {
  const Values lengths = lengths_of(call);
  return call.has("dim") ? lengths[call.axis("dim", lengths.size())] : call.context.tuple(lengths);
}

Value rank(Call& call) { return static_cast<int64_t>(lengths_of(call).size()); }

Ints all_axes(Expr x) {
  Ints axes(x.type().shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Expr view(Expr x, const Shape& wanted) {
  Shape shape = wanted;
  const auto free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  check_shape(shape);
  const int64_t known = ir::elements_of(shape);
  if (free != shape.end() && known > 0) *free = x.type().elements() / known;
  if (ir::elements_of(shape) != x.type().elements()) {
    refuse("cannot view the shape {} as {}; a kernel sees one row, without the axis of vertices or edges",
           show(x.type().shape), show(wanted));
  }
  return reshape(x, shape);
}

/// `x` with the axes from `first` to `last` replaced by these.
Expr regroup(Expr x, int64_t first, int64_t last, const Shape& lengths) {
  Shape shape = x.type().shape;
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last + 1), lengths.begin(), lengths.end());
  return view(x, shape);
}

Value flatten(Call& call) {
  const Expr x = call.tensor();
  const Shape& shape = x.type().shape;
  if (shape.empty()) return reshape(x, {1});
  const int64_t first = call.axis("start_dim", shape.size());
  const int64_t last = call.axis("end_dim", shape.size());
  if (first > last) refuse("`start_dim` comes after `end_dim`");
  return regroup(x, first, last, {ir::elements_of({shape.begin() + first, shape.begin() + last + 1})});
}

Value unflatten(Call& call) {
  const Expr x = call.tensor();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  return regroup(x, axis, axis, call.integers("sizes"));
}

Value squeeze(Call& call) {
  const Expr x = call.tensor();
  const Shape& shape = x.type().shape;
  if (shape.empty()) return x;
  Ints axes = call.has("dim") ? call.integers("dim") : all_axes(x);
  for (int64_t& axis : axes) axis = normalize_axis(axis, shape.size());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  return drop_axes(x, axes);
}

Expr transpose(Expr x, int64_t a, int64_t b) {
  Ints axes = all_axes(x);
  std::swap(axes[normalize_axis(a, axes.size())], axes[normalize_axis(b, axes.size())]);
  return permute(x, axes);
}

Value reverse_axes(Call& call) {
  const Expr x = call.tensor();
  Ints axes = all_axes(x);
  std::ranges::reverse(axes);
  return permute(x, axes);
}

Value permute_axes(Call& call) {
  const Expr x = call.tensor();
  Ints axes = call.integers("dims");
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.type().shape.size());
  if (!std::ranges::is_permutation(axes, all_axes(x))) {
    refuse("{} does not name each axis of the shape {} once", show(axes), show(x.type().shape));
  }
  return permute(x, axes);
}

Expr expand(Expr x, const Shape& wanted) {
  const Shape& from = x.type().shape;
  Shape shape = wanted;
  bool fits = shape.size() >= from.size();
  for (size_t axis = 0; fits && axis < from.size(); ++axis) {
    int64_t& length = shape[shape.size() - from.size() + axis];
    if (length == -1) length = from[axis];
    fits = from[axis] == 1 || from[axis] == length;
  }
  if (!fits)
    refuse("cannot expand the shape {} to {}; only axes of length one stretch", show(from), show(wanted));
  check_shape(shape);
  return broadcast(x, shape);
}

/// Repeats `axis` as a whole, or each of its elements in turn.
Expr repeat_along(Expr x, int64_t axis, int64_t times, bool interleaved) {
  if (times == 1) return x;
  const int64_t added = interleaved ? axis + 1 : axis;
  Shape shape = x.type().shape;
  shape.insert(shape.begin() + added, times);
  check_shape(shape);
  return regroup(broadcast(unsqueeze(x, added), shape), axis, axis + 1, {shape[axis] * shape[axis + 1]});
}

Value repeat(Call& call) {
  Expr x = call.tensor();
  const Ints times = call.integers("repeats");
  if (times.size() < x.type().shape.size())
    refuse("`repeat` needs a count for each axis of the shape {}", show(x.type().shape));
  check_shape(times);
  while (x.type().shape.size() < times.size()) x = unsqueeze(x, 0);
  for (int64_t axis = 0; axis < std::ssize(times); ++axis) x = repeat_along(x, axis, times[axis], false);
  return x;
}

Value repeat_interleave(Call& call) {
  const Expr x = call.has("dim") ? call.tensor() : view(call.tensor(), {-1});
  return repeat_along(x, call.has("dim") ? call.axis("dim", x.type().shape.size()) : 0,
                      call.integer("repeats"), true);
}

Tensors parts_of(const Call& call) {
  Tensors parts;
  for (const Value& item : items_of(call.context, call["tensors"])) {
    if (!usable(item).is_tensor())
      refuse("`{}` joins tensors, not {}; write `torch.tensor(...)` for a number", call.operation.name,
             show(item));
    parts.push_back(to_operand(call.context, item));
  }
  if (parts.empty()) refuse("`{}` needs at least one tensor", call.operation.name);
  return parts;
}

Value cat(Call& call) {
  const Tensors parts = parts_of(call);
  if (parts[0].shape().empty())
    refuse("0-d tensors have no axis to join along; use `torch.stack`, or `unsqueeze(0)` them");
  return join_along(call.context, parts, call.axis("dim", parts[0].shape().size()));
}

Value stack(Call& call) {
  Tensors parts = parts_of(call);
  const Shape shape = parts[0].shape();
  const int64_t axis = call.axis("dim", shape.size() + 1);
  for (Tensor& part : parts) {
    if (part.shape() != shape)
      refuse("cannot stack the shapes {} and {}; they must be equal", show(shape), show(part.shape()));
    part.expr = unsqueeze(part.expr, axis);
  }
  return join_along(call.context, parts, axis);
}

Value pieces(const Call& call, Expr x, int64_t axis, const Ints& lengths) {
  check_items(std::ssize(lengths));
  Values parts;
  int64_t left = x.type().shape[axis];
  for (const int64_t length : lengths) {
    if (length < 0 || length > left) break;
    parts.emplace_back(slice(x, axis, x.type().shape[axis] - left, length));
    left -= length;
  }
  if (left != 0 || parts.size() != lengths.size()) {
    refuse("the lengths {} do not add up to axis {} of the shape {}", show(lengths), axis,
           show(x.type().shape));
  }
  return call.context.tuple(std::move(parts));
}

Ints even_lengths(int64_t total, int64_t each) {
  if (each <= 0) refuse("each piece must have a positive length");
  check_items(total / each);
  Ints lengths(total / each, each);
  if (total % each != 0 || total == 0) lengths.push_back(total % each);
  return lengths;
}

Value split(Call& call) {
  const Expr x = call.tensor();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  const std::string& name = call.operation.signature[1].name;
  return pieces(call, x, axis,
                call[name].is<Collection*>() ? call.integers(name)
                                             : even_lengths(x.type().shape[axis], call.integer(name)));
}

Value chunk(Call& call) {
  const Expr x = call.tensor();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  const int64_t total = x.type().shape[axis];
  const int64_t chunks = call.integer("chunks");
  if (chunks <= 0) refuse("`chunks` must be positive, not {}", chunks);
  check_items(chunks);
  return pieces(call, x, axis,
                total == 0 ? Ints(chunks, 0) : even_lengths(total, (total + chunks - 1) / chunks));
}

Value unbind(Call& call) {
  const Expr x = call.tensor();
  const int64_t axis = call.axis("dim", x.type().shape.size());
  check_items(x.type().shape[axis]);
  Values parts;
  for (int64_t index = 0; index < x.type().shape[axis]; ++index) parts.emplace_back(pick(x, axis, index));
  return call.context.tuple(std::move(parts));
}

}  // namespace

void define_shapes(Table& table) {
  table.define("Tensor.shape", "input", size, kView | kProperty);
  table.define("Tensor.size", "input, dim=None", size, kView);
  table.define("Tensor.ndim", "input", rank, kView | kProperty);
  table.define("Tensor.dim Tensor.ndimension", "input", rank, kView);
  table.define(
      "numel Tensor.nelement", "input", [](Call& call) { return call.tensor().type().elements(); }, kView);

  const auto reshaped = [](Call& call) {
    return view(call.tensor(), call.integers(call.operation.signature[1].name));
  };
  const auto expanded = [](Call& call) { return expand(call.tensor(), call.integers("size")); };
  table.define("Tensor.view", "input, *size", reshaped, kView);
  table.define("Tensor.reshape", "input, *shape", reshaped, kView);
  table.define("torch.reshape", "input, shape", reshaped, kView);
  table.define(
      "Tensor.view_as Tensor.reshape_as", "input, other",
      [](Call& call) { return view(call.tensor(), call.tensor("other").type().shape); }, kView);
  table.define("flatten", "input, start_dim=0, end_dim=-1", flatten, kView);
  table.define("unflatten", "input, dim, sizes", unflatten, kView);
  table.define("squeeze", "input, dim=None", squeeze, kView);
  table.define(
      "unsqueeze", "input, dim",
      [](Call& call) {
        return unsqueeze(call.tensor(), call.axis("dim", call.tensor().type().shape.size() + 1));
      },
      kView);
  table.define(
      "transpose swapaxes", "input, dim0, dim1",
      [](Call& call) { return transpose(call.tensor(), call.integer("dim0"), call.integer("dim1")); }, kView);
  table.define("t", "input", reverse_axes, kView);
  table.define("Tensor.T", "input", reverse_axes, kView | kProperty);
  table.define(
      "Tensor.mT", "input", [](Call& call) { return transpose(call.tensor(), -2, -1); }, kView | kProperty);
  table.define("Tensor.permute", "input, *dims", permute_axes, kView);
  table.define("torch.permute", "input, dims", permute_axes, kView);
  table.define("Tensor.expand", "input, *size", expanded, kView);
  table.define("broadcast_to", "input, size", expanded, kView);
  table.define(
      "Tensor.expand_as", "input, other",
      [](Call& call) { return expand(call.tensor(), call.tensor("other").type().shape); }, kView);
  table.define("Tensor.repeat", "input, *repeats", repeat);
  table.define("repeat_interleave", "input, repeats, dim=None", repeat_interleave);

  table.define("torch.cat torch.concat torch.concatenate", "tensors, dim=0", cat);
  table.define("torch.stack", "tensors, dim=0", stack);
  table.define("torch.split", "input, split_size_or_sections, dim=0", split, kView);
  table.define("Tensor.split", "input, split_size, dim=0", split, kView);
  table.define("chunk", "input, chunks, dim=0", chunk, kView);
  table.define("unbind", "input, dim=0", unbind, kView);
}

}  // namespace vicinal::frontend
