// Decides which stage owns each value that must be computed exactly once: outputs, reductions, products, and
// rows that are read out of order. Every other value is computed again by each stage that needs it.
#pragma once

#include <functional>
#include <vector>

#include "plan/edge_cost.h"

namespace vicinal::plan {

class Assignment {
 public:
  /// Traversals alternate in direction, starting with `first`.
  Assignment(const ir::Function& function, ir::Map first);

  const std::vector<Walk>& walks() const { return walks_; }
  /// From what inputs and earlier stages give `stage`, to what it owns.
  EdgeWork work_of(int stage) const;
  /// Per edge, over all traversals.
  int64_t cost() const { return cost_; }

 private:
  using Flags = std::vector<bool>;
  struct Needs {
    Flags computed;
    ir::Values in_memory;
  };

  int next_stage() const { return static_cast<int>(walks_.size()); }
  Flags given_to(int stage) const;
  Flags available(const Walk& walk) const;
  bool is_ready(ir::Value task, const Flags& available) const;
  ir::Domain domain_of(ir::Value task) const;
  Needs needs_of(const Walk& walk, const ir::Values& roots, int stage) const;

  ir::Values take_pending(const std::function<bool(ir::Value)>& takes);
  void own(const ir::Values& values, int stage);
  void add_stage(const Walk& walk, const ir::Values& owned);
  ir::Values with_relatives(const Walk& walk, ir::Value value) const;
  void put_in_memory(ir::Value value);
  bool add_traversal(const Walk& walk);
  bool add_keyed_traversal(bool for_products);
  void add_pointwise_stage();
  void keep_costly_edge_values();

  const ir::Function& function_;
  Flags live_;
  std::vector<int> owner_;
  ir::Values pending_;
  std::vector<Walk> walks_;
  /// Per-edge values that read an endpoint, those that read a wide row there, and values with a product in
  /// their own domain.
  Flags reads_endpoint_;
  Flags reads_wide_row_;
  Flags has_product_;
  int64_t cost_ = 0;
};

}  // namespace vicinal::plan
