#include "graph/graph.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

namespace vicinal::graph {
namespace {

using Ids = std::vector<int32_t>;

Graph make_graph(const Ids& sources, const Ids& destinations, int64_t num_src, int64_t num_dst) {
  return Graph(std::span(sources), std::span(destinations), num_src, num_dst, /*threads=*/2);
}

Ids copy_of(std::span<const int32_t> ids) { return {ids.begin(), ids.end()}; }

Ids random_ids(size_t count, int32_t num_vertices, uint32_t seed) {
  std::mt19937 engine(seed);
  std::uniform_int_distribution<int32_t> any_vertex(0, num_vertices - 1);
  Ids ids(count);
  std::ranges::generate(ids, [&] { return any_vertex(engine); });
  return ids;
}

TEST(Graph, GroupsEachSideInTheCallersOrder) {
  const Graph graph = make_graph({2, 0, 1, 0}, {0, 1, 0, 1}, 3, 4);

  const Adjacency& incoming = graph.grouped_by(Side::Destination, 1);
  EXPECT_EQ(copy_of(incoming.offsets), (Ids{0, 2, 4, 4, 4}));
  EXPECT_EQ(copy_of(incoming.neighbors), (Ids{2, 1, 0, 0}));
  EXPECT_EQ(copy_of(incoming.edge_ids), (Ids{0, 2, 1, 3}));

  const Adjacency& outgoing = graph.grouped_by(Side::Source, 1);
  EXPECT_EQ(copy_of(outgoing.offsets), (Ids{0, 2, 3, 4}));
  EXPECT_EQ(copy_of(outgoing.neighbors), (Ids{1, 1, 0, 0}));
  EXPECT_EQ(copy_of(outgoing.edge_ids), (Ids{1, 3, 2, 0}));
}

TEST(Graph, MatchesAStableSortOnAnyNumberOfThreads) {
  const Ids sources = random_ids(200'003, 50, 1);
  const Ids destinations = random_ids(sources.size(), 7000, 2);
  Ids order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int32_t edge) { return destinations[edge]; });
  Ids neighbors(order.size());
  std::ranges::transform(order, neighbors.begin(), [&](int32_t edge) { return sources[edge]; });

