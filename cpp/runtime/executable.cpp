#include "runtime/executable.h"

#include "support/memory.h"
#include "support/threads.h"

namespace vicinal::runtime {

void Executable::run(const graph::Graph& graph, std::span<void* const> buffers, int threads) const {
  for (size_t buffer = plan.inputs; buffer < buffers.size(); ++buffer) {
    const ir::Type& type = plan.buffers[buffer];
    advise_huge_pages(buffers[buffer], extent_of(type.domain, graph) * type.row_bytes());
  }
  for (size_t stage = 0; stage < kernels.size(); ++stage)
    launch(plan.stages[stage], kernels[stage], graph, buffers, usable_threads(threads));
}

}  // namespace vicinal::runtime
