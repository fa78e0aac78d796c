#include "runtime/launch.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <limits>

#include "plan/split.h"
#include "runtime/chunks.h"
#include "support/error.h"
#include "support/memory.h"

namespace vicinal::runtime {
namespace {

using ir::Op;
using lower::Parameter;
using plan::Extents;

/// In elements touched. Less than this is not worth handing to another thread.
constexpr int64_t kLeastChunkWork = 1 << 16;
constexpr int64_t kMostChunksPerThread = 32;
/// Threads write to separate pages, so that no prefetcher pulls one thread's lines to another's core.
constexpr int64_t kPageBytes = 4096;

/// Of partial sums in one stage, unless that leaves a thread fewer chunks than the next limit.
constexpr int64_t kMostPartialBytes = 1 << 18;
constexpr int64_t kLeastChunksPerThread = 4;

/// Operations on elements that a kernel does between two chances to interrupt it: 0.1 s of the slowest.
constexpr int64_t kMostUnbrokenWork = 1 << 25;

/// The points that each row of a table is the key of.
struct KeyGroups {
  KeyGroups(std::span<const int64_t> keys, int64_t rows, int threads) {
    graph::IndexArray clamped(std::ssize(keys));
    std::ranges::transform(keys, clamped.data(),
                           [&](int64_t key) { return std::clamp<int64_t>(key, 0, rows - 1); });
    sorted = counting_sort(clamped, {}, rows, threads);
    adjacency = {sorted.offsets.view(), {}, sorted.origins.view()};
  }

  graph::SortedEdges sorted;
  graph::Adjacency adjacency;
};

int64_t widest_row(const plan::Stage& stage) {
  int64_t widest = 8;
  for (const ir::Node& node : stage.body.nodes) widest = std::max(widest, node.type.elements());
  return widest;
}

int64_t chunks_for(const plan::Stage& stage, const Kernel& kernel, const Extents& extents, int64_t widest,
                   int threads) {
  if (threads == 1) return 1;
  int64_t partial_bytes = 1;
  for (const ir::Node& array : kernel.signature.arrays)
    partial_bytes += array.op == Op::Partial ? array.type.row_bytes() : 0;
  const int64_t most = std::clamp(kMostPartialBytes / partial_bytes, kLeastChunksPerThread * threads,
                                  kMostChunksPerThread * threads);
  const int64_t rows =
      extents.of(stage.walk.domain) + (stage.walk.is_traversal() ? extents.of(stage.walk.swept) : 0);
  return std::clamp<int64_t>(rows * widest / kLeastChunkWork, 1, most);
}

/// For each edge, from its far end.
int64_t bytes_fetched(const plan::Stage& stage) {
  int64_t bytes = 0;
  for (const ir::Node& node : stage.body.nodes) {
    if (node.op == Op::Gather && node.map == opposite(stage.walk.map)) bytes += node.type.row_bytes();
  }
  return bytes;
}

double identity_of(Op reduction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return reduction == Op::ReduceMax ? -kInfinity : reduction == Op::ReduceMin ? kInfinity : 0;
}

void wait_for_team(int64_t members) {
  if (members > 1) {
#pragma omp barrier
  }
}

/// Where an array starts for each thread and chunk.
struct Placement {
  std::byte* base = nullptr;
  int64_t per_thread = 0;
  int64_t per_chunk = 0;
  /// A team indexes such an array by member, from thread zero's part.
  bool is_team_wide = false;
};

class Launch {
 public:
  /// A kernel that counts visits runs on one `part` of an `arrangement`.
  Launch(const plan::Stage& stage, const Kernel& kernel, const Call& call,
         const graph::Arrangement* arrangement = nullptr, int64_t part = 0)
      : stage_(stage),
        kernel_(kernel),
        graph_(call.graph),
        buffers_(call.buffers),
        interruption_(call.interruption),
        sorting_threads_(call.threads),
        arrangement_(arrangement),
        part_(part) {
    const auto& [graph, extents, schedule, buffers, threads, interruption] = call;
    const plan::Walk& walk = stage.walk;
    if (walk.map == ir::Map::Key) {
      const auto* keys = static_cast<const int64_t*>(buffers[stage.reads[stage.body[walk.key].ints[0]]]);
      // Rows of an empty table are read as zeros, so its edges are still visited.
      keyed_.emplace(std::span(keys, extents.of(walk.swept)), std::max<int64_t>(extents.of(walk.domain), 1),
                     threads);
    }
    swept_ = arrangement != nullptr ? &arrangement->parts()[part]
             : walk.is_traversal()  ? &adjacency(walk.map)
                                    : nullptr;
    const bool has_blocks = std::ranges::count(kernel.signature.arrays, Op::Block, &ir::Node::op) > 0;
    const int64_t widest = widest_row(stage);
    rows_at_once_ = !has_blocks
                        ? std::max(kMostUnbrokenWork / widest / std::ssize(stage.body.nodes), kBlockRows)
                    : keyed_ ? 1
                             : kBlockRows;
    const int64_t count = chunks_for(stage, kernel, extents, widest, threads);
    threads_ = static_cast<int>(std::min<int64_t>(threads, count));
    const bool has_teams = schedule.splits_hubs && !has_blocks && !stage.accumulates;
    chunks_ = swept_ == nullptr ? cut_evenly(extents.of(walk.domain), count)
                                : cut_by_edges(*swept_, count, has_teams ? threads_ : 1);
    for (const ir::Node& array : kernel.signature.arrays) placements_.push_back(place(array));
    placements_.push_back(for_each_thread(kernel.signature.scratch_bytes));
    arguments_.resize(
        threads_, {std::vector<void*>(placements_.size()), ir::Ints(static_cast<size_t>(Parameter::Count))});
    for (Arguments& arguments : arguments_)
      arguments.parameters.insert(arguments.parameters.end(), extents.tables.begin(), extents.tables.end());
  }

