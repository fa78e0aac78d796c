#include "sampling/neighbors.h"

#include <numeric>

#include "sampling/choose.h"
#include "support/parallel.h"

namespace vicinal::sampling {
namespace {

using graph::Adjacency;
using graph::IdArray;
using graph::IndexArray;

/// A chunk's positions are still in the cache when they are read back.
constexpr int64_t kChunkEdges = 4096;

int32_t degree_of(const Adjacency& adjacency, int64_t vertex) {
  return adjacency.offsets[vertex + 1] - adjacency.offsets[vertex];
}

IndexArray count_edges(const Adjacency& adjacency, std::span<const int64_t> seeds, Fanout fanout) {
  const int64_t most = fanout.edges == Fanout::kAll ? graph::kMaxCount : fanout.edges;
  const bool repeats = fanout.replaces && fanout.edges != Fanout::kAll;
  IndexArray offsets(std::ssize(seeds) + 1);
  int64_t total = 0;
  for (size_t index = 0; index < seeds.size(); ++index) {
    offsets.data()[index] = static_cast<int32_t>(total);
    const int64_t degree = degree_of(adjacency, seeds[index]);
    total += repeats && degree > 0 ? most : std::min(degree, most);
  }
  graph::check_count(total, "edges");
  offsets.data()[seeds.size()] = static_cast<int32_t>(total);
  return offsets;
}

/// Fills `positions` with those of some edges of `vertex` in `adjacency`.
void choose_edges(const Adjacency& adjacency, int64_t vertex, Fanout fanout, Random random,
                  std::span<int32_t> positions) {
  const int32_t first = adjacency.offsets[vertex];
  const int32_t degree = degree_of(adjacency, vertex);
  if (fanout.replaces && fanout.edges != Fanout::kAll) {
    for (int32_t& position : positions) position = first + static_cast<int32_t>(random.below(degree));
  } else if (std::ssize(positions) == degree) {
    std::iota(positions.begin(), positions.end(), first);
  } else {
    choose_distinct(degree, positions, random);
    for (int32_t& position : positions) position += first;
  }
}

}  // namespace

Subgraph sample_neighbors(const graph::Graph& whole, std::span<const int64_t> seeds, Fanout fanout,
                          uint64_t random_seed, int threads) {
  const Adjacency& adjacency = whole.grouped_by(graph::Side::Destination, threads);
  IndexArray offsets = count_edges(adjacency, seeds, fanout);
  const std::span<const int32_t> starts = offsets.view();
  const int64_t num_edges = starts.back();
  IndexArray sources(num_edges);
  IdArray edge_ids(num_edges);
  // Each of these is first the edge's position, then its source's id, and at last that source's number.
  const std::span<int32_t> entries(sources.data(), num_edges);

  const int64_t chunk = 1 + kChunkEdges * std::ssize(seeds) / (num_edges + 1);
  for_each_chunk(std::ssize(seeds), chunk, threads, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      choose_edges(adjacency, seeds[index], fanout, Random(random_seed, index),
                   entries.subspan(starts[index], starts[index + 1] - starts[index]));
    }
    // In a loop of their own, many cache misses overlap.
    for (int64_t edge = starts[begin]; edge < starts[end]; ++edge) {
      edge_ids.data()[edge] = adjacency.edge_ids[entries[edge]];
      entries[edge] = adjacency.neighbors[entries[edge]];
    }
  });

  Numbering numbering(whole.num_src());
  numbering.reserve(num_edges, seeds);
  for (int32_t& source : entries) source = numbering.add(source);
  return {std::make_shared<graph::Graph>(std::move(offsets), std::move(sources), std::ssize(numbering.ids())),
          IdArray(numbering.ids()), std::move(edge_ids)};
}

}  // namespace vicinal::sampling
