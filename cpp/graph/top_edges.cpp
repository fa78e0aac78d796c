#include "graph/top_edges.h"

#include <omp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <utility>
#include <vector>

#include "graph/counting_sort.h"
#include "support/error.h"

namespace vicinal::graph {
namespace {

/// A key and an edge's id. The smallest is the best.
using Candidate = std::pair<int64_t, int32_t>;

/// Keys descend as scores ascend, and have a total order even where scores do not.
int64_t key_of(int64_t score) { return ~score; }

int64_t key_of(std::floating_point auto score) {
  if (std::isnan(score)) return std::numeric_limits<int64_t>::min();
  const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(score)));
  return score < 0 ? magnitude : -magnitude;
}

}  // namespace

template <typename Score>
void top_edges(const Adjacency& grouped, std::span<const Score> scores, std::span<const int64_t> offsets,
               std::span<int64_t> chosen, int threads) {
  const int64_t points = grouped.points();
  ensure(offsets.front() == 0 && offsets.back() == std::ssize(chosen), "the ranges fill the result");
  for (int64_t point = 0; point < points; ++point) {
    const int64_t count = offsets[point + 1] - offsets[point];
    ensure(count >= 0 && count <= std::ssize(grouped.neighbors_of(point)), "a point has the edges asked for");
  }

  threads = threads_for_edges(std::ssize(scores), threads);
  // Allocated here, since an exception cannot leave a parallel region.
  std::vector<std::vector<Candidate>> scratch(threads);
  for (auto& candidates : scratch) candidates.reserve(grouped.max_degree);

#pragma omp parallel num_threads(threads)
  {
    std::vector<Candidate> candidates = std::move(scratch[omp_get_thread_num()]);
#pragma omp for schedule(guided)
    for (int64_t point = 0; point < points; ++point) {
      candidates.clear();
      for (int32_t position = grouped.offsets[point]; position < grouped.offsets[point + 1]; ++position) {
        const int32_t edge = grouped.edge_ids[position];
        candidates.emplace_back(key_of(scores[edge]), edge);
      }
      const auto best = std::span(candidates).first(offsets[point + 1] - offsets[point]);
      std::ranges::nth_element(candidates, candidates.begin() + std::ssize(best));
      std::ranges::sort(best);
      std::ranges::transform(best, chosen.begin() + offsets[point], &Candidate::second);
    }
  }
}

template void top_edges(const Adjacency&, std::span<const float>, std::span<const int64_t>,
                        std::span<int64_t>, int);
template void top_edges(const Adjacency&, std::span<const double>, std::span<const int64_t>,
                        std::span<int64_t>, int);
template void top_edges(const Adjacency&, std::span<const int64_t>, std::span<const int64_t>,
                        std::span<int64_t>, int);

}  // namespace vicinal::graph