  void run() {
    if (threads_ == 1) {
      for (int64_t chunk = 0; chunk < std::ssize(chunks_.ranges); ++chunk)
        call(chunks_.ranges[chunk], chunk, 0, 1);
    } else {
      run_in_parallel();
    }
    for (size_t index = 0; index < kernel_.signature.arrays.size(); ++index) {
      if (kernel_.signature.arrays[index].op == Op::Partial)
        add_partials(kernel_.signature.arrays[index], placements_[index]);
    }
  }

 private:
  struct Arguments {
    std::vector<void*> arrays;
    ir::Ints parameters;
  };

  int64_t total_chunks() const { return std::ssize(chunks_.ranges) + std::ssize(chunks_.hubs); }

  std::byte* allocate(int64_t bytes) { return memory_.emplace_back(allocate_lines(bytes)).get(); }

  Placement for_each_thread(int64_t bytes) {
    const int64_t spaced = threads_ == 1 ? bytes : (bytes / kPageBytes + 2) * kPageBytes;
    return {.base = allocate(threads_ * spaced), .per_thread = spaced};
  }

  const graph::Adjacency& adjacency(ir::Map map) const {
    return map == ir::Map::Key ? keyed_->adjacency : graph_.grouped_by(side_of(map), sorting_threads_);
  }
  const graph::Adjacency& holder_of(const ir::Node& array) const {
    return array.ints.empty() ? adjacency(array.map) : *swept_;
  }

  const ir::Node& result_of(const ir::Node& partial) const {
    return stage_.body[stage_.body.outputs[partial.ints[0]]];
  }

  Placement place(const ir::Node& array) {
    const auto shared = [](const void* data) {
      return Placement{static_cast<std::byte*>(const_cast<void*>(data))};
    };
    const int64_t row = array.type.row_bytes();
    switch (array.op) {
      case Op::Input: return shared(buffers_[stage_.reads[array.ints[0]]]);
      case Op::Output: return shared(buffers_[stage_.writes[array.ints[0]]]);
      case Op::Offsets: return shared(holder_of(array).offsets.data());
      case Op::Neighbors: return shared(holder_of(array).neighbors.data());
      case Op::EdgeIds: return shared(holder_of(array).edge_ids.data());
      case Op::Visits: return shared(arrangement_->order().data());
      case Op::Endpoints: return shared(graph_.endpoints(side_of(array.map)).data());
      case Op::Stash: return for_each_thread(row * swept_->max_degree);
      case Op::Block:
        // With rows to spare, for the kernel that takes a scalar from each of several at once.
        if (array.map != ir::Map::None)
          return for_each_thread(row * (swept_->max_degree / kBlockRows + 1) * kBlockRows);
        return for_each_thread(row * (keyed_ ? 1 : kBlockRows));
      case Op::Exchange: return {.base = allocate(row * threads_), .per_thread = row, .is_team_wide = true};
      case Op::Partial: {
        const int64_t rows = total_chunks() + (chunks_.hubs.empty() ? 0 : threads_);
        std::byte* const base = allocate(row * rows);
        std::fill_n(reinterpret_cast<double*>(base), array.type.elements() * rows,
                    identity_of(result_of(array).op));
        return {.base = base, .per_chunk = row};
      }
      default: internal_error("a kernel takes an unknown array");
    }
  }

