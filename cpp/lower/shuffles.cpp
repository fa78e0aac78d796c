#include "lower/shuffles.h"

#include <algorithm>
#include <numeric>

namespace vicinal::lower {
namespace {

using namespace ir;

/// Shuffles that stay within blocks of this size are the cheap ones, on every target.
constexpr int64_t kBlockBytes = 16;

Expr shuffle(Expr a, Expr b, Ints lanes) {
  const Shape shape = lanes.size() == 1 ? Shape{} : Shape{std::ssize(lanes)};
  return a.builder->add(Op::Shuffle, a.type().with(shape), {a, b}, std::move(lanes));
}

/// A vector of partial results, and which of the original vectors each lane belongs to.
struct Partials {
  Expr vector;
  Ints owners;
};

/// Within each `span` of lanes, combines adjacent `unit`s of `a`, and then those of `b`.
Partials combine_pairs(Op combiner, const Partials& a, const Partials& b, int64_t unit, int64_t span) {
  const auto lanes = std::ssize(a.owners);
  Ints even;
  Ints odd;
  Ints owners;
  for (int64_t start = 0; start < lanes; start += span) {
    for (const int64_t side : {int64_t{0}, lanes}) {
      for (int64_t lane = start; lane < start + span; ++lane) {
        if (lane / unit % 2 == 1) continue;
        even.push_back(side + lane);
        odd.push_back(side + lane + unit);
        owners.push_back((side == 0 ? a : b).owners[lane]);
      }
    }
  }
  const Expr left = shuffle(a.vector, b.vector, even);
  return {apply(combiner, {left, shuffle(a.vector, b.vector, odd)}), owners};
}

Partials joined(const Partials& a, const Partials& b) {
  Ints owners = a.owners;
  owners.insert(owners.end(), b.owners.begin(), b.owners.end());
  Ints picks(owners.size());
  std::iota(picks.begin(), picks.end(), 0);
  return {shuffle(a.vector, b.vector, picks), owners};
}

/// An odd one out is paired with itself.
template <typename Join>
std::vector<Partials> pairwise(const std::vector<Partials>& partials, const Join& join) {
  std::vector<Partials> next;
  for (size_t first = 0; first < partials.size(); first += 2) {
    next.push_back(join(partials[first], partials[std::min(first + 1, partials.size() - 1)]));
  }
  return next;
}

}  // namespace

Expr widen(Expr vector, Expr filler, int64_t lanes) {
  const int64_t present = vector.type().elements();
  if (present == lanes) return vector;
  Ints picks;
  for (int64_t lane = 0; lane < lanes; ++lane) picks.push_back(std::min(lane, present));
  return shuffle(vector, filler, picks);
}

Expr reduce_each(Op combiner, const Exprs& vectors) {
  const int64_t lanes = vectors[0].type().elements();
  const int64_t block = std::min(lanes, kBlockBytes / bytes_of(vectors[0].type().dtype));
  std::vector<Partials> partials;
  for (const Expr vector : vectors) partials.push_back({vector, Ints(lanes, std::ssize(partials))});
  for (int64_t combined = 1; combined < lanes; combined *= 2) {
    partials = pairwise(partials, [&](const Partials& a, const Partials& b) {
      return combined < block ? combine_pairs(combiner, a, b, 1, block)
                              : combine_pairs(combiner, a, b, block, lanes);
    });
  }
  // Vectors shorter than their number leave several partial results, which are joined end to end.
  while (partials.size() > 1) partials = pairwise(partials, joined);
  Ints picks;
  for (int64_t owner = 0; owner < std::ssize(vectors); ++owner) {
    picks.push_back(std::ranges::find(partials[0].owners, owner) - partials[0].owners.begin());
  }
  return shuffle(partials[0].vector, partials[0].vector, picks);
}

}  // namespace vicinal::lower
