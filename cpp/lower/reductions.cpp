#include "lower/reductions.h"

#include <algorithm>
#include <limits>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower {
namespace {

using namespace ir;

constexpr int64_t kLongRow = 512;
constexpr int64_t kPiece = 64;

/// The running value and, where a winner is asked for, its edge id.
struct State {
  Expr value;
  Expr winner{};
};

/// Everything that is asked of one sequence under one combiner: a maximum and its winner share a state.
struct Reducer {
  Op combiner;
  Value term;
  /// Of a `shifted_sum`.
  Value shift = kNoValue;
  bool has_winner = false;
  Values results{};
};
using Reducers = std::vector<Reducer>;

/// One row of a set of arrays, which has a state for each reducer.
struct Store {
  std::vector<State> arrays;
  Expr row;

  State get(size_t reducer) const {
    const auto& [value, winner] = arrays[reducer];
    return {read(value, row), winner ? read(winner, row) : Expr{}};
  }

  void set(size_t reducer, const State& state) const {
    const auto& [value, winner] = arrays[reducer];
    write(value, row, cast(state.value, value.type().dtype));
    if (winner) write(winner, row, state.winner);
  }
};

/// `first_edge` wins unless a later one is strictly better, so a row of infinities has a winner too.
void start(const Reducers& reducers, const Store& store, Expr first_edge) {
  for (size_t index = 0; index < reducers.size(); ++index) {
    const Type& type = store.arrays[index].value.type();
    const Expr identity = identity_of(*first_edge.builder, reducers[index].combiner, type);
    store.set(index,
              {identity,
               reducers[index].has_winner ? broadcast(cast(first_edge, DType::I32), type.shape) : Expr{}});
  }
}

/// Strictly better, with the first NaN best of all.
Expr beats(Op combiner, Expr challenger, Expr holder) {
  return ~(combiner == Op::Max ? challenger <= holder : challenger >= holder) & eq(holder, holder);
}

State updated(Op combiner, const State& state, Expr term, Expr edge) {
  if (state.winner) {
    const Expr wins = beats(combiner, term, state.value);
    return {select(wins, term, state.value),
            select(wins, broadcast(cast(edge, DType::I32), term.type().shape), state.winner)};
  }
  if (combiner == Op::Add && term.is(Op::Mul) && is_float(term.type().dtype)) {
    return {apply(Op::Fma, {term.arg(0), term.arg(1), state.value})};
  }
  return {apply(combiner, {state.value, term})};
}

State merged(Op combiner, const State& earlier, const State& later) {
  const Expr value = cast(later.value, earlier.value.type().dtype);
  if (!earlier.winner) return {apply(combiner, {earlier.value, value})};
  const Expr wins = beats(combiner, value, earlier.value) | (earlier.winner < 0);
  return {select(wins, value, earlier.value), select(wins, later.winner, earlier.winner)};
}

Expr shift_for(Expr first, Expr second) {
  const Expr maximum = apply(Op::Max, {first, second});
  return select(eq(maximum, maximum.like(-std::numeric_limits<double>::infinity())), maximum.like(0),
                maximum);
}

Reducers::iterator find_or_add(Reducers& reducers, const Reducer& wanted) {
  const auto found = std::ranges::find_if(reducers, [&](const Reducer& other) {
    return other.combiner == wanted.combiner && other.term == wanted.term && other.shift == wanted.shift;
  });
  return found != reducers.end() ? found : reducers.insert(found, wanted);
}

class ReductionLowerer {
 public:
  ReductionLowerer(const Function& function, Meeting meeting)
      : function_(function), meeting_(meeting), rewriter_(function) {}

  Function run() {
    zero_ = index(builder(), 0);
    lower_range(0, function_.size(), {}, {});
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }

