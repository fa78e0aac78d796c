#include "runtime/executable.h"

#include <chrono>

#include "runtime/scatter.h"
#include "support/log.h"
#include "support/threads.h"

namespace vicinal::runtime {

void Executable::run(const graph::Graph& graph, const plan::Extents& extents, std::span<void* const> buffers,
                     int threads, Interruption::Check check) const {
  Interruption interruption(check);
  const Call call{graph, extents, schedule, buffers, usable_threads(threads), interruption};
  for (size_t stage = 0; stage < kernels.size(); ++stage) {
    const auto start = std::chrono::steady_clock::now();
    plan.stages[stage].walk.scatters ? scatter(plan.stages[stage], call)
                                     : launch(plan.stages[stage], kernels[stage], call);
    interruption.rethrow();
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    if (log::is_on()) log::debug("ran in {:.3f} ms: {}", taken.count(), heading_of(plan.stages[stage]));
  }
}

}  // namespace vicinal::runtime
