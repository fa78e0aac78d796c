#include "lower/gpu/row_reductions.h"

#include <bit>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

constexpr int64_t kMostUnrolled = 16;

Expr by_slices(const Node& node, Expr x) {
  const int64_t axis = node.ints[0];
  Expr total = slice(x, axis, 0, 1);
  for (int64_t start = 1; start < x.type().shape[axis]; ++start)
    total = apply(combiner_of(node.op), {total, slice(x, axis, start, 1)});
  return total;
}

/// Each element of the result is a reduction of the whole tile, with the others' terms left out.
Expr by_masks(const Node& node, Op op, Expr x) {
  Builder& builder = *x.builder;
  const Expr places = builder.add(Op::Iota, node.type.with(DType::I32));
  const Expr owners = broadcast(places, x.type().shape);
  Expr result = identity_of(builder, op, node.type);
  for (int64_t place = 0; place < node.type.elements(); ++place) {
    const Expr is_term = eq(owners, builder.integer(owners.type(), place));
    const Expr terms = select(is_term, x, identity_of(builder, op, x.type()));
    const Expr total = reshape(row_reduce(op, reshape(terms, {x.type().elements()}), 0), {});
    const Expr is_here = eq(places, builder.integer(places.type(), place));
    result = select(is_here, broadcast(total, node.type.shape), result);
  }
  return result;
}

Expr by_loop(const Node& node, Expr x) {
  Builder& builder = *x.builder;
  const Expr zero = index(builder, 0);
  const Layout of_terms = Layout::dense(x.type().shape);
  const Layout of_total = Layout::dense(node.type.shape);
  const Expr terms = new_array(builder, Op::Local, x.type());
  const Expr total = new_array(builder, Op::Local, node.type);
  store(terms, zero, x, of_terms);
  store(total, zero, identity_of(builder, node.op, node.type), of_total);
  const int64_t axis = node.ints[0];
  for_range(zero, index(builder, x.type().shape[axis]), index(builder, 1), [&](Expr step) {
    const Expr term =
        load(terms, step * static_cast<double>(of_terms.strides[axis]), node.type.shape, of_terms);
    store(total, zero, apply(combiner_of(node.op), {load(total, zero, node.type.shape, of_total), term}),
          of_total);
  });
  return load(total, zero, node.type.shape, of_total);
}

Expr simplified(Builder& builder, const Node& node, const Exprs& args) {
  if (!is_row_reduction(node.op)) return {};
  const Op op = node.op == Op::RowDot ? Op::RowSum : node.op;
  const Expr x = node.op == Op::RowDot ? args[0] * args[1] : args[0];
  const int64_t axis = node.ints[0];
  const int64_t length = x.type().shape[axis];
  const int64_t results = node.type.elements();
  if (x.type().elements() == 0) return identity_of(builder, op, node.type);
  const bool is_last = strides_of(x.type().shape)[axis] == 1;
  const bool is_short = x.type().elements() <= kMostShuffledElements;
  if (results == 1 || (is_last && is_short && std::has_single_bit<uint64_t>(length)))
    return row_reduce(op, x, axis);
  if (results <= kMostUnrolled && results < length) return by_masks(node, op, x);
  return length <= kMostUnrolled ? by_slices(node, x) : by_loop(node, x);
}

}  // namespace

Function simplify_row_reductions(const Function& function) { return rewrite(function, simplified); }

}  // namespace vicinal::lower::gpu
