#include <algorithm>
#include <map>

#include "frontend/convert.h"
#include "frontend/evaluator.h"
#include "frontend/limits.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {

void Evaluator::refuse_syntax(const Node& node) {
  static const std::map<std::string_view, std::string_view> kReasons{
      {"While", "kernels have no `while`; loop over a `range`, or repeat the whole kernel"},
      {"Break", "kernels have no `break`; use `continue`, a filter, or `any(...)`"},
      {"Raise",
       "the kernel reaches this `raise`, or may at run time; check tensors and floats before calling it"},
      {"Global", "a kernel cannot assign to a global; return the value"},
      {"Nonlocal", "a kernel cannot assign to an enclosing function's variable; return the value"},
      {"Import", "kernels have no `import`; import at the top of the file"},
      {"ImportFrom", "kernels have no `import`; import at the top of the file"},
      {"Try", "kernels have no `try`; test the condition with `if`"},
      {"With", "kernels have no `with`; put it round the call, or use `.detach()` for `torch.no_grad()`"},
      {"NamedExpr",
       "kernels have no `:=`; assign in a statement, or make the values in a comprehension first"},
      {"Yield", "kernels have no `yield`; return a comprehension"},
      {"Delete", "kernels have no `del`; leave it out, as a kernel keeps no value that it does not use"},
      {"Match", "kernels have no `match`; use `if` and `elif`"},
      {"Set", "kernels have no sets; use a tuple"},
      {"SetComp", "kernels have no sets; use a list comprehension"},
      {"DictComp", "kernels have no dict comprehensions; write the dict out, or use a list"},
      {"JoinedStr", "kernels have no f-strings; build the string outside and pass it in"},
      {"TemplateStr", "kernels have no t-strings; build the string outside and pass it in"},
      {"TypeAlias", "kernels have no `type` statement; put it outside the kernel"},
      {"Starred", "a comprehension over edges gives one item for each, so it has no `*`; nest the reducers"},
  };
  if (node.kind == "TooDeep") {
    refuse("this is nested more than {} levels deep, which is the limit; split it into statements",
           kMaxSyntaxDepth);
  }
  if (const auto reason = kReasons.find(node.kind); reason != kReasons.end()) refuse("{}", reason->second);
  refuse("kernels have no `{}`; do this outside the kernel", node.kind);
}

bool Evaluator::execute(const ast::Nodes& statements) {
  return std::ranges::all_of(statements, [&](const Node& statement) { return execute(statement); });
}

bool Evaluator::execute(const Node& node) {
  static const std::map<std::string_view, bool (Evaluator::*)(const Node&)> kHandlers{
      {"AnnAssign", &Evaluator::assignment},
      {"Assert", &Evaluator::assertion},
      {"Assign", &Evaluator::assignment},
      {"AugAssign", &Evaluator::augmented_assignment},
      {"Continue", &Evaluator::continue_statement},
      {"Expr", &Evaluator::expression_statement},
      {"For", &Evaluator::for_statement},
      {"FunctionDef", &Evaluator::definition},
      {"If", &Evaluator::if_statement},
      {"Return", &Evaluator::return_statement},
  };
  const ir::Span outer = move_to(node.span);
  const Context::Step step(context_);
  const auto handler = kHandlers.find(node.kind);
  if (handler == kHandlers.end() && node.kind != "Pass") refuse_syntax(node);
  const bool goes_on = handler == kHandlers.end() || (this->*handler->second)(node);
  move_to(outer);
  return goes_on;
}

bool Evaluator::expression_statement(const Node& node) {
  evaluate(node["value"]);
  return true;
}

bool Evaluator::assignment(const Node& node) {
  if (node["value"].absent()) return true;
  const Value value = evaluate(node["value"]);
  for (const Node& target : node.all(node.kind == "Assign" ? "targets" : "target")) assign(target, value);
  return true;
}

