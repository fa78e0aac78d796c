// A plan together with the kernels of its stages, on one GPU. The host owns every buffer.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "cuda/host.h"
#include "cuda/library.h"
#include "lower/signature.h"
#include "plan/extents.h"
#include "plan/plan.h"

namespace vicinal::cuda {

struct Kernel {
  Entry entry;
  std::vector<ir::Node> arrays;
  std::vector<ir::Node> scalars;
  /// Of each group.
  int64_t scratch_bytes;
  int64_t lanes;
  /// See `lower::gpu::phases_of`.
  int64_t phases;
};

using Steps = std::vector<std::variant<Kernel, Product>>;

struct Executable {
  plan::Plan plan;
  /// For each stage.
  std::vector<Steps> steps;
  std::shared_ptr<const Device> device;
  /// Only where some stage sums in parts.
  std::optional<Totals> totals;

  /// Queues the launches on the host's stream. `buffers` are device addresses, aligned to 16 bytes.
  void run(const plan::Extents& extents, std::span<void* const> buffers, Host& host) const;
};

}  // namespace vicinal::cuda
