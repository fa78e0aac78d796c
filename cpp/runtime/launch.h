// Runs one stage's kernel on the CPU's threads.
#pragma once

#include <span>

#include "graph/graph.h"
#include "lower/signature.h"
#include "plan/plan.h"

namespace vicinal::runtime {

struct Kernel {
  using Entry = void (*)(void* const* arrays, const int64_t* parameters, void (*barrier)(int64_t members));

  Entry entry = nullptr;
  lower::Signature signature;
};

/// How many points each domain has in one call.
struct Extents {
  const graph::Graph& graph;
  std::span<const int64_t> tables;

  int64_t of(ir::Domain domain) const;
  int64_t bytes_of(const ir::Type& type) const { return of(type.domain) * type.row_bytes(); }
};

/// `buffers` are all of the plan's. Throws `std::bad_alloc`, before any work, if scratch memory is short.
void launch(const plan::Stage& stage, const Kernel& kernel, const Extents& extents,
            std::span<void* const> buffers, int threads);

}  // namespace vicinal::runtime
