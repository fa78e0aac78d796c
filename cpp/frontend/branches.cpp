#include "frontend/branches.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "frontend/accumulators.h"
#include "frontend/convert.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// Selects the values of the route `yes` where its path holds, and those of `no` elsewhere.
class Merger {
 public:
  Merger(Context& context, const Route& yes, const Route& no) : context_(context), yes_(yes), no_(no) {}

  Value merge(const Value& a, const Value& b) {
    const Context::Step step(context_);
    if (a == b || a.is<Unusable>()) return a;
    if (b.is<Unusable>()) return b;
    if (a.is_numeric() && b.is_numeric()) return merge_tensors(tensor_along(yes_, a), tensor_along(no_, b));
    if (a.is<const Accumulator*>() && b.is<const Accumulator*>()) {
      return merge_accumulators(context_, yes_.path, *a.to<const Accumulator>(), *b.to<const Accumulator>());
    }
    if (a.is<const Sequence*>() && b.is<const Sequence*>() && yes_.path.type().domain != Domain::Edge) {
      const EdgeLoop loop(context_, *zip(context_, {a.to<const Sequence>(), b.to<const Sequence>()}));
      const Values& pair = loop.element().to<Collection>()->items;
      return loop.yield(merge(pair[0], pair[1]));
    }
    const auto* first = usable(a).to<Collection>();
    const auto* second = usable(b).to<Collection>();
    if (first == nullptr || second == nullptr || first->kind != second->kind || first->keys != second->keys ||
        first->items.size() != second->items.size()) {
      refuse_pair(a, b);
    }
    // It stands for either of two lists, so it must not grow.
    Collection* merged = context_.make(Collection{first->kind, {}, first->keys});
    for (size_t index = 0; index < first->items.size(); ++index) {
      merged->items.push_back(merge(first->items[index], second->items[index]));
    }
    return merged;
  }

 private:
  [[noreturn]] static void refuse_pair(const Value& a, const Value& b) {
    refuse(
        "a run-time condition chooses between {} and {}; both branches must give tensors of one shape, "
        "numbers, or like tuples or lists of these",
        show(a), show(b));
  }

  Tensor tensor_along(const Route& route, const Value& value) {
    const auto* tensor = value.as<Tensor>();
    if (tensor == nullptr) return to_tensor(context_, value);
    context_.check(*tensor, route);
    return *tensor;
  }

  Tensor merge_tensors(const Tensor& a, const Tensor& b) {
    if (!a.weak && !b.weak && a.shape() != b.shape()) refuse_pair(a, b);
    Tensor merged = context_.stamp(where(context_, yes_.path, a, b));
    merged.guard = {};
    for (const Tensor* part : {&a, &b}) {
      for (const Time storage : part->storages) {
        if (!part->weak && std::ranges::count(merged.storages, storage) == 0)
          merged.storages.push_back(storage);
      }
    }
    return merged;
  }

  Context& context_;
  const Route& yes_;
  const Route& no_;
};

}  // namespace

Variables join(Context& context, const std::vector<Outcome>& outcomes) {
  Outcome joined = outcomes.back();
  for (const Outcome& outcome : outcomes | std::views::reverse | std::views::drop(1)) {
    Merger merger(context, outcome.route, joined.route);
    for (auto& [name, value] : joined.variables) {
      try {
        value = merger.merge(outcome.variables.at(name), value);
      } catch (const Refusal& refusal) {
        value = Unusable{refusal.what()};  // only an error if the kernel reads it
      }
    }
    for (const auto& [storage, time] : outcome.route.writes) {
      joined.route.writes[storage] = std::max(joined.route.writes[storage], time);
    }
    const Exprs paths = unify(context, {Tensor{outcome.route.path}, Tensor{joined.route.path}}, DType::Bool);
    joined.route.path = paths[0] | paths[1];
  }
  context.route = std::move(joined.route);
  return std::move(joined.variables);
}

}  // namespace vicinal::frontend
