#include "passes/hoist.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/cost.h"
#include "passes/fold.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostCostToSink = 2;
constexpr int kMostSummandDepth = 6;

bool has_no_domain(Expr x) { return x.is(Op::Const) || x.is(Op::Iota); }

/// The gather through which all of `args` can be had, if there is one.
Expr common_gather(const Exprs& args) {
  Expr common;
  for (const Expr arg : args) {
    const Expr base = under_views(arg);
    if (has_no_domain(base)) continue;
    if (!base.is(Op::Gather) || base->map == Map::Key) return {};
    if (!common || common->map == Map::All) {
      common = base;
    } else if (base->map != Map::All && base->map != common->map) {
      return {};
    }
  }
  return common;
}

void collect_summands(Expr x, int depth, Exprs& summands) {
  if (x.is(Op::Add) && depth > 0) {
    for (const Expr arg : x.args()) collect_summands(arg, depth - 1, summands);
  } else {
    summands.push_back(x);
  }
}

/// `term` with the summands that come along `map` added up before the gather, if there are several.
Expr with_summands_merged(Expr term, Map map) {
  Exprs summands;
  collect_summands(term, kMostSummandDepth, summands);
  const auto is_gathered = [&](Expr x) {
    return under_views(x).is(Op::Gather) && under_views(x)->map == map;
  };
  const auto others = std::ranges::stable_partition(summands, is_gathered);
  // The caller's own rows may be meant to cancel in the order written.
  const auto is_given = [](Expr x) { return under_views(x).is(Op::Gather) || under_views(x).is(Op::Input); };
  if (others.begin() - summands.begin() < 2 || std::ranges::any_of(others, is_given)) return term;
  const Domain domain = under_views(summands[0]).arg(0).type().domain;
  Expr total = ungathered(summands[0], domain);
  for (const Expr summand : std::ranges::subrange(summands.begin() + 1, others.begin()))
    total = folded(total + ungathered(summand, domain));
  return std::accumulate(others.begin(), others.end(), folded(gather(map, total)));
}

/// What it takes to compute a wide row at an edge.
struct Recipe {
  int cost = 0;
  std::set<Value> wide_rows;
};

class Sinker {
 public:
  explicit Sinker(const Function& function) : function_(function), rewriter_(function) {}

  Function run() {
    for (const Value value : function_.values()) {
      const Node& node = function_[value];
      if (node.op == Op::Gather && is_endpoint(node.map)) {
        rewriter_.replace(value, [&](const Node&, const Exprs&) { return at_edges(node.args[0], node.map); });
      } else {
        rewriter_.replace(
            value, [&](const Node&, const Exprs& args) { return folded(rewriter_.builder(), node, args); });
      }
      recipes_.push_back(recipe_of(value));
    }
    return rewriter_.finish();
  }

 private:
  Recipe recipe_of(Value value) const {
    const Node& node = function_[value];
    if (is_narrow(node.type) || node.op == Op::Const || (node.op == Op::Gather && node.map == Map::All))
      return {};
    Recipe stored{0, {value}};
    if (!is_elementwise(node.op) && !is_view(node.op)) return stored;
    if (std::ranges::count(function_.outputs, value) > 0) return stored;
    Recipe recipe{info(node.op).cost, {}};
    for (const Value arg : node.args) {
      recipe.cost += recipes_[arg].cost;
      recipe.wide_rows.insert(recipes_[arg].wide_rows.begin(), recipes_[arg].wide_rows.end());
    }
    return recipe.cost <= kMostCostToSink && recipe.wide_rows.size() <= 1 ? recipe : stored;
  }

  Expr at_edges(Value value, Map map) {
    if (recipes_[value].cost == 0) return folded(gather(map, rewriter_[value]));
    Exprs args;
    for (const Value arg : function_[value].args) args.push_back(at_edges(arg, map));
    return folded(rewriter_.builder(), moved(function_[value], Domain::Edge), args);
  }

  const Function& function_;
  Rewriter rewriter_;
  std::vector<Recipe> recipes_;
};

}  // namespace

Expr ungathered(Expr x, Domain domain) {
  if (x.is(Op::Gather))
    return x.arg(0).type().domain == domain ? x.arg(0) : gather(Map::All, x.arg(0), domain);
  return folded(*x.builder, moved(x.node(), domain),
                has_no_domain(x) ? Exprs{} : Exprs{ungathered(x.arg(0), domain)});
}

bool is_fixed_along(Expr x, Map map) {
  const Expr base = under_views(x);
  return has_no_domain(base) || (base.is(Op::Gather) && (base->map == map || base->map == Map::All));
}

Function hoist_to_endpoints(const Function& function) {
  return rewrite(function, [](Builder& builder, const Node& node, const Exprs& args) {
    if (node.op == Op::ReduceSum && is_endpoint(node.map))
      return folded(builder, node, {with_summands_merged(args[0], opposite(node.map))});
    const Expr common = is_rowwise(node.op) && !is_view(node.op) ? common_gather(args) : Expr{};
    if (!common) return folded(builder, node, args);
    const Domain domain = common.arg(0).type().domain;
    Exprs hoisted;
    for (const Expr arg : args) hoisted.push_back(ungathered(arg, domain));
    return folded(gather(common->map, folded(builder, moved(node, domain), hoisted), node.type.domain));
  });
}

Function sink_cheap_rows(const Function& function) { return Sinker(function).run(); }

}  // namespace vicinal::passes
