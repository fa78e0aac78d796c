#include "lower/vectorize.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <utility>

#include "ir/rewrite.h"
#include "lower/grouping.h"
#include "lower/nest.h"
#include "lower/shuffles.h"
#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

/// The hardware follows a longer row by itself.
constexpr int64_t kMostPrefetchedLines = 32;
/// Shorter chains of work overlap in the processor by themselves, and interleaving them only takes registers.
constexpr int64_t kLeastCostToInterleave = 20;
/// Code that seldom runs is priced so that it stays in loops.
constexpr int64_t kSeldomCost = 1000;

/// A reduction along the innermost axis. Element j goes to lane j of accumulator (j / lanes) % ways whatever
/// else shares the nest, so the same sum has the same bits in every kernel.
struct AcrossLanes {
  int64_t lanes;
  int64_t ways;
  Expr accumulators;
  /// One vector for each element of the result.
  Place partials;
};

class Vectorizer {
 public:
  Vectorizer(const Function& function, const Registers& registers)
      : function_(function),
        registers_(registers),
        grouping_(function),
        rewriter_(function),
        zero_(index(builder(), 0)) {}

  Function run() {
    Values steps;
    for (const Value value : function_.values()) {
      if (!steps.empty() && grouping_[value].segment != grouping_[steps[0]].segment)
        run_segment(std::exchange(steps, {}));
      if (grouping_[value].role == Role::Step) steps.push_back(value);
      if (grouping_[value].role == Role::Direct) copy_direct(value);
    }
    run_segment(steps);
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }

  Expr allocate(const Type& type, bool in_memory = false) {
    if (!in_memory && type.row_bytes() <= registers_.budget_bytes())
      return builder().add(Op::Local, type, {}, {locals_++});
    const int64_t bytes = passes::cache_lines_of(type.row_bytes()) * passes::kCacheLineBytes;
    return builder().add(Op::Scratch, type, {}, {std::exchange(scratch_bytes_, scratch_bytes_ + bytes)});
  }

  void copy_direct(Value value) {
    const Node& node = function_[value];
    if (has(node.op, kOpens)) open_.push_back(node.op);
    if (node.op == Op::End) open_.pop_back();
    if (node.op == Op::Prefetch) {
      prefetch_lines(node);
    } else if (node.op == Op::Address) {
      rewriter_[value] = fetch(value, node.args[0], {}, {});
    } else {
      rewriter_[value] = node.op == Op::Local ? allocate(node.type) : rewriter_.copy(value);
    }
  }

  void prefetch_lines(const Node& node) {
    const Type& row = function_[node.args[0]].type;
    const int64_t line = passes::kCacheLineBytes / bytes_of(row.dtype);
    const int64_t first = node.ints[0];
    const int64_t last = first + std::min(node.ints[1], kMostPrefetchedLines * line) - 1;
    const auto prefetch = [&](int64_t offset) {
      builder().add(Op::Prefetch, {}, rewriter_.all(node.args), {offset, 1});
    };
    for (int64_t offset = first; offset <= last; offset += line) prefetch(offset);
    const bool may_straddle = (row.elements() % line != 0 && line % row.elements() != 0) || first % line != 0;
    if (may_straddle && (last - first) % line != 0) prefetch(last);
  }

  void run_segment(const Values& steps) {
    std::map<std::pair<int, Shape>, Values> nests;
    for (const Value step : steps) {
      const TileUse& use = grouping_[step];
      if (elements_of(use.shape) > 0) nests[{-use.level, squeezed(use.shape, use.shape)}].push_back(step);
    }
    for (const auto& [key, members] : nests) run_nest(key.second, members);
  }

  Nest nest_over(const Shape& shape, int64_t cost) {
    return {builder(), registers_, shape, std::ranges::count(open_, Op::If) > 0 ? kSeldomCost : cost};
  }

  /// `layout` is for the shape that `step` iterates over.
  Place place_for(Value step, Expr array, Expr element, const Layout& layout) const {
    return {array, element, {layout.offset, squeezed(layout.strides, grouping_[step].shape)}};
  }

  /// Where `step` finds an operand that is neither in a register nor the same in every lane.
  std::optional<Place> source_of(Value step, Value operand) {
    const auto& [base, layout] = grouping_[operand].reference;
    const Node& node = function_[base];
    if (grouping_[base].role == Role::Direct || node.op == Op::Const ||
        grouping_.is_in_register(step, operand))
      return std::nullopt;
    if (grouping_[base].role == Role::Step) return place_for(step, rewriter_[base], zero_, layout);
    if (node.op == Op::Iota) return place_for(step, {}, zero_, layout);
    return place_for(step, rewriter_[node.args[0]], first_element_of(base), layout);
  }

