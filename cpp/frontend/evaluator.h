// Walks the syntax tree. Its methods are spread by subject over expressions.cpp, statements.cpp, loops.cpp
// and calls.cpp.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "frontend/branches.h"
#include "frontend/context.h"

namespace vicinal::frontend {

class Evaluator {
 public:
  explicit Evaluator(Context& context) : context_(context) {}

  Value call(const Value& callee, const Arguments& arguments);
  /// Where it stands, then the calls that led there. A refusal leaves this as it was at the fault.
  std::vector<ir::Span> backtrace() const;

 private:
  using Node = ast::Node;
  using Thunk = std::function<Value()>;

  /// One inlined call.
  struct Frame {
    std::vector<Outcome> returns;
    ir::Span last_return{};
    /// The routes that left the current trip of the innermost loop early.
    std::vector<Outcome> continues;
    /// The edge loop that the call was made in.
    Time loop = 0;

    size_t exits() const { return returns.size() + continues.size(); }
  };

  // expressions.cpp
  Value evaluate(const Node& node);
  Values evaluate_all(const ast::Nodes& nodes);
  Value constant(const Node& node);
  Value name(const Node& node);
  Value member(const Node& node);
  Value subscript(const Node& node);
  Value slice(const Node& node);
  Value display(const Node& node);
  Value dict(const Node& node);
  Value unary(const Node& node);
  Value binary(const Node& node);
  Value boolean(const Node& node);
  Value comparison(const Node& node);
  Value conditional(const Node& node);
  Value compare_from(const Node& node, size_t index, const Value& left);
  Value boolean_from(const Node& node, size_t index);
  /// `yes() if condition else no()`.
  Value choose(const Value& condition, const Thunk& yes, const Thunk& no);
  Value join_values(const std::vector<Outcome>& outcomes, Expr path);
  Value apply_operator(const Node& op, Values operands);

  // statements.cpp. A statement tells whether any route reaches its end.
  bool execute(const ast::Nodes& statements);
  bool execute(const Node& node);
  bool expression_statement(const Node& node);
  bool assignment(const Node& node);
  bool augmented_assignment(const Node& node);
  bool definition(const Node& node);
  bool if_statement(const Node& node);
  bool return_statement(const Node& node);
  bool assertion(const Node& node);
  void assign(const Node& target, const Value& value);
  void unpack(const ast::Nodes& targets, const Value& value);

  // loops.cpp
  bool for_statement(const Node& node);
  bool continue_statement(const Node& node);
  bool trip(const Node& loop, const Value& element);
  void edge_loop(const Node& node, const Sequence& sequence);
  Value comprehension(const Node& node);
  Value comprehend(const Node& node, const Value& iterable, const Scope* parent);
  Value comprehend_edges(const Node& node, const Sequence& sequence);
  void comprehend_items(const Node& node, size_t index, const Value& iterable, Values& results);

  // calls.cpp
  Value call_expression(const Node& node);
  Value closure(const Node& node);
  Value call_object(Object object, const Arguments& arguments);
  Value inline_call(const Closure& closure, const Arguments& arguments);

  /// Returns the location that it replaces.
  ir::Span move_to(const ir::Span& span);
  /// Python has found it legal, so it is the kernel language that lacks it.
  [[noreturn]] static void refuse_syntax(const Node& node);

  Context& context_;
  Scope* scope_ = nullptr;
  Frame frame_;
  ir::Span location_;
  std::vector<ir::Span> call_sites_;
};

}  // namespace vicinal::frontend
