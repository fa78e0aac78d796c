#include "graph/graph.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

#include "support/error.h"

namespace vicinal::graph {
namespace {

template <std::integral Id>
IndexArray copy_checked(std::span<const Id> ids, int64_t num_vertices, std::string_view role, int threads) {
  // As unsigned numbers, negative ids are too large as well.
  using Unsigned = std::make_unsigned_t<Id>;
  const auto is_outside = [limit = static_cast<Unsigned>(num_vertices)](Id id) {
    return static_cast<Unsigned>(id) >= limit;
  };

  const int64_t num_edges = std::ssize(ids);
  IndexArray copy(num_edges);
  int32_t* const narrowed = copy.data();
  int64_t first_bad = num_edges;
#pragma omp parallel for num_threads(threads_for_edges(num_edges, threads)) reduction(min : first_bad)
  for (int64_t edge = 0; edge < num_edges; ++edge) {
    const Id id = ids[edge];  // read once: what is checked is what is kept, whatever other threads do
    if (is_outside(id)) first_bad = std::min(first_bad, edge);
    narrowed[edge] = static_cast<int32_t>(id);
  }
  if (first_bad < num_edges) {
    throw std::invalid_argument(fmt::format("edge {0} has {1} {2}, but {1} ids must be in range({3})",
                                            first_bad, role, ids[first_bad], num_vertices));
  }
  return copy;
}

/// Guards every graph's arrangements. A fork waits for it, or the child would find it held for ever.
std::mutex& arranging() {
  static std::mutex mutex;
  const auto release = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { mutex.lock(); }, release, release);
  return mutex;
}

/// Finding communities takes about as long as they save while this much is fetched for each edge.
constexpr int64_t kBytesThatRepayCommunities = 4096;
constexpr int64_t kTraversalsThatRepayDegrees = 16;
/// Up to this much for each edge, the ends of rows cost more than misses do.
constexpr int64_t kNarrowBytes = 64;
/// Narrow rows that take no more than this in all are in the cache in any order.
constexpr int64_t kCachedBytes = 1 << 22;

}  // namespace

void check_count(int64_t count, std::string_view what) {
  if (count < 0 || count > kMaxCount) {
    throw std::invalid_argument(fmt::format("a graph has 0 to {} {}, not {}", kMaxCount, what, count));
  }
}

template <std::integral Id>
Graph::Graph(std::span<const Id> sources, std::span<const Id> destinations, int64_t num_src, int64_t num_dst,
             int threads) {
  ensure(sources.size() == destinations.size(), "every edge has two endpoints");
  check_count(num_src, "vertices");
  check_count(num_dst, "vertices");
  check_count(std::ssize(sources), "edges");
  sources_.num_vertices = num_src;
  sources_.ids = copy_checked(sources, num_src, "source", threads);
  destinations_.num_vertices = num_dst;
  destinations_.ids = copy_checked(destinations, num_dst, "destination", threads);
}

template Graph::Graph(std::span<const int32_t>, std::span<const int32_t>, int64_t, int64_t, int);
template Graph::Graph(std::span<const int64_t>, std::span<const int64_t>, int64_t, int64_t, int);
template Graph::Graph(std::span<const uint64_t>, std::span<const uint64_t>, int64_t, int64_t, int);

Graph::Graph(IndexArray offsets, IndexArray sources, int64_t num_src) {
  const std::span<const int32_t> starts = offsets.view();
  const int64_t num_edges = std::ssize(sources.view());
  ensure(starts.front() == 0 && starts.back() == num_edges, "the offsets span the edges");
  sources_.num_vertices = num_src;
  sources_.ids = std::move(sources);
  destinations_.num_vertices = std::ssize(starts) - 1;
  destinations_.ids = IndexArray(num_edges);
  int32_t* const destinations = destinations_.ids.data();
  for (int32_t vertex = 0; vertex < num_dst(); ++vertex)
    std::fill(destinations + starts[vertex], destinations + starts[vertex + 1], vertex);
  std::call_once(destinations_.grouped, [&] {
    destinations_.sorted = {std::move(offsets), {}, order_by_id(num_edges)};
    destinations_.adjacency = {starts, sources_.ids.view(), destinations_.sorted.origins.view()};
  });
}

const Adjacency& Graph::grouped_by(Side side, int threads) const {
  const Endpoints& own = at(side);
  std::call_once(own.grouped, [&] {
    const Endpoints& other = side == Side::Source ? destinations_ : sources_;
    own.sorted = counting_sort(own.ids, other.ids, own.num_vertices, threads);
    own.adjacency = {own.sorted.offsets.view(), own.sorted.values.view(), own.sorted.origins.view()};
  });
  return own.adjacency;
}

IndexArray Graph::community_order(Side side, int threads) const {
  if (num_src() != num_dst()) return order_by_id(at(side).num_vertices);
  if (!communities_) communities_ = find_communities(grouped_by(side, threads));
  return order_by(*communities_);
}

const Arrangement& Graph::arranged(Side side, Order order, int64_t parts, int threads) const {
  const Adjacency& grouped = grouped_by(side, threads);
  const std::scoped_lock lock(arranging());
  auto& known = at(side).arrangements;
  const std::pair key(order, parts);
  if (order == Order::ById && parts == 1) return known.try_emplace(key, grouped).first->second;
  if (!known.contains(key)) {
    IndexArray visits = order == Order::ByCommunity ? community_order(side, threads)
                        : order == Order::ByDegree  ? order_by_degree(grouped)
                                                    : order_by_id(grouped.points());
    known.try_emplace(key, grouped, std::move(visits), side == Side::Source ? num_dst() : num_src(), parts,
                      threads);
  }
  return known.at(key);
}

Order Graph::adapt(Side side, int64_t bytes, int threads) const {
  const std::scoped_lock lock(arranging());
  const int64_t fetched = std::exchange(fetched_bytes_, fetched_bytes_ + bytes);
  const bool is_narrow = bytes <= kNarrowBytes;
  const Order otherwise =
      ++traversals_ > kTraversalsThatRepayDegrees && is_narrow ? Order::ByDegree : Order::ById;
  if (num_src() != num_dst() || fetched < kBytesThatRepayCommunities ||
      (is_narrow && bytes * num_dst() <= kCachedBytes))
    return otherwise;
  std::optional<bool>& gains = at(side).gains_from_communities;
  if (!gains) gains = is_better_order(grouped_by(side, threads), community_order(side, threads).view());
  return *gains ? Order::ByCommunity : otherwise;
}

}  // namespace vicinal::graph
