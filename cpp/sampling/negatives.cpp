// The free pairs are ranked row by row, and ranks are drawn. Nothing is rejected, so density costs nothing.
#include "sampling/negatives.h"

#include <fmt/format.h>

#include <ranges>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "sampling/choose.h"
#include "support/parallel.h"

namespace vicinal::sampling {
namespace {

constexpr int64_t kChunkPairs = 1024;

/// The first index in [begin, end) for which the rising `count_before` exceeds `rank`, or else `end`.
int64_t first_above(int64_t rank, int64_t begin, int64_t end, const auto& count_before) {
  const auto indices = std::views::iota(begin, end);
  return begin +
         static_cast<int64_t>(std::ranges::upper_bound(indices, rank, {}, count_before) - indices.begin());
}

std::pair<int64_t, int64_t> free_pair(const Links& links, int64_t rank) {
  const int64_t width = links.num_dst();
  const auto free_before = [&](int64_t source) { return source * width - links.before(source); };
  // Links can only push a rank to a later row, and by no more than their number.
  const int64_t last = std::min((rank + links.before(links.num_src())) / width, links.num_src() - 1);
  const int64_t source = first_above(rank, rank / width + 1, last + 1, free_before) - 1;
  const int64_t in_row = rank - free_before(source);
  const std::span<const int32_t> linked = links.from(source);
  const auto free_before_link = [&](int64_t link) { return linked[link] - link; };
  return {source, in_row + first_above(in_row, 0, std::ssize(linked), free_before_link)};
}

}  // namespace

graph::IdArray negative_edges(const Links& links, int64_t count, bool replaces, uint64_t random_seed,
                              int threads) {
  const int64_t free = links.num_src() * links.num_dst() - links.before(links.num_src());
  if (count > free && (free == 0 || !replaces)) {
    throw std::invalid_argument(fmt::format("count is {}, but only {} pairs of vertices have no edge{}",
                                            count, free,
                                            free > 0 ? "; ask for fewer, or pass replace=True" : ""));
  }
  graph::IdArray pairs(2 * count);
  const std::span<int64_t> ranks(pairs.data(), count);
  Random random(random_seed, 0);
  if (replaces) {
    for (int64_t& rank : ranks) rank = random.below(free);
  } else {
    choose_distinct(free, ranks, random);
    // Unlike `std::shuffle`, this gives the same order with every standard library.
    for (int64_t index = 1; index < count; ++index) std::swap(ranks[index], ranks[random.below(index + 1)]);
  }
  for_each_chunk(count, kChunkPairs, threads, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      std::tie(pairs.data()[index], pairs.data()[count + index]) = free_pair(links, ranks[index]);
  });
  return pairs;
}

}  // namespace vicinal::sampling
