#include "lower/nest.h"

#include <algorithm>
#include <utility>

#include "passes/fold.h"

namespace vicinal::lower {

using namespace ir;

namespace {

constexpr int64_t kMostUnrolledInstructions = 256;

}  // namespace

Place Lanes::within(const Place& place) const {
  const Ints& strides = place.layout.strides;
  Place found{place.array, place.element, {place.layout.offset, {}}};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    found.layout.offset += constant[axis] * strides[axis];
    if (!variable[axis] || strides[axis] == 0) continue;
    found.element =
        passes::folded(found.element + passes::folded(variable[axis] * static_cast<double>(strides[axis])));
  }
  if (count > 1) found.layout.strides = {strides.back()};
  return found;
}

Expr Lanes::splat(Expr scalar) const {
  return count == 1 ? scalar : scalar.builder->add(Op::Splat, type(scalar.type().dtype), {scalar});
}

Expr Lanes::load(const Place& place, DType dtype) const {
  const auto [array, element, layout] = within(place);
  if (!array) {
    const Expr first = splat(cast(element + static_cast<double>(layout.offset), dtype));
    return count == 1
               ? first
               : first + first.builder->add(Op::Iota, type(dtype)) * static_cast<double>(layout.strides[0]);
  }
  if (count > 1 && layout.strides[0] == 0) return splat(lower::load(array, element, {}, {layout.offset, {}}));
  return lower::load(array, element, type(dtype).shape, layout);
}

void Lanes::store(const Place& place, Expr vector) const {
  const auto [array, element, layout] = within(place);
  lower::store(array, element, vector, layout);
}

Nest::Nest(Builder& builder, const Registers& registers, Shape shape, int64_t cost)
    : builder_(builder),
      registers_(registers),
      shape_(std::move(shape)),
      cost_(cost),
      merges_(shape_.size(), true) {}

void Nest::declare(const Ints& strides) {
  for (size_t axis = 0; axis + 1 < shape_.size(); ++axis) {
    if (strides[axis] != strides[axis + 1] * shape_[axis + 1]) merges_[axis] = false;
  }
}

bool Nest::unrolls(int64_t vectors) const {
  // A tile that may live in registers has to be indexed by constants everywhere.
  return vectors * registers_.bytes <= registers_.budget_bytes() ||
         vectors * cost_ <= kMostUnrolledInstructions;
}

void Nest::run(const Visit& visit) const {
  run_batches([&](const std::vector<Lanes>& batch) { std::ranges::for_each(batch, visit); });
}

void Nest::run_batches(const VisitBatch& visit, const Visit& before_row, const Visit& after_row) const {
  std::vector<Loop> loops;
  int64_t length = 1;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    length *= shape_[axis];
    if (axis + 1 == shape_.size() || !merges_[axis]) loops.push_back({axis, std::exchange(length, 1)});
  }
  const Lanes origin{Exprs(shape_.size()), Ints(shape_.size())};
  if (loops.empty()) {
    visit({origin});
    return;
  }
  run_outer(loops, 0, origin, [&](const Lanes& at) {
    if (before_row) before_row(at);
    run_row(loops.back(), at, visit);
    if (after_row) after_row(at);
  });
}

void Nest::run_outer(const std::vector<Loop>& loops, size_t depth, Lanes at, const Visit& row) const {
  if (depth + 1 == loops.size()) {
    row(at);
    return;
  }
  int64_t vectors = (loops.back().length + registers_.lanes() - 1) / registers_.lanes();
  for (size_t outer = depth; outer + 1 < loops.size(); ++outer) vectors *= loops[outer].length;
  const auto [axis, length] = loops[depth];
  if (unrolls(vectors)) {
    for (; at.constant[axis] < length; ++at.constant[axis]) run_outer(loops, depth + 1, at, row);
    return;
  }
  for_range(index(builder_, 0), index(builder_, length), index(builder_, 1), [&, axis = axis](Expr counter) {
    at.variable[axis] = counter;
    run_outer(loops, depth + 1, at, row);
  });
}

void Nest::run_row(const Loop& loop, Lanes at, const VisitBatch& visit) const {
  const int64_t lanes = registers_.lanes();
  const auto visit_span = [&](int64_t begin, int64_t end) {
    std::vector<Lanes> batch;
    for (int64_t first = begin; first < end; first += lanes) {
      at.constant[loop.axis] = first;
      at.count = std::min(lanes, end - first);
      at.ordinal = first / lanes % kUnroll;
      batch.push_back(at);
      if (std::ssize(batch) == kUnroll || first + lanes >= end) visit(std::exchange(batch, {}));
    }
  };
  const int64_t step = kUnroll * lanes;
  const int64_t looped = unrolls((loop.length + lanes - 1) / lanes) ? 0 : loop.length / step * step;
  if (looped > 0) {
    for_range(index(builder_, 0), index(builder_, looped), index(builder_, step), [&](Expr counter) {
      at.variable[loop.axis] = counter;
      visit_span(0, step);
    });
    at.variable[loop.axis] = {};
  }
  visit_span(looped, loop.length);
}

}  // namespace vicinal::lower
