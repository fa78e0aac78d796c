#include "sampling/links.h"

#include <numeric>
#include <utility>

namespace vicinal::sampling {

Links::Links(const graph::Graph& graph, bool is_bipartite, int threads)
    : num_dst_(graph.num_dst()), offsets_(graph.num_src() + 1) {
  const graph::Adjacency& incoming = graph.grouped_by(graph::Side::Destination, threads);
  // Taking the destinations in order sorts each source's links, and brings repeated ones together.
  const auto for_each_link = [&](const auto& visit) {
    std::vector<int32_t> latest(graph.num_src(), -1);
    const auto visit_once = [&](int32_t source, int32_t destination) {
      if (std::exchange(latest[source], destination) != destination) visit(offsets_[source + 1], destination);
    };
    for (int32_t destination = 0; destination < num_dst_; ++destination) {
      if (!is_bipartite) visit_once(destination, destination);
      for (const int32_t source : incoming.neighbors_of(destination)) visit_once(source, destination);
    }
  };
  // Entry 1 + u counts that source's links, then is its cursor, and ends as its end.
  for_each_link([](int64_t& count, int32_t) { ++count; });
  destinations_ = graph::IndexArray(std::reduce(offsets_.begin(), offsets_.end()));
  std::exclusive_scan(offsets_.begin(), offsets_.end(), offsets_.begin(), int64_t{0});
  for_each_link([&](int64_t& cursor, int32_t destination) { destinations_.data()[cursor++] = destination; });
}

}  // namespace vicinal::sampling
