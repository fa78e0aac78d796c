#include <functional>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/dense.h"
#include "passes/endpoints.h"
#include "passes/scaling.h"

namespace vicinal::passes {
namespace {

using namespace ir;

constexpr int kMostCrossingDepth = 12;

/// Does to a row of any shape what the path from a term up to its sum does: scalings and guards.
using Weighting = std::function<Expr(Expr)>;

class SumCrosser {
 public:
  explicit SumCrosser(const Function& function)
      : function_(function), users_(function.users()), rewriter_(function) {
    for (const Value output : function.outputs) users_[output].push_back(kNoValue);
  }

  Function run() {
    for (const Value value : function_.values()) {
      const Expr copy = rewriter_.copy(value);
      if (!copy.is(Op::ReduceSum) || !is_endpoint(copy->map)) continue;
      sum_ = copy;
      if (const Expr crossed = cross(function_[value].args[0], std::identity(), {}, kMostCrossingDepth))
        rewriter_[value] = crossed;
    }
    return rewriter_.finish();
  }

 private:
  Expr summed(Expr term) const { return reduce(Op::ReduceSum, sum_->map, term, sum_.type().domain); }

  /// The weighted sum of `term`, if a product in it can be done afterwards.
  Expr cross(Value term, const Weighting& weighted, Expr known, int depth) {
    const Node& node = function_[term];
    const Expr x = rewriter_[term];
    // A product that something else needs at the edges stays there anyway.
    if (depth == 0 || users_[term].size() > 1) return {};
    if (const auto scaling = as_scaling(x)) {
      const Value inner = rewriter_[node.args[scaling->arg]] == x.arg(scaling->arg)
                              ? node.args[scaling->arg]
                              : node.args[1 - scaling->arg];
      return cross(
          inner, [&](Expr row) { return weighted(scaling->apply(row)); }, both(known, scaling->condition),
          depth - 1);
    }
    const auto below = [&](size_t arg) { return cross(node.args[arg], weighted, known, depth - 1); };
    switch (node.op) {
      case Op::Product: {
        const Shape& matrix = x.arg(1).type().shape;
        if (node.map != Map::All || (ends_.end_of(x.arg(0), known) && matrix[1] <= matrix[0])) return {};
        return guard(has_edges(rewriter_.builder(), sum_->map, sum_.type().domain),
                     product(summed(weighted(x.arg(0))), x.arg(1)));
      }
      case Op::Reshape: {
        const Expr inner = below(0);
        return inner ? reshape(inner, node.type.shape) : inner;
      }
      case Op::Add:
      case Op::Sub: {
        Exprs sums{below(0), below(1)};
        if (!sums[0] && !sums[1]) return {};
        for (const size_t arg : {0, 1}) {
          if (!sums[arg]) sums[arg] = summed(weighted(rewriter_[node.args[arg]]));
        }
        return ir::apply(node.op, sums);
      }
      default: return {};
    }
  }

  const Function& function_;
  std::vector<Values> users_;
  Rewriter rewriter_;
  EndpointAnalysis ends_;
  Expr sum_;
};

}  // namespace

Function multiply_after_sums(const Function& function) { return SumCrosser(function).run(); }

}  // namespace vicinal::passes
