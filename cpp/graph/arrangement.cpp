#include "graph/arrangement.h"

#include <array>
#include <numeric>
#include <ranges>

#include "graph/counting_sort.h"

namespace vicinal::graph {
namespace {

/// Few enough vertices that the locality of their ids survives.
constexpr int64_t kStretch = 1024;
/// One wrong guess costs a row this long little.
constexpr size_t kLongRow = 64;

}  // namespace

IndexArray order_by_id(int64_t vertices) {
  IndexArray order(vertices);
  std::iota(order.data(), order.data() + vertices, 0);
  return order;
}

IndexArray order_by_degree(const Adjacency& grouped) {
  const auto degree = [&](int64_t vertex) { return std::min(grouped.neighbors_of(vertex).size(), kLongRow); };
  IndexArray sorted(grouped.points());
  for (int64_t first = 0; first < grouped.points(); first += kStretch) {
    const auto stretch = std::views::iota(first, std::min(first + kStretch, grouped.points()));
    std::array<int64_t, kLongRow + 1> next{};
    for (const int64_t vertex : stretch) ++next[degree(vertex)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), first);
    for (const int64_t vertex : stretch) sorted.data()[next[degree(vertex)]++] = vertex;
  }
  return sorted;
}

Arrangement::Arrangement(const Adjacency& grouped) : order_(order_by_id(grouped.points())), parts_{grouped} {}

Arrangement::Arrangement(const Adjacency& grouped, IndexArray order, int64_t num_neighbors, int64_t parts,
                         int threads)
    : order_(std::move(order)),
      offsets_(parts * grouped.points() + 1),
      neighbors_(std::ssize(grouped.neighbors)),
      edge_ids_(std::ssize(grouped.neighbors)) {
  const int64_t points = grouped.points();
  const auto range = static_cast<int32_t>(std::min<int64_t>(num_neighbors / parts + 1, INT32_MAX));
  // Entry 1 + part * points + visit counts that group's edges, then is its cursor, and ends as its end.
  int32_t* const cursors = offsets_.data() + 1;
  const auto for_each_edge = [&](const auto& visit_edge) {
#pragma omp parallel for schedule(dynamic, 4096) \
    num_threads(threads_for_edges(std::ssize(grouped.neighbors), threads))
    for (int64_t visit = 0; visit < points; ++visit) {
      const int32_t vertex = order_.view()[visit];
      for (int32_t position = grouped.offsets[vertex]; position < grouped.offsets[vertex + 1]; ++position)
        visit_edge(cursors[(parts == 1 ? 0 : grouped.neighbors[position] / range * points) + visit],
                   position);
    }
  };
  std::fill_n(offsets_.data(), parts * points + 1, 0);
  for_each_edge([](int32_t& count, int32_t) { ++count; });
  std::exclusive_scan(cursors, cursors + parts * points, cursors, 0);
  for_each_edge([&](int32_t& cursor, int32_t position) {
    neighbors_.data()[cursor] = grouped.neighbors[position];
    edge_ids_.data()[cursor++] = grouped.edge_ids[position];
  });
  for (int64_t part = 0; part < parts; ++part)
    parts_.emplace_back(offsets_.view().subspan(part * points, points + 1), neighbors_.view(),
                        edge_ids_.view());
}

}  // namespace vicinal::graph
