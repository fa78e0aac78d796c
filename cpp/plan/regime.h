// The cost model that picks the default schedule. It tells few kinds of call apart, so that graphs of
// any sizes compile a kernel at most three times.
#pragma once

#include "ir/function.h"
#include "plan/schedule.h"

namespace vicinal::plan {

enum class Regime : uint8_t {
  Narrow,  ///< as `Cached`, for a kernel whose rows are a few scalars
  Cached,  ///< the rows stay in the cache from one stage to the next
  Sparse,  ///< they come from memory, and writing the results is much of the work
  Dense,   ///< each is read so often that only the edges count
};

/// What the inputs of `function` hold for each vertex.
int64_t vertex_bytes_of(const ir::Function& function);

/// Of a bipartite graph, `vertices` are those of the larger side.
Regime regime_of(int64_t vertex_bytes, int64_t vertices, int64_t edges);

Schedule default_schedule(Regime regime);

}  // namespace vicinal::plan
