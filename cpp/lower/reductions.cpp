#include "lower/reductions.h"

#include <algorithm>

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
  bool has_winner = false;
  Values results{};
  State running{};  ///< `local` arrays
  State total{};    ///< `exchange` arrays, in a sweep
};

State read_state(const State& arrays, Expr row) {
  return {read(arrays.value, row), arrays.winner ? read(arrays.winner, row) : Expr{}};
}

void write_state(const State& arrays, Expr row, const State& state) {
  const Expr value = cast(state.value, arrays.value.type().dtype);
  write(arrays.value, row, value);
  if (arrays.winner) write(arrays.winner, row, state.winner);
}

/// `first_edge` wins unless a later one is strictly better, so a row of infinities has a winner too.
State initial(const Reducer& reducer, Expr first_edge) {
  const Type& type = reducer.running.value.type();
  return {identity_of(*first_edge.builder, reducer.combiner, type),
          reducer.has_winner ? broadcast(cast(first_edge, DType::I32), type.shape) : Expr{}};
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

class ReductionLowerer {
 public:
  explicit ReductionLowerer(const Function& function) : function_(function), rewriter_(function) {}

  Function run() {
    zero_ = index(builder(), 0);
    lower_range(0, function_.size());
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }

  void lower_range(Value begin, Value end) {
    for (Value value = begin; value < end; ++value) {
      const Op op = function_[value].op;
      if (op == Op::For || op == Op::Edges) {
        lower_loop(value);
        value = end_of(function_, value);
      } else if (!is_reduction(op)) {
        rewriter_.copy(value);
      }
    }
  }

  std::vector<Reducer> reducers_of(Value loop) {
    std::vector<Reducer> reducers;
    const Value end = end_of(function_, loop);
    for (Value value = loop + 1; value < end; ++value) {
      const Node& node = function_[value];
      if (has(node.op, kOpens)) value = end_of(function_, value);
      if (!is_reduction(node.op)) continue;
      const Op combiner = combiner_of(node.op);
      auto reducer = std::ranges::find_if(reducers, [&](const Reducer& other) {
        return other.combiner == combiner && other.term == node.args[0];
      });
      if (reducer == reducers.end()) reducer = reducers.insert(reducer, {combiner, node.args[0]});
      reducer->has_winner = reducer->has_winner || finds_winner(node.op);
      reducer->results.push_back(value);
    }
    return reducers;
  }

  State new_state(Op kind, const Reducer& reducer, const Type& type) {
    const Expr value = new_array(builder(), kind, type);
    return {value, reducer.has_winner ? new_array(builder(), kind, type.with(DType::I32)) : Expr{}};
  }

  void lower_loop(Value loop) {
    std::vector<Reducer> reducers = reducers_of(loop);
    for (Reducer& reducer : reducers)
      reducer.running = new_state(Op::Local, reducer, function_[reducer.term].type);
    if (function_[loop].op == Op::Edges) {
      lower_sweep(loop, reducers);
    } else {
      const Exprs bounds = rewriter_.all(function_[loop].args);
      for (const Reducer& reducer : reducers) write_state(reducer.running, zero_, initial(reducer, zero_));
      for_range(bounds[0], bounds[1], bounds[2],
                [&](Expr point) { lower_body(loop, point, point, reducers); });
    }
    for (const Reducer& reducer : reducers) {
      const State state = read_state(reducer.running, zero_);
      for (const Value result : reducer.results)
        rewriter_[result] = finds_winner(function_[result].op) ? state.winner : state.value;
    }
  }

  void lower_body(Value loop, Expr counter, Expr id, const std::vector<Reducer>& reducers) {
    rewriter_[loop] = counter;
    lower_range(loop + 1, end_of(function_, loop));
    for (const Reducer& reducer : reducers) {
      write_state(reducer.running, zero_,
                  updated(reducer.combiner, read_state(reducer.running, zero_), rewriter_[reducer.term], id));
    }
  }

  void lower_sweep(Value loop, std::vector<Reducer>& reducers) {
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
      for_range(from, to, from.like(1),
                [&](Expr position) { lower_body(loop, position, ask(Op::EdgeId, position), reducers); });
    };
    if (reducers.empty()) {
      visit(begin, end);
      return;
    }

    const Expr member = parameter(builder(), Parameter::Member);
    const Expr is_long = (degree > kLongRow) | (parameter(builder(), Parameter::Members) > 1);
    for (Reducer& reducer : reducers) {
      const Type& type = reducer.running.value.type();
      const bool widens = reducer.combiner == Op::Add && is_float(type.dtype);
      reducer.total = new_state(Op::Exchange, reducer, widens ? type.with(DType::F64) : type);
    }
    if_seldom(is_long, [&] {
      for (const Reducer& reducer : reducers)
        write_state(reducer.total, member, initial(reducer, zero_.like(-1)));
    });
    // An empty row still makes one empty piece, which sets its state.
    const Expr step = select(is_long, degree.like(kPiece), degree.like(kLongRow));
    for_range(begin, apply(Op::Max, {end, begin + 1}), step, [&](Expr piece) {
      const Expr first_edge = select(piece < end, ask(Op::EdgeId, piece), piece.like(-1));
      for (const Reducer& reducer : reducers)
        write_state(reducer.running, zero_, initial(reducer, first_edge));
      visit(piece, apply(Op::Min, {piece + step, end}));
      if_seldom(is_long, [&] {
        for (const Reducer& reducer : reducers)
          merge_into(reducer.total, member, reducer, reducer.running, zero_);
      });
    });
    if_seldom(is_long, [&] {
      builder().add(Op::Barrier, {});
      for (const Reducer& reducer : reducers)
        write_state(reducer.running, zero_, initial(reducer, zero_.like(-1)));
      for_range(zero_, parameter(builder(), Parameter::Members), zero_.like(1), [&](Expr other) {
        for (const Reducer& reducer : reducers)
          merge_into(reducer.running, zero_, reducer, reducer.total, other);
      });
    });
  }

  static void merge_into(const State& target, Expr target_row, const Reducer& reducer, const State& source,
                         Expr source_row) {
    const State earlier = read_state(target, target_row);
    write_state(target, target_row, merged(reducer.combiner, earlier, read_state(source, source_row)));
  }

  const Function& function_;
  Rewriter rewriter_;
  Expr zero_;
};

}  // namespace

Function lower_reductions(const Function& function) { return ReductionLowerer(function).run(); }

}  // namespace vicinal::lower
