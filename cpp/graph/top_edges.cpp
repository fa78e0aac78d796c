#include "graph/top_edges.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/parallel.h"

namespace vicinal::graph {
namespace {

constexpr int64_t kEdgesPerChunk = 1 << 12;
/// Once this many more than twice the wanted number are gathered, the best of the rest becomes a bound.
constexpr int64_t kSpareCandidates = 256;

/// A key and an edge's id. The smallest is the best.
using Candidate = std::pair<int64_t, int32_t>;

/// Keys descend as scores ascend, and have a total order even where scores do not.
int64_t key_of(int64_t score) { return ~score; }

int64_t key_of(std::floating_point auto score) {
  if (std::isnan(score)) return std::numeric_limits<int64_t>::min();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(score)));
  // Without a branch, since the sign is a toss-up.
  return magnitude * (2 * static_cast<int64_t>(score < 0) - 1);
}

}  // namespace

template <typename Score>
void top_edges(const Adjacency& grouped, std::span<const Score> scores, std::span<const int64_t> offsets,
               std::span<int64_t> chosen, int threads) {
  ensure(offsets.front() == 0 && offsets.back() == std::ssize(chosen), "the ranges fill the result");
  ensure(std::ranges::is_sorted(offsets), "the ranges ascend");
  const auto choose = [&](int64_t begin, int64_t end) {
    std::vector<Candidate> candidates;
    for (int64_t point = begin; point < end; ++point) {
      const int64_t count = offsets[point + 1] - offsets[point];
      candidates.clear();
      Candidate bound{INT64_MAX, INT32_MAX};
      for (int32_t position = grouped.offsets[point]; position < grouped.offsets[point + 1]; ++position) {
        const int32_t edge = grouped.edge_ids[position];
        const Candidate candidate(key_of(scores[edge]), edge);
        if (!(candidate < bound)) continue;
        candidates.push_back(candidate);
        if (std::ssize(candidates) < 2 * count + kSpareCandidates) continue;
        std::ranges::nth_element(candidates, candidates.begin() + count);
        bound = candidates[count];
        candidates.resize(count);
      }
      ensure(count <= std::ssize(candidates), "a point has the edges asked for");
      std::ranges::nth_element(candidates, candidates.begin() + count);
      const auto best = std::span(candidates).first(count);
      std::ranges::sort(best);
      std::ranges::transform(best, chosen.begin() + offsets[point], &Candidate::second);
    }
  };
  const int64_t chunks = 1 + std::ssize(scores) / kEdgesPerChunk;
  for_each_chunk(grouped.points(), 1 + grouped.points() / chunks, threads, choose);
}

template void top_edges(const Adjacency&, std::span<const float>, std::span<const int64_t>,
                        std::span<int64_t>, int);
template void top_edges(const Adjacency&, std::span<const double>, std::span<const int64_t>,
                        std::span<int64_t>, int);
template void top_edges(const Adjacency&, std::span<const int64_t>, std::span<const int64_t>,
                        std::span<int64_t>, int);

}  // namespace vicinal::graph
