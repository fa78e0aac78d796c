#include "frontend/trace.h"

#include "frontend/convert.h"
#include "frontend/evaluator.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"
#include "ir/verify.h"
#include "support/error.h"

namespace vicinal::frontend {
namespace {

Arguments arguments_of(Context& context) {
  const KernelCall& call = context.kernel;
  const auto value_of = [&](Object object) {
    const Handle handle{call.per_edge ? Handle::Role::Edge : Handle::Role::Center};
    return object == call.graph ? Value(handle) : load(context, object);
  };
  Arguments arguments;
  for (const Object object : call.positional) arguments.positional.push_back(value_of(object));
  for (const auto& [name, object] : call.keywords) arguments.keywords.emplace_back(name, value_of(object));
  return arguments;
}

/// The rows that Python would stack, one for each point of the context's domain.
Expr stacked(Context& context, const Value& row) {
  if (!usable(row).is_numeric()) {
    refuse(
        "a kernel must return a tensor, a number, a per-edge sequence of these, or a tuple of all three, "
        "but this gives {}; return the tensors in a flat tuple",
        show(row));
  }
  const Tensor tensor = to_tensor(context, row);
  const DType dtype = tensor.weak && is_float(tensor.dtype()) ? context.widest_float : tensor.dtype();
  return conform(context, tensor.expr, {dtype, tensor.shape(), context.domain()});
}

Expr output_of(Context& context, const Value& result) {
  const Value value = result.is<Iterator*>() ? iterate(context, result) : result;
  const auto* sequence = value.to<const Sequence>();
  if (sequence == nullptr) return stacked(context, value);
  if (sequence->filter) {
    refuse(
        "a filtered sequence has no element for some edges, so it cannot be returned; "
        "write `[a if condition else b for ...]`");
  }
  const EdgeLoop loop(context, *sequence);
  return stacked(context, loop.element());
}

Trace run(Context& context) {
  Evaluator evaluator(context);
  context.backtrace = [&] { return evaluator.backtrace(); };
  try {
    const Value result =
        evaluator.call(context.make(Closure{context.kernel.function}), arguments_of(context));
    const auto* tuple = result.to<Collection>();
    const bool returns_tuple =
        tuple != nullptr && tuple->kind == Collection::Kind::Tuple && !tuple->items.empty();
    Exprs outputs;
    for (const Value& part : returns_tuple ? tuple->items : Values{result})
      outputs.push_back(output_of(context, part));
    outputs.insert(outputs.end(), context.fault_counts.begin(), context.fault_counts.end());
    Trace traced{context.builder.finish(outputs), std::move(context.inputs), std::move(context.faults),
                 returns_tuple};
    ir::verify_graph(traced.function);
    return traced;
  } catch (const Refusal& refusal) {
    throw CompileError(render(context.host, refusal.what(), evaluator.backtrace()));
  }
}

}  // namespace

Trace trace(Host& host, const KernelCall& call) {
  Context context(host, call, DType::F32);
  Trace traced = run(context);
  if (context.widest_float == DType::F32) return traced;
  // A float64 tensor may have turned up after a degree was converted, so start again knowing of it.
  Context wider(host, call, context.widest_float);
  return run(wider);
}

}  // namespace vicinal::frontend
