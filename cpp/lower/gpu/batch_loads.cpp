#include "lower/gpu/batch_loads.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

constexpr int64_t kMostEdges = 4;
/// In each thread's registers, for what has been loaded.
constexpr int64_t kMostBytes = 128;
constexpr int64_t kMostNodes = 2048;

class Batcher {
 public:
  explicit Batcher(const Function& function) : function_(function), rewriter_(function) {}

  Function run() {
    for (Value value = 0; value < function_.size(); ++value) {
      if (function_[value].op == Op::For && batch(value)) {
        value = end_of(function_, value);
      } else {
        rewriter_.copy(value);
      }
    }
    return rewriter_.finish();
  }

 private:
  /// The loads that need nothing but the position, in a loop that has no other inside it and walks the edges.
  Values early_loads(Value loop, Value end) const {
    std::vector<bool> is_late(end);
    Values loads;
    bool walks_edges = false;
    for (Value value = loop + 1; value < end; ++value) {
      const Node& node = function_[value];
      if (node.op == Op::For) return {};
      is_late[value] = !is_pure(function_, node) ||
                       std::ranges::any_of(node.args, [&](Value arg) { return is_late[arg]; });
      if (node.op != Op::Load || is_late[value]) continue;
      loads.push_back(value);
      const Op array = function_[node.args[0]].op;
      walks_edges = walks_edges || (node.args[1] == loop && (array == Op::Neighbors || array == Op::EdgeIds));
    }
    return walks_edges ? loads : Values{};
  }

  bool batch(Value loop) {
    const Value end = end_of(function_, loop);
    const Values loads = early_loads(loop, end);
    int64_t bytes = 0;
    for (const Value load : loads) bytes += function_[load].type.row_bytes();
    const int64_t edges =
        bytes == 0 ? 1 : std::min({kMostEdges, kMostBytes / bytes, kMostNodes / (end - loop)});
    if (edges < 2) return false;

    const std::vector<bool> is_early = function_.ancestors(loads);
    const auto copy_body = [&](Expr position, bool all) {
      rewriter_[loop] = position;
      for (Value value = loop + 1; value < end; ++value) {
        if (all || is_early[value]) rewriter_.copy(value);
      }
    };
    const Exprs bounds = rewriter_.all(function_[loop].args);
    const Expr last = bounds[1] - 1;
    for_range(bounds[0], bounds[1], index(rewriter_.builder(), edges), [&](Expr first) {
      Exprs positions{first};
      while (std::ssize(positions) < edges)
        positions.push_back(apply(Op::Min, {first + static_cast<double>(positions.size()), last}));
      for (const Expr position : positions) copy_body(position, false);
      // The builder finds those loads again.
      copy_body(first, true);
      for (size_t edge = 1; edge < positions.size(); ++edge)
        when(positions[edge - 1] < last, [&] { copy_body(positions[edge], true); });
    });
    return true;
  }

  const Function& function_;
  Rewriter rewriter_;
};

}  // namespace

Function batch_loads(const Function& function) { return Batcher(function).run(); }

}  // namespace vicinal::lower::gpu
