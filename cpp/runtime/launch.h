// Runs one stage's kernel on the CPU's threads.
#pragma once

#include <span>

#include "graph/graph.h"
#include "lower/signature.h"
#include "plan/extents.h"
#include "plan/plan.h"

namespace vicinal::runtime {

struct Kernel {
  using Entry = void (*)(void* const* arrays, const int64_t* parameters, void (*barrier)(int64_t members));

  Entry entry = nullptr;
  lower::Signature signature;
};

inline graph::Side side_of(ir::Map map) {
  return map == ir::Map::Src ? graph::Side::Source : graph::Side::Destination;
}

/// `buffers` are all of the plan's. Throws `std::bad_alloc`, before any work, if scratch memory is short.
void launch(const plan::Stage& stage, const Kernel& kernel, const graph::Graph& graph,
            const plan::Extents& extents, std::span<void* const> buffers, int threads);

}  // namespace vicinal::runtime
