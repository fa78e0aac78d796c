#include "sampling/k_hop.h"

#include <numeric>

#include "sampling/numbering.h"
#include "support/parallel.h"

namespace vicinal::sampling {
namespace {

constexpr int64_t kChunkVertices = 512;

Numbering find_vertices(const graph::Adjacency& adjacency, std::span<const int64_t> seeds, int64_t hops) {
  Numbering numbering(adjacency.points());
  numbering.reserve(0, seeds);
  int64_t room = 0;
  int64_t begin = 0;
  for (int64_t hop = 0; hop < hops && begin < std::ssize(numbering.ids()); ++hop) {
    for (const int64_t end = std::ssize(numbering.ids()); begin < end; ++begin) {
      const std::span<const int32_t> neighbors = adjacency.neighbors_of(numbering.ids()[begin]);
      if (std::ssize(numbering.ids()) + std::ssize(neighbors) > room) {
        room = 2 * (std::ssize(numbering.ids()) + std::ssize(neighbors));
        numbering.reserve(room - std::ssize(numbering.ids()));
      }
      for (const int32_t neighbor : neighbors) numbering.add(neighbor);
    }
  }
  return numbering;
}

}  // namespace

Subgraph k_hop_subgraph(const graph::Graph& whole, std::span<const int64_t> seeds, int64_t hops,
                        int threads) {
  const graph::Adjacency& adjacency = whole.grouped_by(graph::Side::Destination, threads);
  const Numbering numbering = find_vertices(adjacency, seeds, hops);
  const int64_t num_vertices = std::ssize(numbering.ids());

  // Entry 1 + v counts that vertex's edges, then is its cursor, and ends as its end.
  graph::IndexArray offsets(num_vertices + 1);
  int32_t* const cursors = offsets.data() + 1;
  const auto for_each_edge = [&](const auto& visit) {
    for_each_chunk(num_vertices, kChunkVertices, threads, [&](int64_t begin, int64_t end) {
      for (int64_t vertex = begin; vertex < end; ++vertex) {
        const int64_t id = numbering.ids()[vertex];
        for (int32_t position = adjacency.offsets[id]; position < adjacency.offsets[id + 1]; ++position) {
          const int32_t source = numbering.find(adjacency.neighbors[position]);
          if (source != Numbering::kAbsent) visit(cursors[vertex], source, position);
        }
      }
    });
  };
  std::fill_n(offsets.data(), num_vertices + 1, 0);
  for_each_edge([](int32_t& count, int32_t, int32_t) { ++count; });
  const int32_t num_edges = std::reduce(cursors, cursors + num_vertices);
  std::exclusive_scan(cursors, cursors + num_vertices, cursors, 0);
  graph::IndexArray sources(num_edges);
  graph::IdArray edge_ids(num_edges);
  for_each_edge([&](int32_t& cursor, int32_t source, int32_t position) {
    sources.data()[cursor] = source;
    edge_ids.data()[cursor++] = adjacency.edge_ids[position];
  });
  return {std::make_shared<graph::Graph>(std::move(offsets), std::move(sources), num_vertices),
          graph::IdArray(numbering.ids()), std::move(edge_ids)};
}

}  // namespace vicinal::sampling
