#include "frontend/ops/contraction.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>

#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"

namespace vicinal::frontend {
namespace {

using Factors = std::vector<Factor>;

bool has(const Ints& labels, int64_t label) { return std::ranges::count(labels, label) != 0; }

Ints among(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return !has(others, label); });
  return labels;
}

Ints without(Ints labels, const Ints& others) {
  std::erase_if(labels, [&](int64_t label) { return has(others, label); });
  return labels;
}

Ints joined(Ints labels, const Ints& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

int64_t axis_of(const Factor& factor, int64_t label) {
  return std::ranges::find(factor.labels, label) - factor.labels.begin();
}

/// The tensor with its axes in the order of `labels`, which may name others too.
Expr ordered(const Factor& factor, const Ints& labels) {
  Ints axes = among(labels, factor.labels);
  for (int64_t& axis : axes) axis = axis_of(factor, axis);
  return permute(factor.x, axes);
}

void sum_out(Factor& factor, int64_t axis) {
  factor.x = drop_axes(row_reduce(Op::RowSum, factor.x, axis), {axis});
  factor.labels.erase(factor.labels.begin() + axis);
}

/// Leaves one axis for each label, and none of length one. So an axis that only one factor really has is
/// never a batch, and a weight is not repeated for it.
void simplify(Factor& factor) {
  for (int64_t axis = std::ssize(factor.labels) - 1; axis >= 0; --axis) {
    const Expr x = factor.x;
    const int64_t first = axis_of(factor, factor.labels[axis]);
    if (x.type().shape[first] != x.type().shape[axis])
      refuse("an axis is named twice in the shape {}, with two lengths; use two letters",
             show(x.type().shape));
    if (first != axis) factor.x = guard(eq(positions(x, first), positions(x, axis)), x);
    if (first != axis || x.type().shape[axis] == 1) sum_out(factor, axis);
  }
}

/// PyTorch wants one dtype, but autocast would let floats of 16 and 32 bits meet.
DType product_dtype(const Factors& factors) {
  DType dtype = factors.at(0).x.type().dtype;
  const auto is_narrow = [](DType each) { return is_float(each) && each != DType::F64; };
  for (const Factor& factor : factors) {
    const DType other = factor.x.type().dtype;
    if (other == DType::Bool) refuse("a product needs numbers, not booleans; convert them with `.float()`");
    if (other != dtype && !(is_narrow(other) && is_narrow(dtype)))
      refuse("a product needs one dtype, but has {} and {}; convert one, as in `a.to(b.dtype)`", show(dtype),
             show(other));
    dtype = promote_types(dtype, other);
  }
  return dtype;
}

class Contraction {
 public:
  Contraction(Context& context, Factors factors, const Ints& result)
      : context_(context), factors_(std::move(factors)), result_(result) {
    const DType dtype = product_dtype(factors_);
    for (Factor& factor : factors_) {
      measure(factor);
      factor.x = cast(factor.x, dtype);
      simplify(factor);
    }
  }

  Expr compute() {
    for (size_t index = 0; index < factors_.size(); ++index) {
      Factor& factor = factors_[index];
      for (const int64_t label : without(factor.labels, needed_beyond(index, index)))
        sum_out(factor, axis_of(factor, label));
    }
    while (factors_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      factors_[first] = multiply(factors_[first], factors_[second], needed_beyond(first, second));
      factors_.erase(factors_.begin() + static_cast<int64_t>(second));
    }
    return reshape(ordered(factors_[0], result_), shape_of(result_));
  }

 private:
  void measure(const Factor& factor) {
    const Shape& shape = factor.x.type().shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& length = lengths_.emplace(factor.labels[axis], 1).first->second;
      if (length != 1 && shape[axis] != 1 && shape[axis] != length) {
        refuse(
            "axis {} of the shape {} meets an axis of length {} in this product; make them equal, or one of "
            "them 1",
            axis, show(shape), length);
      }
      if (length == 1) length = shape[axis];
    }
  }

  Shape shape_of(Ints labels) const {
    for (int64_t& label : labels) label = lengths_.at(label);
    return labels;
  }
  /// In floating point, since a pair that is never chosen may be too large to count.
  double size_of(const Ints& labels) const {
    const Shape shape = shape_of(labels);
    return std::accumulate(shape.begin(), shape.end(), 1.0,
                           [](double size, int64_t length) { return size * static_cast<double>(length); });
  }

  /// The labels of the result and of every factor but these two.
  Ints needed_beyond(size_t first, size_t second) const {
    Ints labels = result_;
    for (size_t index = 0; index < factors_.size(); ++index) {
      if (index != first && index != second) labels = joined(labels, without(factors_[index].labels, labels));
    }
    return labels;
  }

  /// Shared factors meet first, as that happens only once; then those with the smallest product.
  std::pair<size_t, size_t> cheapest_pair() const {
    std::optional<std::tuple<bool, double, bool, size_t, size_t>> best;
    for (size_t second = 1; second < factors_.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Context::Step step(context_);
        const Factor& a = factors_[first];
        const Factor& b = factors_[second];
        const Ints all = joined(a.labels, without(b.labels, a.labels));
        const Ints kept = among(all, needed_beyond(first, second));
        const std::tuple cost{finer(a.x.type().domain, b.x.type().domain) != Domain::Shared, size_of(kept),
                              kept == all, first, second};
        best = std::min(best.value_or(cost), cost);
      }
    }
    return {std::get<3>(best.value()), std::get<4>(best.value())};
  }

  Factor multiply(const Factor& a, const Factor& b, const Ints& needed) const {
    const Ints common = among(a.labels, b.labels);
    const Ints batch = among(common, needed);
    const Ints inner = without(common, needed);
    const Ints rows = without(a.labels, common);
    const Ints columns = without(b.labels, common);
    const Ints labels = joined(joined(batch, rows), columns);
    check_shape(shape_of(labels));
    const Domain domain = finer(a.x.type().domain, b.x.type().domain);
    const auto grouped = [&](const Factor& factor, const Ints& second, const Ints& third) {
      const auto length = [&](const Ints& group) { return ir::elements_of(shape_of(group)); };
      const Expr x = ordered(factor, joined(joined(batch, second), third));
      return context_.lift(reshape(x, {length(batch), length(second), length(third)}), domain);
    };
    const Expr left = grouped(a, rows, inner);
    const Expr right = grouped(b, inner, columns);
    const Type type = left.type().with(shape_of(labels));
    if (left.type().elements() == 0 || right.type().elements() == 0)
      return {context_.builder.constant(type, 0), labels};
    if (!inner.empty() && !(rows.empty() && columns.empty()))
      return {reshape(matmul(left, right), type.shape), labels};

    // Outer products and dot products are elementwise, where they fuse with what surrounds them.
    const Ints all = joined(labels, inner);
    const auto spread = [&](const Factor& factor) {
      Shape shape;
      for (const int64_t label : all) shape.push_back(has(factor.labels, label) ? lengths_.at(label) : 1);
      return conform(context_, reshape(ordered(factor, all), shape), type.with(shape_of(all)));
    };
    Factor product{spread(a) * spread(b), all};
    for (const int64_t label : inner) sum_out(product, axis_of(product, label));
    return product;
  }

  Context& context_;
  Factors factors_;
  const Ints& result_;
  std::map<int64_t, int64_t> lengths_;
};

}  // namespace

Ints broadcast_labels(int64_t count) {
  Ints labels(std::max<int64_t>(count, 0));
  std::iota(labels.begin(), labels.end(), -count);
  return labels;
}

Expr contract(Context& context, std::vector<Factor> factors, const Ints& result) {
  return Contraction(context, std::move(factors), result).compute();
}

}  // namespace vicinal::frontend