  /// A row that an earlier nest has loaded, and that is too wide for the registers, is better loaded again
  /// than spilled.
  Expr first_element_of(Value load) {
    const Node& node = function_[load];
    const Expr element = rewriter_[node.args[1]];
    const auto [first_nest, segment] =
        loaded_.try_emplace(node.args[1], nests_, grouping_[load].segment).first->second;
    if (first_nest == nests_ || segment != segment_ || node.type.row_bytes() <= registers_.budget_bytes())
      return element;
    return builder().add(Op::Opaque, kIndex, {element}, {nests_});
  }

  Place accessed_by(Value step) {
    const Node& node = function_[step];
    return place_for(step, rewriter_[node.args[0]], rewriter_[node.args[1]], Layout::of(node));
  }

  /// Where an escaping result goes. A reduction's stays put along the reduced axis.
  Place result_of(Value step) {
    const Node& node = function_[step];
    Layout layout = Layout::dense(is_row_reduction(node.op) ? node.type.shape : grouping_[step].shape);
    if (is_row_reduction(node.op)) layout.strides[node.ints[0]] = 0;
    return place_for(step, rewriter_[step], zero_, layout);
  }

  void run_nest(const Shape& shape, const Values& steps) {
    int64_t cost = 0;
    for (const Value step : steps) cost += std::max(info(function_[step].op).cost, 1);
    Nest nest = nest_over(shape, cost);
    across_.clear();
    ++nests_;
    segment_ = grouping_[steps[0]].segment;
    for (const Value step : steps) {
      const Node& node = function_[step];
      for (const Value operand : operands_of(node)) {
        if (const auto source = source_of(step, operand)) nest.declare(source->layout.strides);
      }
      if (node.op == Op::Load || node.op == Op::Store) nest.declare(accessed_by(step).layout.strides);
      if (!grouping_[step].escapes) continue;
      rewriter_[step] = allocate(node.type, grouping_[step].is_splatted && node.type.elements() > 1);
      nest.declare(result_of(step).layout.strides);
      if (is_row_reduction(node.op)) begin_reduction(step, shape);
    }
    const size_t together = cost >= kLeastCostToInterleave ? Nest::kUnroll : 1;
    const auto visit = [&](std::span<const Lanes> batch) {
      for (size_t first = 0; first < batch.size(); first += together)
        run_steps(steps, batch.subspan(first, std::min(together, batch.size() - first)));
    };
    nest.run_batches(
        visit, [&](const Lanes&) { begin_rows(); }, [&](const Lanes& lanes) { end_rows(lanes); });
    for (const auto& [step, across] : across_) finish_across(step, across);
  }

  /// `vectors` holds what the nest has computed for these lanes so far.
  Expr fetch(Value step, Value operand, const Lanes& lanes, const std::map<Value, Expr>& vectors) {
    const Value base = grouping_[operand].reference.base;
    Node model = function_[base];
    model.type = lanes.type(model.type.dtype);
    if (const auto source = source_of(step, operand)) return lanes.load(*source, model.type.dtype);
    if (model.op == Op::Const) return builder().add(model);
    return grouping_[base].role == Role::Direct ? lanes.splat(rewriter_[base]) : vectors.at(base);
  }

  /// Each step runs on the whole batch before the next does, so that the processor sees independent chains.
  void run_steps(const Values& steps, std::span<const Lanes> batch) {
    std::vector<std::map<Value, Expr>> vectors(batch.size());
    Values stores_last = steps;
    std::ranges::stable_partition(stores_last, [&](Value step) { return function_[step].op != Op::Store; });
    for (const Value step : stores_last) {
      for (size_t index = 0; index < batch.size(); ++index) run_step(step, batch[index], vectors[index]);
    }
  }

  void run_step(Value step, const Lanes& lanes, std::map<Value, Expr>& vectors) {
    Node node = function_[step];
    builder().set_span(node.span);
    Exprs args;
    for (const Value operand : operands_of(node)) args.push_back(fetch(step, operand, lanes, vectors));
    if (node.op == Op::Store) {
      lanes.store(accessed_by(step), args[0]);
    } else if (is_row_reduction(node.op)) {
      accumulate(step, args, lanes);
    } else {
      node.type = lanes.type(node.type.dtype);
      vectors[step] = node.op == Op::Load ? lanes.load(accessed_by(step), node.type.dtype)
                      : is_view(node.op)  ? args[0]
                                          : builder().copy(node, args);
      if (grouping_[step].escapes) lanes.store(result_of(step), vectors[step]);
    }
  }