void Evaluator::assign(const Node& target, const Value& value) {
  const ir::Span outer = move_to(target.span);
  if (target.kind == "Name") {
    scope_->variables[target.text("id")] = value;
  } else if (target.kind == "Tuple" || target.kind == "List") {
    unpack(target.all("elts"), value);
  } else {
    refuse(
        "a kernel cannot write to an item or an attribute; build a new value with `torch.cat`, "
        "`torch.stack` or `torch.where`, and return it");
  }
  move_to(outer);
}

void Evaluator::unpack(const ast::Nodes& targets, const Value& value) {
  const Values items = items_of(context_, value);
  const bool starred = std::ranges::count(targets, "Starred", &Node::kind) != 0;
  const int64_t spare = std::ssize(items) - std::ssize(targets) + (starred ? 1 : 0);
  if (starred ? spare < 0 : spare != 0)
    refuse("cannot unpack {} values into {} names", items.size(), targets.size());
  auto next = items.begin();
  for (const Node& target : targets) {
    if (target.kind == "Starred") {
      assign(target["value"], context_.collect(Collection::Kind::List, {next, next + spare}));
      next += spare;
    } else {
      assign(target, *next++);
    }
  }
}

bool Evaluator::augmented_assignment(const Node& node) {
  const Value before = evaluate(node["target"]);
  const Value operand = evaluate(node["value"]);
  if (auto* list = before.to<Collection>(); list != nullptr && list->kind == Collection::Kind::List) {
    if (node["op"].kind != "Add") refuse("only `+=` can change a list in place; write `a = a * n`");
    extend(context_, *list, items_of(context_, operand));
    return true;
  }
  Value after = apply_operator(node["op"], {before, operand});
  if (const auto* accumulator = after.to<const Accumulator>()) {
    Accumulator* marked = context_.make(*accumulator);
    marked->in_place = true;
    after = marked;
  } else if (before.is_tensor() && node["target"].kind == "Name") {
    after = context_.overwrite(to_tensor(context_, before), to_tensor(context_, after).expr);
  }
  assign(node["target"], after);
  return true;
}

bool Evaluator::definition(const Node& node) {
  if (!node.all("decorator_list").empty())
    refuse("a function inside a kernel cannot be decorated; define it outside");
  scope_->variables[node.text("name")] = closure(node);
  return true;
}

bool Evaluator::if_statement(const Node& node) {
  const Value test = evaluate(node["test"]);
  move_to(node["test"].span);
  const Value flag = truth(context_, test);
  if (flag.is<bool>()) return execute(node.all(*flag.as<bool>() ? "body" : "orelse"));

  const Outcome entry{context_.route, scope_->variables};
  const size_t exits = frame_.exits();
  const Expr holds = flag.as<Tensor>()->expr;
  std::vector<Outcome> outcomes;
  for (const auto& [taken, field] : {std::pair{holds, "body"}, {~holds, "orelse"}}) {
    context_.route = {context_.both(entry.route.path, taken), entry.route.writes};
    scope_->variables = entry.variables;
    if (execute(node.all(field))) outcomes.push_back({context_.route, scope_->variables});
  }
  if (outcomes.empty()) return false;
  scope_->variables = join(context_, outcomes);
  if (frame_.exits() == exits) context_.route.path = entry.route.path;
  return true;
}

bool Evaluator::return_statement(const Node& node) {
  if (context_.loop.id != frame_.loop) {
    refuse("cannot return from inside a loop over edges; accumulate and return after it, or use `any(...)`");
  }
  const Value value = evaluate(node["value"]);
  frame_.returns.push_back({context_.route, {{"", value}}});
  frame_.last_return = node.span;
  return false;
}

bool Evaluator::assertion(const Node& node) {
  if (!to_flag(context_, evaluate(node["test"]))) {
    const Node& message = node["msg"];
    const auto* text =
        message.kind == "Constant" ? std::get_if<std::string>(&message["value"].literal) : nullptr;
    refuse("this assertion fails{}", text != nullptr ? ": " + *text : "");
  }
  return true;
}

}  // namespace vicinal::frontend