  /// The range lies directly in a loop that has these `reducers`.
  void lower_range(Value begin, Value end, const Reducers& reducers, const Store& running) {
    for (Value value = begin; value < end; ++value) {
      const Node& node = function_[value];
      if (node.op == Op::For || node.op == Op::Edges) {
        lower_loop(value);
        value = end_of(function_, value);
      } else if (node.op == Op::Shift) {
        rewriter_[value] =
            shift_for(running.get(maximum_for(reducers, value)).value, rewriter_[node.args[0]]);
      } else if (!is_reduction(node.op)) {
        rewriter_.copy(value);
      }
    }
  }

  Reducers reducers_of(Value loop) {
    Reducers reducers;
    const Value end = end_of(function_, loop);
    for (Value value = loop + 1; value < end; ++value) {
      const Node& node = function_[value];
      if (has(node.op, kOpens)) value = end_of(function_, value);
      if (node.op == Op::Shift) find_or_add(reducers, {Op::Max, node.args[0]});
      if (!is_reduction(node.op)) continue;
      const auto reducer = find_or_add(reducers, {combiner_of(node.op), node.args[0],
                                                  node.op == Op::ShiftedSum ? node.args[1] : kNoValue});
      reducer->has_winner = reducer->has_winner || finds_winner(node.op);
      reducer->results.push_back(value);
    }
    // These read their maximum's state from before it changes.
    std::ranges::stable_partition(reducers, [](const Reducer& reducer) { return reducer.shift != kNoValue; });
    return reducers;
  }

  Value under_views(Value value) const {
    return is_view(function_[value].op) ? under_views(function_[value].args[0]) : value;
  }

  size_t maximum_for(const Reducers& reducers, Value shift) const {
    const Value term = function_[under_views(shift)].args[0];
    return std::ranges::find_if(
               reducers,
               [&](const Reducer& other) { return other.combiner == Op::Max && other.term == term; }) -
           reducers.begin();
  }

  /// `factor` in the arrangement that `view` gives its `shift`.
  Expr arranged(Expr factor, Value view) {
    if (!is_view(function_[view].op)) return factor;
    Node node = function_[view];
    node.type.dtype = factor.type().dtype;
    return builder().copy(node, {arranged(factor, node.args[0])});
  }

  /// A sum of terms that were shifted for `maximum`, as if they had been shifted by `shift`.
  Expr reshifted(const Reducer& reducer, Expr sum, Expr maximum, Expr shift) {
    return sum * arranged(cast(apply(Op::Exp, {maximum - shift}), sum.type().dtype), reducer.shift);
  }

  Store new_store(Op kind, const Reducers& reducers, Expr row, bool is_precise) {
    Store store{{}, row};
    for (const Reducer& reducer : reducers) {
      Type type = function_[reducer.term].type;
      if (is_precise && reducer.combiner == Op::Add && is_float(type.dtype)) type.dtype = DType::F64;
      const Expr value = new_array(builder(), kind, type);
      store.arrays.push_back(
          {value, reducer.has_winner ? new_array(builder(), kind, type.with(DType::I32)) : Expr{}});
    }
    return store;
  }

  void merge(const Reducers& reducers, const Store& target, const Store& source) {
    for (size_t index = 0; index < reducers.size(); ++index) {
      const Reducer& reducer = reducers[index];
      State earlier = target.get(index);
      State later = source.get(index);
      if (reducer.shift != kNoValue) {
        const Expr first = target.get(maximum_for(reducers, reducer.shift)).value;
        const Expr second = source.get(maximum_for(reducers, reducer.shift)).value;
        earlier.value = reshifted(reducer, earlier.value, first, shift_for(first, second));
        later.value = reshifted(reducer, later.value, second, shift_for(first, second));
      }
      target.set(index, merged(reducer.combiner, earlier, later));
    }
  }

  void lower_loop(Value loop) {
    const Reducers reducers = reducers_of(loop);
    const Store running = new_store(Op::Local, reducers, zero_, false);
    if (function_[loop].op == Op::Edges) {
      lower_sweep(loop, reducers, running);
    } else {
      const Exprs bounds = rewriter_.all(function_[loop].args);
      start(reducers, running, zero_);
      for_range(bounds[0], bounds[1], bounds[2],
                [&](Expr point) { lower_body(loop, point, point, reducers, running); });
    }
    for (size_t index = 0; index < reducers.size(); ++index) {
      const State state = running.get(index);
      for (const Value result : reducers[index].results)
        rewriter_[result] = finds_winner(function_[result].op) ? state.winner : state.value;
    }
  }

