#include "frontend/context.h"

#include <algorithm>

#include "frontend/limits.h"
#include "ir/conditions.h"
#include "support/error.h"

namespace vicinal::frontend {

Expr Context::input(Input::Kind kind, Object object, const Type& type) {
  check_shape(type.shape);
  const auto found = std::ranges::find_if(inputs, [&](const Input& input) {
    return input.kind == kind && input.object == object && input.domain == type.domain;
  });
  const int64_t slot = found - inputs.begin();
  if (found == inputs.end()) inputs.push_back({kind, object, type.domain});
  return builder.add(Op::Input, type, {}, {slot});
}

Expr Context::table(const HostTensor& tensor) {
  int number = 0;
  for (const Input& earlier : inputs) {
    if (!is_table(earlier.domain)) continue;
    if (earlier.object == tensor.object) break;
    ++number;
  }
  if (number == ir::kMaxTables) {
    refuse("this kernel looks rows up in more than {} tensors, which is the limit; stack them into one",
           ir::kMaxTables);
  }
  return input(Input::Kind::Value, tensor.object, {tensor.dtype, tensor.row, ir::table(number)});
}

Expr Context::lift(Expr x, Domain domain) {
  const Domain from = x.type().domain;
  if (from == domain) return x;
  if (x.is(Op::Const)) {
    ir::Node constant = x.node();
    constant.type.domain = domain;
    return builder.add(std::move(constant));
  }
  if (from == Domain::Shared) return gather(Map::All, x, domain);
  ensure(from == Domain::Vertex && domain == Domain::Edge && loop.id != 0, "a value left its domain");
  return gather(loop.map, x);
}

Expr Context::both(Expr a, Expr b) {
  if (!a || !b || a == b) return a ? a : b;
  const Domain domain = finer(a.type().domain, b.type().domain);
  return lift(a, domain) & lift(b, domain);
}

void Context::raise_if(Expr bad, Fault::Kind kind, std::string_view message) {
  if (const int64_t elements = bad.type().elements(); elements != 1)
    bad = row_reduce(Op::RowSum, cast(reshape(bad, {elements}), DType::I32), 0) > 0;
  Expr met = both(reshape(bad, {}), route.path);
  // What is the same for all of a vertex's edges is checked once for the vertex, if it has any.
  if (loop.id != 0 && met.type().domain != Domain::Edge)
    met = both(met, has_edges(builder, loop.map, Domain::Vertex));
  if (met.type().domain == Domain::Shared) met = lift(met, domain());
  const Expr count = reduce(Op::ReduceSum, Map::All, cast(met, DType::F32), Domain::Shared);
  if (std::ranges::count(fault_counts, count) != 0) return;
  fault_counts.push_back(count);
  faults.push_back({kind, render(host, message, backtrace())});
}

void Context::check_loop(Time owner) const {
  if (owner != loop.id) {
    refuse(
        "this uses a value from another loop over the edges, which would need pairs of edges; "
        "zip the sequences, or reduce one of them first");
  }
}

void Context::check(const Tensor& tensor, const Route& along) {
  if (tensor.expr.type().domain == Domain::Edge) check_loop(tensor.loop);
  for (const Time storage : tensor.storages) {
    last_reads_[storage] = clock_;
    if (const auto write = along.writes.find(storage);
        write != along.writes.end() && write->second > tensor.seen) {
      refuse(
          "this uses a tensor that was changed in place under another name; "
          "write `a = a + b` for `a += b`, and leave out `inplace=True`");
    }
  }
}

bool Context::was_read_since(const Tensor& tensor, Time time) {
  return std::ranges::any_of(tensor.storages, [&](Time storage) {
    return storage != kCallerStorage && last_reads_[storage] >= time;
  });
}

Tensor Context::admit(Tensor tensor) {
  const Expr original = tensor.expr;
  if (original.is(Op::Const)) return tensor;
  if (original.type().domain != Domain::Shared) tensor.expr = lift(original, domain());
  const bool shielded = tensor.guard == route.path && tensor.expr == original;
  if (route.path && !shielded && !tensor.weak && is_float(tensor.dtype())) {
    const Domain common = finer(tensor.expr.type().domain, route.path.type().domain);
    tensor.expr = guard(lift(route.path, common), lift(tensor.expr, common));
  }
  tensor.guard = route.path;
  tensor.loop = loop.id;
  return tensor;
}

Tensor Context::stamp(Tensor result) {
  check_shape(result.shape());
  // A result that is coarser than the path, such as a reduction inside a filter, cannot have been guarded by
  // it.
  const bool shielded = route.path && result.expr.type().domain >= route.path.type().domain;
  result.guard = shielded ? route.path : Expr{};
  result.loop = loop.id;
  result.seen = tick();
  result.storages = {result.seen};
  return result;
}

Tensor Context::overwrite(const Tensor& target, Expr result) {
  if (result.type().shape != target.shape()) {
    refuse(
        "a result of shape {} cannot be written in place to a tensor of shape {}; write `a = a + b` for `a "
        "+= b`",
        show(result.type().shape), show(target.shape()));
  }
  const DType dtype = result.type().dtype;
  if (is_float(dtype) ? !is_float(target.dtype()) : target.dtype() == DType::Bool && dtype != DType::Bool) {
    refuse("a result of {} cannot be written in place to a tensor of {}; write `a = a + b` for `a += b`",
           show(dtype), show(target.dtype()));
  }
  Tensor updated = stamp({.expr = cast(result, target.dtype()), .counts = target.counts});
  updated.storages = target.storages;
  for (const Time storage : target.storages) {
    if (storage == kCallerStorage) {
      refuse(
          "this writes in place to the caller's tensor; write `a = a + b` for `a += b`, or `clone()` it "
          "first");
    }
    if (storage < loop.id) {
      refuse(
          "this writes in place, once for each edge, to a tensor made outside the loop; `clone()` it first");
    }
    route.writes[storage] = updated.seen;
  }
  return updated;
}

Collection* Context::collect(Collection::Kind kind, Values items, Values keys) {
  check_items(std::ssize(items));
  return make(Collection{kind, std::move(items), std::move(keys), std::pair(loop.id, route.path)});
}

Context::Step::Step(Context& context) : context_(context) {
  if (context.depth_ >= kMaxDepth)
    refuse(
        "this is nested more than {} levels deep, which is the limit; flatten it, or split it into "
        "statements",
        kMaxDepth);
  if (++context.steps_ > kMaxSteps) {
    refuse(
        "unrolling and inlining this kernel takes more than {} steps, which is the limit; "
        "use tensor operations in place of loops",
        kMaxSteps);
  }
  if (context.builder.function().size() > kMaxNodes) {
    refuse(
        "this kernel has more than {} operations, which is the limit; use tensor operations in place of "
        "loops",
        kMaxNodes);
  }
  ++context.depth_;
}

void check_shape(const Shape& shape) {
  if (std::ssize(shape) > kMaxRank)
    refuse("a row has {} axes, and the limit is {}; `flatten` some of them", shape.size(), kMaxRank);
  int64_t elements = 1;
  for (const int64_t length : shape) {
    if (length < 0) refuse("the shape {} has a negative length", show(shape));
    if (length > kMaxRowElements / elements) {
      refuse(
          "a row of shape {} exceeds the limit of {} elements; index a vertex or edge tensor with a handle, "
          "as in `x[v]`",
          show(shape), kMaxRowElements);
    }
    elements *= std::max<int64_t>(length, 1);
  }
}

void check_items(int64_t count) {
  if (count > kMaxItems) {
    refuse("this has {} items, and the limit for what a kernel unrolls is {}; use a tensor", count,
           kMaxItems);
  }
}

}  // namespace vicinal::frontend
