#include "passes/endpoints.h"

#include "ir/conditions.h"
#include "passes/fold.h"

namespace vicinal::passes {

using namespace ir;

namespace {

Expr without_guards(Expr x, Expr known) {
  const auto guarded = as_guard(x);
  return guarded && implies(known, guarded->condition) ? without_guards(guarded->value, known) : x;
}

}  // namespace

EndpointAnalysis::End EndpointAnalysis::find(Expr x, Expr known, int depth) {
  const std::pair key(x.id, known.id);
  if (!ends_.contains(key))
    ends_[key] = depth == 0 ? End{} : find_anew(without_guards(x, known), known, depth - 1);
  return ends_[key];
}

EndpointAnalysis::End EndpointAnalysis::find_anew(Expr x, Expr known, int depth) {
  if (x.is(Op::Gather) && x->map != Map::Key) return {x->map, x.arg(0).type().domain};
  if (!is_rowwise(x->op) && !x.is(Op::Const) && !x.is(Op::Iota) && !x.is(Op::Gather) && !x.is(Op::Product))
    return {};
  End end{Map::All};
  for (const Expr arg : x.args()) {
    if (arg.type().domain != Domain::Edge) continue;
    const End other = find(arg, known, depth);
    if (!other.map || (end.map != Map::All && other.map != Map::All && other.map != end.map)) return {};
    if (other.map != Map::All) end = other;
  }
  // A table is never looked up from the shared point.
  return x->map == Map::Key && end.map == Map::All ? End{Map::Dst, Domain::Vertex} : end;
}

Expr EndpointAnalysis::rebuild(Expr x, Expr known, Domain domain) {
  if (x.type().domain != Domain::Edge) return x;
  x = without_guards(x, known);
  if (x.is(Op::Gather) && x->map != Map::Key)
    return x.arg(0).type().domain == domain ? x.arg(0) : gather(Map::All, x.arg(0), domain);
  const std::tuple key(x.id, known.id, domain);
  if (!rebuilt_.contains(key)) {
    Exprs args;
    for (const Expr arg : x.args()) args.push_back(rebuild(arg, known, domain));
    rebuilt_[key] = x.builder->copy(moved(x.node(), domain), args);
  }
  return rebuilt_[key];
}

}  // namespace vicinal::passes
