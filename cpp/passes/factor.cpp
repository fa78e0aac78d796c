#include "passes/factor.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>

#include "ir/conditions.h"
#include "ir/rewrite.h"
#include "passes/fold.h"
#include "passes/hoist.h"

namespace vicinal::passes {
namespace {

using namespace ir;

// Products share subexpressions, so an unbounded walk could take exponential time.
constexpr int kMostFlattenDepth = 8;
constexpr int kMostSearchDepth = 4;

struct Factor {
  Value value;
  bool inverted = false;
  auto operator<=>(const Factor&) const = default;
};
/// A product, sorted. Every factor has the product's shape, through views if need be.
using Factors = std::vector<Factor>;

struct Product {
  Factors varying;
  Factors fixed;
};

/// A sum over edges that the function already computes.
struct KnownSum {
  Factors fixed;
  Expr result;
};

/// A sum made from known ones, which has still to be scaled by the `missing` factors.
struct Reuse {
  Expr sum;
  Factors missing;
};

class Factorer {
 public:
  Factorer(Builder& builder, Map map, Domain vertices, std::map<Factors, KnownSum>& known)
      : builder_(builder), map_(map), vertices_(vertices), known_(known) {}

  Expr sum(Expr term) {
    const Product product = split(flatten(term, false, kMostFlattenDepth));
    if (const auto reuse = from_known_sums(product, kMostSearchDepth)) {
      return where_edges_exist(scale(reuse->sum, reuse->missing));
    }
    Expr result;
    if (product.fixed.empty()) {
      result = reduce(Op::ReduceSum, map_, term, vertices_);
    } else {
      const Expr inner =
          product.varying.empty()
              ? folded(
                    broadcast(cast(degree(builder_, map_, vertices_), term.type().dtype), term.type().shape))
              : folded(reduce(Op::ReduceSum, map_, multiply(term.like(1), product.varying), vertices_));
      result = where_edges_exist(scale(inner, product.fixed));
    }
    if (!product.varying.empty()) known_.emplace(product.varying, KnownSum{product.fixed, result});
    return result;
  }

 private:
  Factors flatten(Expr x, bool inverted, int depth) {
    if (x.is_constant(1)) return {};
    if (depth > 0 && (x.is(Op::Mul) || x.is(Op::Div))) {
      return joined(flatten(x.arg(0), inverted, depth - 1),
                    flatten(x.arg(1), inverted != x.is(Op::Div), depth - 1));
    }
    if (x.is(Op::Neg)) return joined(flatten(x.arg(0), inverted, depth), {{x.like(-1).id}});
    if (!x.is(Op::Broadcast) && !x.is(Op::Reshape)) return {{x.id, inverted}};
    return transformed(flatten(x.arg(0), inverted, depth),
                       [&](Expr inner) { return folded(builder_, x.node(), {inner}); });
  }

  static Factors joined(Factors a, const Factors& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
  }

  template <typename Transform>
  Factors transformed(Factors factors, const Transform& transform) {
    for (Factor& factor : factors) factor.value = transform(builder_[factor.value]).id;
    return factors;
  }

  Product split(Factors factors) {
    std::ranges::sort(factors);
    Product product;
    for (const Factor& factor : factors) {
      (is_fixed_along(builder_[factor.value], map_) ? product.fixed : product.varying).push_back(factor);
    }
    return product;
  }

  /// Narrow factors meet first, so that folding can keep their product narrow.
  Expr multiply(Expr one, Factors factors) {
    std::ranges::stable_sort(factors, {}, [&](const Factor& factor) {
      const Expr base = under_views(builder_[factor.value]);
      return std::pair(base.is(Op::Const) ? 0 : base.type().elements(), factor.inverted);
    });
    Expr product = one;
    for (const auto [value, inverted] : factors) {
      product = folded(inverted ? product / builder_[value] : product * builder_[value]);
    }
    return product;
  }

