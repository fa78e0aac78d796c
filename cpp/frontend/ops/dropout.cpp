// Dropout. The mask is a pure function of the call's seed, the site and the point, so backward can replay it.
#include "frontend/convert.h"
#include "frontend/operations.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

/// An f64 in [0, 1], as is checked either now or at each call.
Expr probability(const Call& call) {
  Context& context = call.context;
  const Expr p = to_number(context, pinned(context, call["p"])).expr;
  if (p.is(Op::Const)) {
    if (!is_probability(p->constant())) refuse("dropout's `p` is {}; use one between 0 and 1", p->constant());
  } else if (p.is(Op::Input) && p.type() == Type{DType::F64}) {
    context.inputs[p->ints[0]].is_probability = true;
  } else {
    context.raise_if(~((p >= 0) & (p <= 1)), Fault::Kind::Value, "dropout's `p` must be between 0 and 1");
  }
  return conform(context, p, p.type().with(DType::F64));
}

Value dropout(Call& call) {
  Context& context = call.context;
  const Expr p = probability(call);
  if (!call.flag(call.operation.signature[2].name) || p.is_constant(0)) return call["input"];
  if (context.loop.depth > 1) {
    refuse(
        "dropout in a loop within a loop over edges would need a mask for each pair of edges; "
        "make the inner sequence before the outer loop");
  }
  const Expr x = call.floats();
  const Domain domain = context.domain();
  const Type type = x.type().with(domain);
  const bool is_seeded = call.has("seed");
  const Expr seed = context.lift(
      is_seeded ? call.tensor("seed") : context.input(Input::Kind::Seed, {}, {DType::I64}), domain);
  const Expr id = context.builder.add(Op::Id, seed.type());
  const Expr draw = context.builder.add(Op::Random, type.with(DType::F32), {seed, id},
                                        {is_seeded ? 0 : context.next_random_site()});
  // Draws are below one, so the infinite scale of p = 1 is never selected.
  const Expr scale = p.is(Op::Const) ? p.like(1 / (1 - p->number)) : 1 / (1 - p);
  const Expr keep = draw >= conform(context, p, draw.type());
  return context.lift(x, domain) * guard(keep, conform(context, scale, type));
}

}  // namespace

void define_dropout(Table& table) {
  table.define("F.dropout", "input, p=0.5, training=True, inplace=False", dropout);
  table.define("torch.dropout", "input, p, train", dropout);
  table.define("vicinal._host.seeded_dropout", "input, p, training, seed", dropout);
}

}  // namespace vicinal::frontend
