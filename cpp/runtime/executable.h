// A plan together with the machine code of its stages. The host owns every buffer.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/launch.h"

namespace vicinal::runtime {

struct Executable {
  plan::Plan plan;
  plan::Schedule schedule;
  /// One for each stage.
  std::vector<Kernel> kernels;
  /// Keeps the kernels' code loaded.
  std::shared_ptr<const void> code;

  /// `buffers` holds contiguous memory for each of the plan's buffers that some stage touches, with
  /// a row of zeros for an empty table. If `check` throws, so does this, and the buffers hold nothing of use.
  void run(const graph::Graph& graph, const plan::Extents& extents, std::span<void* const> buffers,
           int threads, Interruption::Check check) const;
};

}  // namespace vicinal::runtime
