// Runs one stage's kernel on the CPU's threads.
#pragma once

#include <span>

#include "graph/graph.h"
#include "lower/signature.h"
#include "plan/extents.h"
#include "plan/plan.h"
#include "plan/schedule.h"
#include "runtime/interruption.h"

namespace vicinal::runtime {

struct Kernel {
  using Entry = void (*)(void* const* arrays, const int64_t* parameters, void (*barrier)(int64_t members));

  Entry entry = nullptr;
  lower::Signature signature;
};

inline graph::Side side_of(ir::Map map) {
  return map == ir::Map::Src ? graph::Side::Source : graph::Side::Destination;
}

/// What the stages of one call share.
struct Call {
  const graph::Graph& graph;
  const plan::Extents& extents;
  const plan::Schedule& schedule;
  /// All of the plan's.
  std::span<void* const> buffers;
  int threads;
  Interruption& interruption;
};

/// Throws `std::bad_alloc`, before any work, if scratch memory is short. Returns early if interrupted.
void launch(const plan::Stage& stage, const Kernel& kernel, const Call& call);

}  // namespace vicinal::runtime
