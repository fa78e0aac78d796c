#include "geometry/nearby.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <iterator>
#include <numeric>
#include <stdexcept>

#include "support/parallel.h"

namespace vicinal::geometry {
namespace {

constexpr int64_t kChunkQueries = 128;

}  // namespace

std::shared_ptr<graph::Graph> join_nearby(const Points& points, const std::optional<Points>& queries,
                                          int64_t num_clouds, const Reach& reach, int threads,
                                          runtime::Interruption::Check check) {
  const Points& centres = queries ? *queries : points;
  graph::check_count(std::max(points.size(), centres.size()), "vertices");
  runtime::Interruption interruption(check);
  const Forest forest(points, num_clouds, threads);
  // By place, one search goes much the same way as the last.
  const graph::IndexArray by_id = graph::order_by_id(queries ? queries->size() : 0);
  const std::span<const int32_t> order = queries ? by_id.view() : forest.ids();
  const int64_t others = reach.has_loops && reach.most != Search::kUnlimited ? reach.most - 1 : reach.most;

  graph::IndexArray offsets(centres.size() + 1);
  int32_t* const degrees = offsets.data() + 1;
  std::vector<std::vector<int32_t>> found(divided_up(std::ssize(order), kChunkQueries));
  std::atomic<int64_t> num_edges = 0;
  for_each_chunk(std::ssize(order), kChunkQueries, threads, [&](int64_t begin, int64_t end) {
    Search search(forest, reach.radius, others);
    std::vector<int32_t> sources;
    std::vector<int32_t> ids;
    std::ranges::remove_copy(order.subspan(begin, end - begin), std::back_inserter(ids), Forest::kPadding);
    std::vector<Search::Query> group(search.group_size());
    for (size_t first = 0; first < ids.size(); first += group.size()) {
      if (interruption.stops()) return;
      group.resize(std::min(group.size(), ids.size() - first));
      for (size_t index = first; Search::Query & query : group) {
        const int32_t centre = ids[index++];
        query.row = centres.row(centre);
        query.cloud = centres.clouds[centre];
        query.skipped = queries ? -1 : centre;
      }
      search.answer(group);
      for (size_t index = first; const Search::Query& query : group) {
        const int32_t centre = ids[index++];
        const size_t before = sources.size();
        if (reach.has_loops && reach.most > 0) sources.push_back(centre);
        sources.resize(sources.size() + query.found.size());
        std::ranges::transform(query.found, sources.end() - std::ssize(query.found), &Search::Neighbor::id);
        degrees[centre] = static_cast<int32_t>(sources.size() - before);
      }
    }
    num_edges += std::ssize(sources);
    if (num_edges > graph::kMaxCount)
      throw std::invalid_argument(
          fmt::format("these points have over {} edges, which is the limit", graph::kMaxCount));
    found[begin / kChunkQueries] = std::move(sources);
  });
  interruption.rethrow();

  offsets.data()[0] = 0;
  std::inclusive_scan(degrees, degrees + centres.size(), degrees);
  const std::span<const int32_t> starts = offsets.view();
  graph::IndexArray sources(num_edges);
  for_each_chunk(std::ssize(order), kChunkQueries, threads, [&](int64_t begin, int64_t end) {
    const std::vector<int32_t> chunk = std::move(found[begin / kChunkQueries]);
    auto next = chunk.begin();
    for (const int32_t centre : order.subspan(begin, end - begin)) {
      if (centre == Forest::kPadding) continue;
      next =
          std::ranges::copy_n(next, starts[centre + 1] - starts[centre], sources.data() + starts[centre]).in;
    }
  });
  return std::make_shared<graph::Graph>(std::move(offsets), std::move(sources), points.size());
}

}  // namespace vicinal::geometry
