#include "graph/counting_sort.h"

#include <algorithm>
#include <utility>

#include "support/threads.h"

namespace vicinal::graph {
namespace {

constexpr int64_t kEdgesPerThread = 1 << 15;

// Placing an edge misses the cache twice in a row: on its key's cursor, then where the cursor points.
constexpr int64_t kCursorPrefetch = 32;
constexpr int64_t kOutputPrefetch = 16;
static_assert(kCursorPrefetch <= kLookAhead);

/// A run of edges that one thread counts and then places, with a cursor of its own for each key.
struct Chunk {
  int64_t begin;
  int64_t end;
  int32_t* cursors;
};

void count(const Chunk& chunk, const int32_t* keys, int64_t num_keys) {
  std::fill_n(chunk.cursors, num_keys, 0);
  for (int64_t edge = chunk.begin; edge < chunk.end; ++edge) ++chunk.cursors[keys[edge]];
}

/// Turns counts into first positions. Within a key earlier chunks go first, which keeps the sort stable.
void assign_positions(int32_t* cursors, int num_chunks, int64_t num_keys, int32_t* offsets) {
  int32_t position = 0;
  for (int64_t key = 0; key < num_keys; ++key) {
    offsets[key] = position;
    for (int chunk = 0; chunk < num_chunks; ++chunk) {
      position += std::exchange(cursors[chunk * num_keys + key], position);
    }
  }
  offsets[num_keys] = position;
}

void place(const Chunk& chunk, const int32_t* keys, const int32_t* values, SortedEdges& sorted) {
  int32_t* const sorted_values = sorted.values.data();
  int32_t* const origins = sorted.origins.data();
  for (int64_t edge = chunk.begin; edge < chunk.end; ++edge) {
    __builtin_prefetch(chunk.cursors + keys[edge + kCursorPrefetch]);
    const int32_t upcoming = chunk.cursors[keys[edge + kOutputPrefetch]];
    if (values != nullptr) __builtin_prefetch(sorted_values + upcoming, /*for writing*/ 1);
    __builtin_prefetch(origins + upcoming, /*for writing*/ 1);

    const int32_t position = chunk.cursors[keys[edge]]++;
    if (values != nullptr) sorted_values[position] = values[edge];
    origins[position] = static_cast<int32_t>(edge);
  }
}

}  // namespace

int threads_for_edges(int64_t num_edges, int threads) {
  return usable_threads(static_cast<int>(std::min<int64_t>(threads, num_edges / kEdgesPerThread)));
}

SortedEdges counting_sort(const IndexArray& keys, const IndexArray& values, int64_t num_keys, int threads) {
  const int64_t num_edges = std::ssize(keys.view());
  // Each chunk has a cursor per key, so a sparse graph gets few chunks: their memory stays linear in its
  // size.
  const auto affordable = 1 + num_edges / std::max<int64_t>(num_keys, 1);
  const int num_chunks =
      static_cast<int>(std::min<int64_t>(threads_for_edges(num_edges, threads), affordable));

  SortedEdges sorted{IndexArray(num_keys + 1), IndexArray(std::ssize(values.view())), IndexArray(num_edges)};
  IndexArray cursors(num_chunks * num_keys);
  const auto chunk = [&](int index) {
    return Chunk{.begin = num_edges * index / num_chunks,
                 .end = num_edges * (index + 1) / num_chunks,
                 .cursors = cursors.data() + index * num_keys};
  };

#pragma omp parallel num_threads(num_chunks)
  {
#pragma omp for
    for (int index = 0; index < num_chunks; ++index) count(chunk(index), keys.view().data(), num_keys);
#pragma omp single
    assign_positions(cursors.data(), num_chunks, num_keys, sorted.offsets.data());
#pragma omp for
    for (int index = 0; index < num_chunks; ++index) {
      place(chunk(index), keys.view().data(), values.view().data(), sorted);
    }
  }
  return sorted;
}

}  // namespace vicinal::graph