  /// A true division stays one: its divisor's reciprocal would round, and could overflow.
  Expr scale(Expr sum, const Factors& fixed) {
    Factors numerator = transformed(fixed, [&](Expr x) { return ungathered(x, vertices_); });
    Factors denominator;
    std::ranges::copy_if(numerator, std::back_inserter(denominator), &Factor::inverted);
    std::erase_if(numerator, [](const Factor& factor) { return factor.inverted; });
    return multiply(folded(sum * multiply(sum.like(1), numerator)), denominator);
  }

  /// A sum over no edges is zero, even when a factor such as 1 / degree is not finite there.
  Expr where_edges_exist(Expr x) { return guard(has_edges(builder_, map_, vertices_), x); }

  std::optional<Reuse> from_known_sums(const Product& product, int depth) {
    if (const auto found = known_.find(product.varying);
        found != known_.end() && std::ranges::includes(product.fixed, found->second.fixed)) {
      Reuse reuse{found->second.result, {}};
      std::ranges::set_difference(product.fixed, found->second.fixed, std::back_inserter(reuse.missing));
      return reuse;
    }
    for (size_t index = 0; depth > 0 && index < product.varying.size(); ++index) {
      if (product.varying[index].inverted) continue;
      const Expr factor = builder_[product.varying[index].value];
      Factors others = joined(product.varying, product.fixed);
      others.erase(others.begin() + static_cast<ptrdiff_t>(index));
      auto reuse = factor.is(Op::Add) ? across_addition(factor, others, depth - 1)
                                      : across_contraction(factor, others, depth - 1);
      if (reuse) return reuse;
    }
    return std::nullopt;
  }

  std::optional<Reuse> with_term(Expr term, const Factors& others, int depth) {
    return from_known_sums(split(joined(flatten(term, false, kMostFlattenDepth), others)), depth);
  }

  std::optional<Reuse> across_addition(Expr addition, const Factors& others, int depth) {
    const auto left = with_term(addition.arg(0), others, depth);
    const auto right = left ? with_term(addition.arg(1), others, depth) : std::nullopt;
    if (!right) return std::nullopt;
    const Expr first = scale(left->sum, left->missing);
    return Reuse{first + scale(right->sum, right->missing), {}};
  }

  std::optional<Reuse> across_contraction(Expr factor, const Factors& others, int depth) {
    const Expr contraction = factor.is(Op::Reshape) ? factor.arg(0) : factor;
    if (!contraction.is(Op::RowSum)) return std::nullopt;
    const Expr term = contraction.arg(0);
    const Factors widened = transformed(others, [&](Expr x) {
      return folded(broadcast(folded(reshape(x, contraction.type().shape)), term.type().shape));
    });
    const auto inner = with_term(term, widened, depth);
    if (!inner) return std::nullopt;
    // What came from outside the contraction goes back outside, where it is narrow.
    Factors inside;
    Factors outside;
    for (const Factor& missing : inner->missing) {
      const auto found = std::ranges::find(widened, missing);
      found == widened.end() ? inside.push_back(missing) : outside.push_back(others[found - widened.begin()]);
    }
    const Expr sum = row_reduce(Op::RowSum, scale(inner->sum, inside), contraction->ints[0]);
    return Reuse{reshape(sum, factor.type().shape), outside};
  }

  Builder& builder_;
  Map map_;
  Domain vertices_;
  std::map<Factors, KnownSum>& known_;
};

}  // namespace

Function factor_sums(const Function& function) {
  std::map<Map, std::map<Factors, KnownSum>> known;
  return rewrite(function, [&](Builder& builder, const Node& node, const Exprs& args) {
    if (node.op != Op::ReduceSum || !is_endpoint(node.map) || !is_float(node.type.dtype))
      return folded(builder, node, args);
    return Factorer(builder, node.map, node.type.domain, known[node.map]).sum(args[0]);
  });
}

}  // namespace vicinal::passes