  void begin_reduction(Value step, const Shape& shape) {
    const Node& node = function_[step];
    Place partials = result_of(step);
    if (partials.layout.strides.back() != 0) {
      const Place result{rewriter_[step], zero_, {0, {1}}};
      nest_over({node.type.elements()}, 1).run([&](const Lanes& lanes) {
        lanes.store(result, identity_of(builder(), node.op, lanes.type(node.type.dtype)));
      });
      return;
    }
    const int64_t lanes =
        std::min<int64_t>(registers_.lanes(), static_cast<int64_t>(std::bit_ceil<uint64_t>(shape.back())));
    // Several accumulators hide the latency of a long chain of additions.
    const int64_t ways = shape.back() >= 2 * Nest::kUnroll * lanes ? Nest::kUnroll : 1;
    for (int64_t& stride : partials.layout.strides) stride *= lanes;
    partials.array = allocate(node.type.with(Shape{node.type.elements(), lanes}));
    across_.emplace(step, AcrossLanes{lanes, ways, allocate(node.type.with(Shape{ways, lanes})), partials});
  }

  Expr accumulator(const AcrossLanes& across, int64_t way) const {
    return load(across.accumulators, zero_, {across.lanes}, {way * across.lanes, {1}});
  }
  void set_accumulator(const AcrossLanes& across, int64_t way, Expr vector) const {
    store(across.accumulators, zero_, vector, {way * across.lanes, {1}});
  }

  void begin_rows() {
    for (const auto& [step, across] : across_) {
      const Node& node = function_[step];
      for (int64_t way = 0; way < across.ways; ++way)
        set_accumulator(across, way, identity_of(builder(), node.op, node.type.with(Shape{across.lanes})));
    }
  }

  void accumulate(Value step, Exprs args, const Lanes& lanes) {
    const Node& node = function_[step];
    const auto combined = [&](Expr total) {
      return node.op == Op::RowDot ? apply(Op::Fma, {args[0], args[1], total})
                                   : apply(combiner_of(node.op), {total, args[0]});
    };
    if (!across_.contains(step)) {
      lanes.store(result_of(step), combined(lanes.load(result_of(step), node.type.dtype)));
      return;
    }
    const AcrossLanes& across = across_.at(step);
    for (Expr& arg : args) arg = widen(arg, identity_of(builder(), node.op, arg.type()), across.lanes);
    const int64_t way = lanes.ordinal % across.ways;
    set_accumulator(across, way, combined(accumulator(across, way)));
  }

  void end_rows(const Lanes& row) {
    for (const auto& [step, across] : across_) {
      Expr total = accumulator(across, 0);
      for (int64_t way = 1; way < across.ways; ++way)
        total = apply(combiner_of(function_[step].op), {total, accumulator(across, way)});
      const Place place = row.within(across.partials);
      store(place.array, place.element, total, {place.layout.offset, {1}});
    }
  }

  void finish_across(Value step, const AcrossLanes& across) {
    const Node& node = function_[step];
    nest_over({node.type.elements()}, 4 * across.lanes).run([&](const Lanes& lanes) {
      const Place first = lanes.within({across.partials.array, zero_, {0, {across.lanes}}});
      Exprs vectors;
      for (int64_t lane = 0; lane < lanes.count; ++lane) {
        vectors.push_back(load(first.array, first.element, {across.lanes},
                               {first.layout.offset + lane * across.lanes, {1}}));
      }
      lanes.store({rewriter_[step], zero_, {0, {1}}}, reduce_each(combiner_of(node.op), vectors));
    });
  }

  const Function& function_;
  Registers registers_;
  Grouping grouping_;
  /// A step maps to the array that holds its result.
  Rewriter rewriter_;
  Expr zero_;
  /// The number and the segment of the nest being built, and those of the first to load from each element.
  int64_t nests_ = 0;
  size_t segment_ = 0;
  std::map<Value, std::pair<int64_t, size_t>> loaded_;
  int64_t locals_ = 0;
  int64_t scratch_bytes_ = 0;
  std::vector<Op> open_;
  std::map<Value, AcrossLanes> across_;
};

}  // namespace

Function vectorize(const Function& function, const Registers& registers) {
  return Vectorizer(function, registers).run();
}

}  // namespace vicinal::lower
