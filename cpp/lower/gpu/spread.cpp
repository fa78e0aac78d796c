#include "lower/gpu/spread.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/conditions.h"
#include "passes/fold.h"
#include "support/integers.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;
using passes::folded;

int64_t power_of_two_for(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

struct Axis {
  int64_t length;
  int64_t stride;
};

/// Innermost first and never none, with those joined that run on from each other.
std::vector<Axis> axes_of(const Shape& shape, const Layout& layout) {
  std::vector<Axis> axes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!axes.empty() && layout.strides[axis] == axes.back().length * axes.back().stride) {
      axes.back().length *= shape[axis];
    } else {
      axes.push_back({shape[axis], layout.strides[axis]});
    }
  }
  if (axes.empty()) axes.push_back({1, 0});
  return axes;
}

Expr offset_along(const std::vector<Axis>& axes, Expr position) {
  Expr offset = position.like(0);
  for (const Axis& axis : axes) {
    const auto length = static_cast<double>(axis.length);
    const Expr outer = &axis == &axes.back() ? position.like(0) : folded(position / length);
    const Expr coordinate = folded(position - folded(outer * length));
    offset = folded(offset + folded(coordinate * static_cast<double>(axis.stride)));
    position = outer;
  }
  return offset;
}

}  // namespace

int64_t Group::lanes_for(int64_t elements) const {
  return power_of_two_for(elements / std::gcd(elements, vector));
}

Spread::Spread(int64_t elements, const Group& group)
    : elements(elements),
      vector(std::min(std::gcd(elements, group.vector), power_of_two_for(divided_up(elements, group.lanes)))),
      width(std::min(group.lanes, power_of_two_for(vectors()))),
      copies(group.lanes / width),
      chunks(divided_up(vectors(), width)) {}

Chunk::Chunk(const Spread& spread, Expr lane, Expr number) : spread_(spread), lane_(lane), number_(number) {}

Expr Chunk::position() const {
  const Expr across =
      spread_.width == 1 ? lane_.like(0) : folded(lane_ / static_cast<double>(spread_.copies));
  return folded(folded(number_ * static_cast<double>(spread_.width)) + across);
}

bool Chunk::is_full() const {
  return spread_.width * (number_.is(Op::Const) ? number_->ints[0] + 1 : spread_.chunks) <= spread_.vectors();
}

Expr Chunk::has_vector() const {
  return is_full() ? Expr{} : position() < static_cast<double>(spread_.vectors());
}

Expr Chunk::owns_vector() const {
  if (spread_.copies == 1) return has_vector();
  const Expr is_first = eq(lane_ & static_cast<double>(spread_.copies - 1), lane_.like(0));
  return both(has_vector(), is_first);
}

std::vector<Chunk::Offset> Chunk::offsets(const Shape& shape, const Layout& layout) const {
  const Expr last = lane_.like(static_cast<double>(spread_.vectors() - 1));
  const Expr place = is_full() ? position() : apply(Op::Min, {position(), last});
  const int64_t vector = spread_.vector;
  std::vector<Axis> axes = axes_of(shape, layout);
  std::vector<Offset> found;
  if (const auto [length, stride] = axes[0]; length % vector == 0) {
    axes[0] = {length / vector, stride * vector};
    const Expr first = offset_along(axes, place);
    for (int64_t element = 0; element < vector; ++element)
      found.push_back({first, layout.offset + element * stride});
    return found;
  }
  for (int64_t element = 0; element < vector; ++element) {
    const Expr flat = folded(place * static_cast<double>(vector) + static_cast<double>(element));
    found.push_back({offset_along(axes, flat), layout.offset});
  }
  return found;
}

bool Chunk::is_aligned(const Shape& shape, const Layout& layout) const {
  const std::vector<Axis> axes = axes_of(shape, layout);
  const auto divides = [&](int64_t number) { return number % spread_.vector == 0; };
  return axes[0].stride == 1 && divides(axes[0].length) && divides(layout.offset) &&
         std::ranges::all_of(axes | std::views::drop(1), divides, &Axis::stride);
}

int64_t offset_of(int64_t position, const Shape& shape, const Layout& layout) {
  int64_t offset = layout.offset;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    offset += position % shape[axis] * layout.strides[axis];
  return offset;
}

}  // namespace vicinal::lower::gpu
