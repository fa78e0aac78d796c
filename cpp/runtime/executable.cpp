#include "runtime/executable.h"

#include <chrono>
#include <list>

#include "support/log.h"

#include "support/threads.h"

namespace vicinal::runtime {

void Executable::run(const Extents& extents, std::span<void* const> buffers, int threads) const {
  std::vector<void*> addresses(buffers.begin(), buffers.end());
  std::list<std::vector<std::byte>> stand_ins;
  for (size_t buffer = 0; buffer < buffers.size(); ++buffer) {
    const ir::Type& type = plan.buffers[buffer];

    // Keys are clamped to the first row, which an empty table lacks.
    if (is_table(type.domain) && extents.of(type.domain) == 0)
      addresses[buffer] = stand_ins.emplace_back(type.row_bytes()).data();
  }
  for (size_t stage = 0; stage < kernels.size(); ++stage) {
    const auto start = std::chrono::steady_clock::now();
    launch(plan.stages[stage], kernels[stage], extents, addresses, usable_threads(threads));
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    if (log::is_on()) log::debug("ran in {:.3f} ms: {}", taken.count(), heading_of(plan.stages[stage]));
  }
}

}  // namespace vicinal::runtime
