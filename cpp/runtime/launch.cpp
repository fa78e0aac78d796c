#include "runtime/launch.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>

#include "passes/cost.h"
#include "runtime/chunks.h"
#include "support/error.h"

namespace vicinal::runtime {
namespace {

using ir::Op;
using lower::Parameter;

/// In elements touched. Less than this is not worth handing to another thread.
constexpr int64_t kLeastChunkWork = 1 << 16;
constexpr int64_t kMostChunksPerThread = 32;
/// Threads write to separate pages, so that no prefetcher pulls one thread's lines to another's core.
constexpr int64_t kPageBytes = 4096;

const graph::Adjacency& adjacency_of(const graph::Graph& graph, ir::Map map, int threads) {
  return graph.grouped_by(map == ir::Map::Src ? graph::Side::Source : graph::Side::Destination, threads);
}

int64_t chunks_for(const plan::Stage& stage, const graph::Graph& graph, int threads) {
  int64_t widest = 8;
  for (const ir::Node& node : stage.body.nodes) widest = std::max(widest, node.type.elements());
  const int64_t rows = extent_of(stage.domain, graph) + (stage.map == ir::Map::None ? 0 : graph.num_edges());
  return threads == 1
             ? 1
             : std::clamp<int64_t>(rows * widest / kLeastChunkWork, 1, kMostChunksPerThread * threads);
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
  Launch(const plan::Stage& stage, const Kernel& kernel, const graph::Graph& graph,
         std::span<void* const> buffers, int threads)
      : stage_(stage), kernel_(kernel), graph_(graph), buffers_(buffers) {
    const int64_t count = chunks_for(stage, graph, threads);
    threads_ = static_cast<int>(std::min<int64_t>(threads, count));
    chunks_ = stage.map == ir::Map::None
                  ? cut_evenly(extent_of(stage.domain, graph), count)
                  : cut_by_edges(adjacency_of(graph, stage.map, threads), count, threads_);
    for (const ir::Node& array : kernel.signature.arrays) placements_.push_back(place(array, threads));
    placements_.push_back(for_each_thread(kernel.signature.scratch_bytes));
    tables_.resize(threads_ * placements_.size());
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
  struct Free {
    void operator()(std::byte* memory) const {
      ::operator delete(memory, std::align_val_t{passes::kCacheLineBytes});
    }
  };

  int64_t total_chunks() const { return std::ssize(chunks_.ranges) + std::ssize(chunks_.hubs); }

  std::byte* allocate(int64_t bytes) {
    return memory_
        .emplace_back(
            static_cast<std::byte*>(::operator new(bytes, std::align_val_t{passes::kCacheLineBytes})))
        .get();
  }

  Placement for_each_thread(int64_t bytes) {
    const int64_t spaced = threads_ == 1 ? bytes : (bytes / kPageBytes + 2) * kPageBytes;
    return {.base = allocate(threads_ * spaced), .per_thread = spaced};
  }

  Placement place(const ir::Node& array, int threads) {
    const auto shared = [](const void* data) {
      return Placement{static_cast<std::byte*>(const_cast<void*>(data))};
    };
    const int64_t row = array.type.row_bytes();
    switch (array.op) {
      case Op::Input: return shared(buffers_[stage_.reads[array.ints[0]]]);
      case Op::Output: return shared(buffers_[stage_.writes[array.ints[0]]]);
      case Op::Offsets: return shared(adjacency_of(graph_, array.map, threads).offsets.data());
      case Op::Neighbors: return shared(adjacency_of(graph_, array.map, threads).neighbors.data());
      case Op::EdgeIds: return shared(adjacency_of(graph_, array.map, threads).edge_ids.data());
      case Op::Stash: return for_each_thread(row * adjacency_of(graph_, stage_.map, threads).max_degree);
      case Op::Exchange: return {.base = allocate(row * threads_), .per_thread = row, .is_team_wide = true};
      case Op::Partial: return {.base = allocate(row * (total_chunks() + threads_)), .per_chunk = row};
      default: internal_error("a kernel takes an unknown array");
    }
  }

  void call(Range range, int64_t chunk, int64_t thread, int64_t members) {
    void** const arrays = &tables_[thread * placements_.size()];
    for (size_t index = 0; index < placements_.size(); ++index) {
      const auto& [base, per_thread, per_chunk, is_team_wide] = placements_[index];
      arrays[index] = base + (is_team_wide && members > 1 ? 0 : thread * per_thread) + chunk * per_chunk;
    }
    const int64_t member = members > 1 ? thread : 0;
    const auto share = [&](int64_t before) { return (before << lower::kShareBits) / members; };
    const std::array<int64_t, static_cast<size_t>(Parameter::Count)> parameters{
        range.begin, range.end, share(member), share(member + 1), member, members};
    kernel_.entry(arrays, parameters.data(), wait_for_team);
  }

  void run_in_parallel() {
    const int64_t ranges = std::ssize(chunks_.ranges);
#pragma omp parallel num_threads(threads_)
    {
      const int thread = omp_get_thread_num();
      for (int64_t hub = 0; hub < std::ssize(chunks_.hubs); ++hub) {
        // Every member ends up with the whole vertex's share of a shared sum, so only the first's counts.
        const int64_t chunk = thread == 0 ? ranges + hub : total_chunks() + thread;
        call({chunks_.hubs[hub], chunks_.hubs[hub] + 1}, chunk, thread, omp_get_num_threads());
#pragma omp barrier
      }
#pragma omp for schedule(dynamic) nowait
      for (int64_t chunk = 0; chunk < ranges; ++chunk) call(chunks_.ranges[chunk], chunk, thread, 1);
    }
  }

  void add_partials(const ir::Node& array, const Placement& placement) const {
    const int64_t width = array.type.elements();
    const auto* const partials = reinterpret_cast<const double*>(placement.base);
    std::vector<double> total(width);
    for (int64_t chunk = 0; chunk < total_chunks(); ++chunk) {
      std::ranges::transform(total, std::span(partials + chunk * width, width), total.begin(), std::plus<>());
    }
    void* const result = buffers_[stage_.writes[array.ints[0]]];
    if (stage_.body[stage_.body.outputs[array.ints[0]]].type.dtype == ir::DType::F32) {
      std::ranges::copy(total, static_cast<float*>(result));
    } else {
      std::ranges::copy(total, static_cast<double*>(result));
    }
  }

  const plan::Stage& stage_;
  const Kernel& kernel_;
  const graph::Graph& graph_;
  std::span<void* const> buffers_;
  int threads_;
  Chunks chunks_;
  std::vector<std::unique_ptr<std::byte, Free>> memory_;
  std::vector<Placement> placements_;
  std::vector<void*> tables_;
};

}  // namespace

int64_t extent_of(ir::Domain domain, const graph::Graph& graph) {
  switch (domain) {
    case ir::Domain::Vertex: return graph.num_dst();
    case ir::Domain::Source: return graph.num_src();
    case ir::Domain::Edge: return graph.num_edges();
    default: break;
  }
  return 1;
}

void launch(const plan::Stage& stage, const Kernel& kernel, const graph::Graph& graph,
            std::span<void* const> buffers, int threads) {
  Launch(stage, kernel, graph, buffers, threads).run();
}

}  // namespace vicinal::runtime
