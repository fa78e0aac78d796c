#include "frontend/ops/lookups.h"

#include "frontend/convert.h"
#include "frontend/handles.h"
#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

bool is_never_negative(Expr index) {
  if (index.is(Op::Gather)) return is_never_negative(index.arg(0));
  return index.is(Op::Id) || index.is(Op::Degree);
}

Expr wrapped(Expr index, Expr length) { return select(index < 0, index + length, index); }

/// `index` counted from the start of `length` places, which the message calls `places`.
Expr in_range(Context& context, Expr index, const Value& length, Negatives negatives,
              std::string_view places) {
  const Expr end = conform(context, to_tensor(context, length).expr, index.type());
  const bool has_sign = !is_never_negative(index);
  if (has_sign && negatives == Negatives::Wrap) index = wrapped(index, end);
  context.raise_if(has_sign ? (index < 0) | (index >= end) : index >= end, Fault::Kind::Index,
                   fmt::format("an index is out of range for {}", places));
  return index;
}

/// `index` with as many more axes of length one as `rank` needs.
Expr padded(Expr index, size_t rank) {
  Shape shape = index.type().shape;
  shape.resize(rank, 1);
  return reshape(index, shape);
}

Value embedding(Call& call) {
  Context& context = call.context;
  if (call.has("max_norm"))
    refuse("`max_norm` writes to the weight, which a kernel cannot; use `F.normalize` on the row");
  if (call.flag("scale_grad_by_freq") || call.flag("sparse"))
    refuse("a kernel's gradients are plain and dense; leave out `scale_grad_by_freq` and `sparse`");
  const Value& weight = call["weight"];
  if (!weight.is_tensor() || invoke(context, "torch.Tensor.dim", {weight}) != Value(int64_t{2}))
    refuse("an embedding's weight must be a matrix; write `weight[index]` for rows of another rank");
  const Expr index = to_index(context, call["input"]);
  const auto* table = weight.as<HostTensor>();
  const Expr found = table != nullptr
                         ? look_up(context, *table, index, Negatives::Raise)
                         : take_along(context, to_tensor(context, weight).expr, 0, index, Negatives::Raise);
  const Tensor rows = context.admit({found});
  if (!call.has("padding_idx")) return rows.expr;
  const Exprs x = unify(context,
                        {{index},
                         {to_index(context, call["padding_idx"])},
                         to_tensor(context, invoke(context, "builtins.len", {weight}))},
                        DType::I64);
  const Expr is_padding = padded(eq(x[0], wrapped(x[1], x[2])), rows.shape().size());
  return where(context, is_padding, {detached(rows.expr)}, rows).expr;
}

Value one_hot(Call& call) {
  const int64_t classes = call.integer("num_classes");
  if (classes < 1) refuse("a row's length cannot depend on the data; give `num_classes`");
  const Expr index = in_range(call.context, to_index(call.context, call["tensor"]), classes, Negatives::Raise,
                              fmt::format("{} classes", classes));
  Shape shape = index.type().shape;
  shape.push_back(classes);
  check_shape(shape);
  const Expr each = broadcast(padded(index, shape.size()), shape);
  return cast(eq(positions(each, std::ssize(shape) - 1), each), DType::I64);
}

}  // namespace

Expr to_index(Context& context, const Value& value) {
  const Tensor index = to_tensor(context, value);
  if (index.dtype() == DType::Bool)
    refuse(
        "indexing by a mask gives a row whose length depends on the data; use `torch.where` or "
        "`masked_fill`");
  if (!is_integer(index.dtype()))
    refuse("an index must be an integer, not {}; convert it with `.long()`", show(index.dtype()));
  return cast(index.expr, DType::I64);
}

Expr look_up(Context& context, const HostTensor& tensor, Expr index, Negatives negatives) {
  check_has_rows(context, tensor);
  if (index.type().domain == Domain::Shared)
    index = context.lift(index, context.kernel.per_edge ? Domain::Edge : Domain::Vertex);
  const Expr keys = in_range(context, index, HostInt{tensor.object, true}, negatives,
                             fmt::format("the rows of `{}`", context.host.path_of(tensor.object)));
  const Expr table = context.table(tensor);
  if (keys.type().shape.empty()) return lookup(table, keys);

  const int64_t count = keys.type().elements();
  Shape shape = keys.type().shape;
  shape.insert(shape.end(), tensor.row.begin(), tensor.row.end());
  check_items(count);
  check_shape(shape);
  if (count == 0) return context.builder.constant({tensor.dtype, shape, keys.type().domain}, 0);
  Exprs rows;
  for (int64_t each = 0; each < count; ++each)
    rows.push_back(unsqueeze(lookup(table, pick(reshape(keys, {count}), 0, each)), 0));
  return reshape(concat(rows, 0), shape);
}

Expr take_along(Context& context, Expr x, int64_t axis, Expr index, Negatives negatives) {
  Shape shape = x.type().shape;
  index = in_range(context, index, shape[axis], negatives,
                   fmt::format("axis {} of the shape {}", axis, show(shape)));
  // The axes of `index` go in front of the one that it picks from.
  const size_t added = index.type().shape.size();
  shape.insert(shape.begin() + axis, added, 1);
  const Tensors operands{{reshape(x, shape)}, {padded(index, shape.size() - axis)}};
  const Type type = common_type(operands, x.type().dtype);
  const int64_t picked = axis + static_cast<int64_t>(added);
  return drop_axes(element_at(conform(context, operands[0].expr, type), picked,
                              context.lift(operands[1].expr, type.domain)),
                   {picked});
}

void define_lookups(Table& table) {
  table.define(
      "F.embedding",
      "input, weight, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, sparse=False",
      embedding);
  table.define("F.one_hot", "tensor, num_classes=-1", one_hot);
}

}  // namespace vicinal::frontend