  for (const int threads : {1, 2, 5}) {
    const Graph graph = make_graph(sources, destinations, 50, 7000);
    const Adjacency& incoming = graph.grouped_by(Side::Destination, threads);
    EXPECT_EQ(copy_of(incoming.edge_ids), order) << threads << " threads";
    EXPECT_EQ(copy_of(incoming.neighbors), neighbors) << threads << " threads";
  }
}

TEST(Graph, IndexArraysEndInZerosForLookingAhead) {
  for (const Ids& ids : {Ids{}, Ids{1, 1, 1}}) {
    const Graph graph = make_graph(ids, ids, 2, 2);
    const Adjacency& outgoing = graph.grouped_by(Side::Source, 1);
    for (const auto array : {outgoing.neighbors, outgoing.edge_ids, graph.endpoints(Side::Source)}) {
      EXPECT_EQ(copy_of({array.data() + array.size(), kLookAhead}), Ids(kLookAhead, 0));
    }
  }
}

TEST(Graph, ListsHeavyVertices) {
  Ids destinations(kHeavyDegree + 1, 3);
  destinations.insert(destinations.end(), kHeavyDegree - 1, 2);
  destinations.insert(destinations.end(), kHeavyDegree, 0);
  const Graph graph = make_graph(Ids(destinations.size(), 0), destinations, 1, 4);

  const Adjacency& incoming = graph.grouped_by(Side::Destination, 1);
  EXPECT_EQ(incoming.heavy, (Ids{0, 3}));
  EXPECT_EQ(incoming.max_degree, kHeavyDegree + 1);
}

TEST(Graph, ConcurrentCallersShareOneSort) {
  const Ids ids = random_ids(100'000, 1000, 3);
  const Graph graph = make_graph(ids, ids, 1000, 1000);
  std::vector<const int32_t*> seen(4);
  {
    std::vector<std::jthread> callers;
    callers.reserve(seen.size());
    for (const int32_t*& neighbors : seen) {
      callers.emplace_back([&] { neighbors = graph.grouped_by(Side::Source, 2).neighbors.data(); });
    }
  }
  EXPECT_EQ(seen, std::vector(seen.size(), graph.grouped_by(Side::Source, 1).neighbors.data()));
}

TEST(Graph, RefusesCountsThatDoNotFit) {
  EXPECT_THROW(make_graph({}, {}, -1, 1), std::invalid_argument);
  EXPECT_THROW(make_graph({}, {}, 1, kMaxCount + 1), std::invalid_argument);
}

/// Vertex v belongs to community v % 20, and has 20 edges from within it.
Graph interleaved_communities() {
  constexpr int32_t kVertices = 10'000;
  std::mt19937 generator(1);
  std::vector<int32_t> sources;
  std::vector<int32_t> destinations;
  for (int32_t edge = 0; edge < 20 * kVertices; ++edge) {
    destinations.push_back(edge % kVertices);
    sources.push_back(static_cast<int32_t>(generator() % (kVertices / 20)) * 20 + edge % 20);
  }
  return {std::span<const int32_t>(sources), std::span<const int32_t>(destinations), kVertices, kVertices, 1};
}

TEST(Communities, AreFoundOnlyOnceTheGraphHasBeenUsed) {
  const Graph graph = interleaved_communities();
  EXPECT_EQ(graph.adapt(Side::Destination, 1 << 20, 1), Order::ById);
  EXPECT_EQ(graph.adapt(Side::Destination, 512, 1), Order::ByCommunity);

  const std::span<const int32_t> order = graph.arranged(Side::Destination, Order::ByCommunity, 1, 2).order();
  int64_t changes = 0;
  for (size_t visit = 1; visit < order.size(); ++visit)
    changes += order[visit] % 20 != order[visit - 1] % 20 ? 1 : 0;
  EXPECT_LT(changes, std::ssize(order) / 10);
}

TEST(Arrangement, NarrowRowsComeToGoByDegree) {
  const Graph graph = interleaved_communities();
  EXPECT_EQ(graph.adapt(Side::Source, 4, 1), Order::ById);
  for (int traversal = 0; traversal < 100; ++traversal) graph.adapt(Side::Source, 4, 1);
  EXPECT_EQ(graph.adapt(Side::Source, 4, 1), Order::ByDegree);

  const Adjacency& visits = graph.arranged(Side::Source, Order::ByDegree, 1, 2).parts()[0];
  int64_t changes = 0;
  for (int64_t visit = 1; visit < visits.points(); ++visit)
    changes += visits.neighbors_of(visit).size() != visits.neighbors_of(visit - 1).size() ? 1 : 0;
  EXPECT_LT(changes, visits.points() / 10);
}

TEST(Arrangement, PartsHoldEachEdgeOnceInTheCallersOrder) {
  const Graph graph = interleaved_communities();
  const Arrangement& arrangement = graph.arranged(Side::Destination, Order::ByCommunity, 3, 2);
  std::vector<int> seen(graph.num_edges());
  for (const Adjacency& part : arrangement.parts()) {
    for (int64_t visit = 0; visit < part.points(); ++visit) {
      const auto ids = part.edge_ids.subspan(part.offsets[visit], part.neighbors_of(visit).size());
      ASSERT_TRUE(std::ranges::is_sorted(ids));
      for (size_t index = 0; index < ids.size(); ++index) {
        ++seen[ids[index]];
        ASSERT_EQ(graph.endpoints(Side::Destination)[ids[index]], arrangement.order()[visit]);
        ASSERT_EQ(graph.endpoints(Side::Source)[ids[index]], part.neighbors_of(visit)[index]);
      }
    }
  }
  EXPECT_EQ(std::ranges::count(seen, 1), graph.num_edges());
}

}  // namespace
}  // namespace vicinal::graph
