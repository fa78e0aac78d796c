#include "lower/prefetch.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/rewrite.h"
#include "lower/loops.h"
#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

constexpr int64_t kLinesInFlight = 128;
constexpr int64_t kLeastDistance = 3;
constexpr int64_t kMostDistance = 32;
static_assert(kMostDistance < 64, "index arrays are padded by graph::kLookAhead");

/// The elements of a row that one array is accessed at.
struct Window {
  Value array;
  Value element;
  int64_t offset;
  int64_t elements;
};

class Prefetcher {
 public:
  explicit Prefetcher(const Function& function) : function_(function), rewriter_(function) {}

  Function run() {
    for (const Value value : function_.values()) {
      rewriter_.copy(value);
      if (function_[value].op == Op::For) prefetch_in(value);
    }
    return rewriter_.finish();
  }

 private:
  /// The array of indices that `value` is a multiple of an entry of, if `loop`'s counter leads to that entry.
  const Node* index_array(Value value, Value loop) const {
    const Node& node = function_[value];
    if (node.op == Op::Cast || (node.op == Op::Mul && function_[node.args[1]].op == Op::Const))
      return index_array(node.args[0], loop);
    if (node.op != Op::Load || (node.args[1] != loop && index_array(node.args[1], loop) == nullptr))
      return nullptr;
    const Node& array = function_[node.args[0]];
    constexpr std::array kIndexArrays{Op::Neighbors, Op::EdgeIds, Op::Endpoints, Op::Visits};
    return std::ranges::count(kIndexArrays, array.op) > 0 ? &array : nullptr;
  }

  std::vector<Window> new_windows(Value loop) {
    std::vector<Window> windows;
    const Value end = end_of(function_, loop);
    for (Value value = loop + 1; value < end; ++value) {
      const Node& node = function_[value];
      if (has(node.op, kOpens)) value = end_of(function_, value);
      const Node* indices =
          node.op == Op::Load || node.op == Op::Store ? index_array(node.args[1], loop) : nullptr;
      if (indices == nullptr) continue;
      const Shape& shape = (node.op == Op::Load ? node : function_[node.args[2]]).type.shape;
      const Layout layout = Layout::of(node);
      int64_t elements = 1;
      for (size_t axis = 0; axis < shape.size(); ++axis) elements += (shape[axis] - 1) * layout.strides[axis];
      // Windows that start in one cache line, and take as many, are the same to the cache.
      const int64_t size = bytes_of(function_[node.args[0]].type.dtype);
      const std::tuple key(node.args[0], indices, layout.offset * size / passes::kCacheLineBytes,
                           passes::cache_lines_of(elements * size));
      if (fetched_.insert(key).second)
        windows.push_back({node.args[0], node.args[1], layout.offset, elements});
    }
    return windows;
  }

  /// `value`, computed for another position.
  Expr at(Value value, Value loop, Expr position) {
    if (value <= loop) return value == loop ? position : rewriter_[value];
    Exprs args;
    for (const Value arg : function_[value].args) args.push_back(at(arg, loop, position));
    return rewriter_.builder().copy(function_[value], args);
  }

  void prefetch_in(Value loop) {
    const std::vector<Window> windows = new_windows(loop);
    if (windows.empty()) return;
    int64_t lines = 0;
    for (const Window& window : windows)
      lines += passes::cache_lines_of(window.elements * bytes_of(function_[window.array].type.dtype));
    const Expr ahead = rewriter_[loop] +
                       static_cast<double>(std::clamp(kLinesInFlight / lines, kLeastDistance, kMostDistance));
    for (const Window& window : windows) {
      rewriter_.builder().add(Op::Prefetch, {},
                              {at(window.array, loop, ahead), at(window.element, loop, ahead)},
                              {window.offset, window.elements});
    }
  }

  const Function& function_;
  Rewriter rewriter_;
  std::set<std::tuple<Value, const Node*, int64_t, int64_t>> fetched_;
};

}  // namespace

Function insert_prefetches(const Function& function) { return Prefetcher(function).run(); }

Function spread_prefetches(const Function& function) {
  // The prefetches and the work directly in each open region, and in the function.
  std::vector<std::pair<Values, Values>> open(1);
  std::multimap<Value, Value> moved_after;
  for (const Value value : function.values()) {
    const Node& node = function[value];
    auto& [prefetches, work] = open.back();
    if (has(node.op, kOpens)) {
      open.emplace_back();
    } else if (node.op == Op::Prefetch) {
      prefetches.push_back(value);
    } else if (node.op == Op::End) {
      for (size_t index = 0; index < prefetches.size(); ++index) {
        const Value after = work.empty() ? 0 : work[index * work.size() / prefetches.size()];
        moved_after.emplace(std::max(after, prefetches[index]), prefetches[index]);
      }
      open.pop_back();
    } else if (!prefetches.empty() && node.type.elements() > 1) {
      work.push_back(value);
    }
  }
  Rewriter rewriter(function);
  for (const Value value : function.values()) {
    if (function[value].op != Op::Prefetch) rewriter.copy(value);
    for (auto [entry, end] = moved_after.equal_range(value); entry != end; ++entry)
      rewriter.copy(entry->second);
  }
  return rewriter.finish();
}

}  // namespace vicinal::lower
