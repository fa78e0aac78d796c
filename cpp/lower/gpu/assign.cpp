#include "lower/gpu/assign.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "lower/loops.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;

bool is_parameter(const Node& node, Parameter which) {
  return node.op == Op::Param && node.ints[0] == static_cast<int64_t>(which);
}

class Assigner {
 public:
  Assigner(const Function& function, Map map)
      : function_(function), map_(map), has_sweeps_(phases_of(function) > 0), rewriter_(function) {}

  Function run() {
    const auto loop =
        static_cast<Value>(std::ranges::find(function_.nodes, Op::For, &Node::op) - function_.nodes.begin());
    Value last_sweep_end = end_of(function_, loop) - 1;
    while (has_sweeps_ && function_[last_sweep_end].op != Op::End) --last_sweep_end;
    for (const Value value : function_.values()) {
      if (value == loop) {
        rewriter_[value] = has_sweeps_ ? open_loop_with_hubs() : open_loop();
      } else {
        rewriter_.replace(value, [&](const Node& node, const Exprs& args) { return placed(node, args); });
      }
      // Each member now knows the whole vertex's results, and they must count once.
      if (has_sweeps_ && value == last_sweep_end) skip_if(member_ > 0);
    }
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }
  Expr given(Parameter which) { return parameter(builder(), which); }
  Expr ask(Op query, Expr vertex) { return builder().add(query, kIndex, {vertex}, {}, map_); }

  void skip_if(Expr condition) {
    when(condition, [&] { builder().add(Op::Continue, {}); });
  }

  Expr next_item(Expr count) {
    const Expr group = given(Parameter::Group);
    return builder().add(Op::For, kIndex, {group, count, given(Parameter::Groups)});
  }

  Expr open_loop() {
    const Expr begin = given(Parameter::Begin);
    return begin + next_item(given(Parameter::End) - begin);
  }

  Expr open_loop_with_hubs() {
    const Expr begin = given(Parameter::Begin);
    const Expr end = given(Parameter::End);
    const Expr shares = given(Parameter::Shares);
    item_ = next_item(shares + select(given(Parameter::Phase) > 0, end.like(0), end - begin));
    const Expr is_share = item_ < shares;
    const Expr table = builder().add(Op::Shares, {DType::I32, {3}}, {}, {}, map_);
    const Expr row = given(Parameter::FirstShare) + apply(Op::Min, {item_, shares});
    const auto field = [&](int64_t column, Expr otherwise) {
      return select(is_share, cast(load(table, row * 3, {}, {column, {}}), DType::I64), otherwise);
    };
    const Expr named = field(0, begin + item_ - shares);
    member_ = field(1, end.like(0));
    members_ = field(2, end.like(1));
    // Loads may be hoisted above the test, so even a spare share needs a real point.
    point_ = apply(Op::Min, {named, end - 1});
    const Expr first_edge = ask(Op::EdgesBegin, point_);
    skip_if(select(is_share, named >= end, ask(Op::EdgesEnd, point_) - first_edge > kHubDegree));
    return point_;
  }

  /// In 32 bits, which is enough, because a GPU's 64-bit division is a long subroutine.
  Expr fraction(Expr members_before) {
    const Expr step = cast(
        cast(members_.like(1U << (2 * kShareBits - 2)), DType::I32) / cast(members_, DType::I32), DType::I64);
    const Expr whole = members_.like(1U << kShareBits);
    return select(members_before < members_,
                  apply(Op::Shr, {members_before * step, step.like(kShareBits - 2)}), whole);
  }

  /// Arrays that a CPU has for each thread are one array here.
  Expr first_row_in(Expr array) {
    if (array.is(Op::Partial)) return given(Parameter::Group);
    if (array.is(Op::Exchange)) return item_ - member_;
    if (!array.is(Op::Stash)) return {};
    const Expr first_edge = ask(Op::EdgesBegin, point_);
    return first_edge - ask(Op::EdgesBegin, given(Parameter::Begin));
  }

  Expr placed(const Node& node, Exprs args) {
    if (is_parameter(node, Parameter::Member)) return member_;
    if (is_parameter(node, Parameter::Members)) return members_;
    if (is_parameter(node, Parameter::ShareBegin)) return fraction(member_);
    if (is_parameter(node, Parameter::ShareEnd)) return fraction(member_ + 1);
    if (node.op == Op::Read || node.op == Op::Write) {
      if (const Expr first = first_row_in(args[0])) args[1] = first + args[1];
    }
    return builder().copy(node, args);
  }

  const Function& function_;
  Map map_;
  bool has_sweeps_;
  Rewriter rewriter_;
  Expr item_;
  Expr point_;
  Expr member_;
  Expr members_;
};

}  // namespace

Function assign_points(const Function& function, Map map) { return Assigner(function, map).run(); }

int64_t phases_of(const Function& function) {
  const auto sweeps = [](const Node& node) { return is_parameter(node, Parameter::ShareBegin); };
  if (std::ranges::none_of(function.nodes, sweeps)) return 0;
  return 1 + std::ranges::count(function.nodes, Op::Continue, &Node::op);
}

}  // namespace vicinal::lower::gpu