  void call(Range range, int64_t chunk, int64_t thread, int64_t members) {
    auto& [arrays, parameters] = arguments_[thread];
    for (size_t index = 0; index < placements_.size(); ++index) {
      const auto& [base, per_thread, per_chunk, is_team_wide] = placements_[index];
      arrays[index] = base + (is_team_wide && members > 1 ? 0 : thread * per_thread) + chunk * per_chunk;
    }
    const int64_t member = members > 1 ? thread : 0;
    const auto share = [&](int64_t before) { return (before << lower::kShareBits) / members; };
    // The check follows the work: a team whose members meet within it must all begin it, or none.
    for (bool stops = interruption_.has_stopped(); range.begin < range.end && !stops;
         stops = interruption_.stops()) {
      const int64_t end = end_of_block(range, swept_, rows_at_once_);
      std::ranges::copy(
          std::array{range.begin, end, share(member), share(member + 1), member, members, part_},
          parameters.begin());
      kernel_.entry(arrays.data(), parameters.data(), wait_for_team);
      range.begin = end;
    }
  }

  void run_in_parallel() {
    const int64_t ranges = std::ssize(chunks_.ranges);
    std::atomic<int> working = 0;
#pragma omp parallel num_threads(threads_)
    {
      const int thread = omp_get_thread_num();
      ++working;
      for (int64_t hub = 0; hub < std::ssize(chunks_.hubs); ++hub) {
        // Every member ends up with the whole vertex's share of a shared sum, so only the first's counts.
        const int64_t chunk = thread == 0 ? ranges + hub : total_chunks() + thread;
        call({chunks_.hubs[hub], chunks_.hubs[hub] + 1}, chunk, thread, omp_get_num_threads());
#pragma omp barrier
      }
#pragma omp for schedule(dynamic) nowait
      for (int64_t chunk = 0; chunk < ranges; ++chunk) call(chunks_.ranges[chunk], chunk, thread, 1);
      --working;
      if (thread == 0) interruption_.wait_for(working);
    }
  }

  void add_partials(const ir::Node& array, const Placement& placement) const {
    const int64_t width = array.type.elements();
    const auto* const partials = reinterpret_cast<const double*>(placement.base);
    const Op op = result_of(array).op;
    std::vector<double> total(width, identity_of(op));
    for (int64_t chunk = 0; chunk < total_chunks(); ++chunk) {
      std::ranges::transform(
          total, std::span(partials + chunk * width, width), total.begin(), [op](double a, double b) {
            return op == Op::ReduceMax ? std::max(a, b) : op == Op::ReduceMin ? std::min(a, b) : a + b;
          });
    }
    void* const result = buffers_[stage_.writes[array.ints[0]]];
    if (result_of(array).type.dtype == ir::DType::F32) {
      std::ranges::copy(total, static_cast<float*>(result));
    } else {
      std::ranges::copy(total, static_cast<double*>(result));
    }
  }

  const plan::Stage& stage_;
  const Kernel& kernel_;
  const graph::Graph& graph_;
  std::span<void* const> buffers_;
  Interruption& interruption_;
  int sorting_threads_;
  const graph::Arrangement* arrangement_;
  int64_t part_;
  std::optional<KeyGroups> keyed_;
  const graph::Adjacency* swept_;
  int64_t rows_at_once_;
  int threads_;
  Chunks chunks_;
  std::vector<Lines> memory_;
  std::vector<Placement> placements_;
  /// For each thread.
  std::vector<Arguments> arguments_;
};

}  // namespace

void launch(const plan::Stage& stage, const Kernel& kernel, const Call& call) {
  if (!counts_visits(stage, call.schedule)) {
    Launch(stage, kernel, call).run();
    return;
  }
  const graph::Side side = side_of(stage.walk.map);
  const graph::Order order = call.schedule.order == plan::Order::Adaptive
                                 ? call.graph.adapt(side, bytes_fetched(stage), call.threads)
                                 : static_cast<graph::Order>(call.schedule.order);
  const int64_t parts = stage.accumulates ? call.schedule.source_partitions : 1;
  const graph::Arrangement& arrangement = call.graph.arranged(side, order, parts, call.threads);
  for (int64_t part = 0; part < parts; ++part) Launch(stage, kernel, call, &arrangement, part).run();
}

}  // namespace vicinal::runtime