  void lower_body(Value loop, Expr counter, Expr id, const Reducers& reducers, const Store& running) {
    rewriter_[loop] = counter;
    lower_range(loop + 1, end_of(function_, loop), reducers, running);
    for (size_t index = 0; index < reducers.size(); ++index) {
      const Reducer& reducer = reducers[index];
      State state = running.get(index);
      if (reducer.shift != kNoValue) {
        state.value = reshifted(reducer, state.value, running.get(maximum_for(reducers, reducer.shift)).value,
                                rewriter_[under_views(reducer.shift)]);
      }
      running.set(index, updated(reducer.combiner, state, rewriter_[reducer.term], id));
    }
  }

  void lower_sweep(Value loop, const Reducers& reducers, const Store& running) {
    const auto ask = [&](Op query, Expr argument) {
      return builder().add(query, kIndex, {argument}, {}, function_[loop].map);
    };
    const Expr vertex = rewriter_[function_[loop].args[0]];
    const Expr degree = ask(Op::EdgesEnd, vertex) - ask(Op::EdgesBegin, vertex);
    const auto share = [&](Parameter fraction) {
      return ask(Op::EdgesBegin, vertex) +
             apply(Op::Shr, {degree * parameter(builder(), fraction), degree.like(kShareBits)});
    };
    const Expr begin = share(Parameter::ShareBegin);
    const Expr end = share(Parameter::ShareEnd);
    const auto visit = [&](Expr from, Expr to) {
      for_range(from, to, from.like(1), [&](Expr position) {
        lower_body(loop, position, ask(Op::EdgeId, position), reducers, running);
      });
    };
    if (reducers.empty()) {
      visit(begin, end);
      return;
    }

    const Expr members = parameter(builder(), Parameter::Members);
    const Expr is_long = (degree > kLongRow) | (members > 1);
    const Store total = new_store(Op::Exchange, reducers, parameter(builder(), Parameter::Member), true);
    const auto visit_in_pieces = [&] {
      when(is_long, [&] { start(reducers, total, zero_.like(-1)); });
      // An empty row still makes one empty piece, which sets its state.
      const Expr step = select(is_long, degree.like(kPiece), degree.like(kLongRow));
      for_range(begin, apply(Op::Max, {end, begin + 1}), step, [&](Expr piece) {
        start(reducers, running, select(piece < end, ask(Op::EdgeId, piece), piece.like(-1)));
        visit(piece, apply(Op::Min, {piece + step, end}));
        when(is_long, [&] { merge(reducers, total, running); });
      });
    };
    if (meeting_ == Meeting::AtBarrier) {
      visit_in_pieces();
    } else {
      const Expr is_due = eq(parameter(builder(), Parameter::Phase), index(builder(), sweeps_++));
      when((members <= 1) | is_due, visit_in_pieces);
      when((members > 1) & is_due, [&] { builder().add(Op::Continue, {}); });
    }
    when(is_long, [&] {
      if (meeting_ == Meeting::AtBarrier) builder().add(Op::Barrier, {});
      const Store whole = new_store(Op::Local, reducers, zero_, true);
      start(reducers, whole, zero_.like(-1));
      for_range(zero_, members, zero_.like(1),
                [&](Expr other) { merge(reducers, whole, {total.arrays, other}); });
      for (size_t index = 0; index < reducers.size(); ++index) running.set(index, whole.get(index));
    });
  }

  const Function& function_;
  Meeting meeting_;
  Rewriter rewriter_;
  Expr zero_;
  int64_t sweeps_ = 0;
};

}  // namespace

Function lower_reductions(const Function& function, Meeting meeting) {
  return ReductionLowerer(function, meeting).run();
}

}  // namespace vicinal::lower
