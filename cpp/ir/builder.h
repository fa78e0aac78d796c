// Builds functions. Nothing is implicit: arguments must already agree in dtype, shape and domain.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/function.h"

namespace vicinal::ir {

class Builder;
struct Expr;
using Exprs = std::vector<Expr>;

/// A value together with its builder, so that formulas read as formulas.
struct Expr {
  Builder* builder = nullptr;
  Value id = kNoValue;

  explicit operator bool() const { return builder != nullptr; }
  const Node& node() const;
  const Node* operator->() const { return &node(); }
  const Type& type() const { return node().type; }
  Expr arg(size_t index) const { return {builder, node().args.at(index)}; }
  Exprs args() const;
  bool is(Op op) const { return node().op == op; }
  bool is_constant(double number) const { return is(Op::Const) && node().constant() == number; }
  /// A constant of this value's type.
  Expr like(double number) const;
  /// Whether both name one node. `eq` builds a comparison.
  bool operator==(const Expr&) const = default;
};

class Builder {
 public:
  Builder() = default;
  // An `Expr` points at its builder.
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Appends a node, or returns an equal pure one that is in scope.
  Expr add(Node node);
  Expr add(Op op, Type type, const Exprs& args = {}, Ints ints = {}, Map map = Map::None);
  /// A node like `model` on other arguments.
  Expr copy(const Node& model, const Exprs& args);

  /// The next input slot.
  Expr input(Type type);
  Expr constant(const Type& type, double number);
  Expr integer(const Type& type, int64_t number);

  Expr operator[](Value value) { return {this, value}; }
  const Function& function() const { return function_; }
  Function finish(const Exprs& outputs = {});

  /// Given to each node that is added without a span.
  void set_span(Span span) { span_ = span; }

 private:
  Function function_;
  Span span_;
  int64_t inputs_ = 0;
  /// The pure nodes of each open region, outermost first.
  std::vector<std::unordered_map<std::string, Value>> scopes_{1};
};

inline const Node& Expr::node() const { return builder->function()[id]; }
inline Exprs Expr::args() const {
  Exprs found;
  for (const Value arg : node().args) found.push_back({builder, arg});
  return found;
}
inline Expr Expr::like(double number) const { return builder->constant(type(), number); }

/// Whether `node` computes a value from its arguments and does nothing else.
bool is_pure(const Function& function, const Node& node);

/// Any elementwise operation but a conversion.
Expr apply(Op op, const Exprs& args);
Expr cast(Expr x, DType dtype);
inline Expr select(Expr condition, Expr yes, Expr no) { return apply(Op::Select, {condition, yes, no}); }
/// `x` where the condition holds and exactly zero elsewhere, even for NaN. It is its own transpose.
Expr guard(Expr condition, Expr x);
inline Expr eq(Expr a, Expr b) { return apply(Op::Eq, {a, b}); }
inline Expr ne(Expr a, Expr b) { return apply(Op::Ne, {a, b}); }

inline Expr operator-(Expr x) { return apply(Op::Neg, {x}); }
inline Expr operator~(Expr x) { return apply(Op::Not, {x}); }
#define VICINAL_OPERATOR(symbol, op, first, second)                                  \
  inline Expr operator symbol(Expr a, Expr b) { return apply(op, {first, second}); } \
  inline Expr operator symbol(Expr a, double b) { return a symbol a.like(b); }       \
  inline Expr operator symbol(double a, Expr b) { return b.like(a) symbol b; }
VICINAL_OPERATOR(+, Op::Add, a, b)
VICINAL_OPERATOR(-, Op::Sub, a, b)
VICINAL_OPERATOR(*, Op::Mul, a, b)
VICINAL_OPERATOR(/, Op::Div, a, b)
VICINAL_OPERATOR(&, Op::And, a, b)
VICINAL_OPERATOR(|, Op::Or, a, b)
VICINAL_OPERATOR(^, Op::Xor, a, b)
VICINAL_OPERATOR(<, Op::Lt, a, b)
VICINAL_OPERATOR(<=, Op::Le, a, b)
VICINAL_OPERATOR(>, Op::Lt, b, a)
VICINAL_OPERATOR(>=, Op::Le, b, a)
#undef VICINAL_OPERATOR

// Each of these returns its argument when there is nothing to do.
Expr reshape(Expr x, Shape shape);
/// As NumPy broadcasts: missing leading axes are added first.
Expr broadcast(Expr x, Shape shape);
Expr permute(Expr x, Ints axes);
Expr slice(Expr x, int64_t axis, int64_t start, int64_t length);
Expr concat(const Exprs& parts, int64_t axis);
/// The axis stays, with length one.
Expr row_reduce(Op op, Expr x, int64_t axis);

/// `x` seen from `origin` through `map`.
Expr gather(Map map, Expr x, Domain origin = Domain::Edge, Expr key = {});
/// The row of `table` that each point's `key` names.
Expr lookup(Expr table, Expr key);
/// [b, m, k] by [b, k, n], at each point.
Expr matmul(Expr a, Expr b);
/// `rows` times a shared `matrix`, or times the one that `key` picks from a table.
Expr product(Expr rows, Expr matrix, Expr key = {});
/// The sum of `a`'s rows times `b`'s transposed: over all points, or into the `target` table by `key`.
Expr outer_sum(Expr a, Expr b, Domain target = Domain::Shared, Expr key = {});
/// The key of a node along `Map::Key`, and nothing for any other.
inline Expr key_of(Expr x) { return x->map == Map::Key ? x.args().back() : Expr{}; }
/// Combines the rows of `x` that `map` sends to each point of `target`.
Expr reduce(Op op, Map map, Expr x, Domain target, Expr key = {});
/// i64.
Expr degree(Builder& builder, Map map, Domain vertices);

/// The `add`, `max` or `min` that a reduction repeats.
Op combiner_of(Op op);
/// What a sum, maximum or minimum (of rows, edges or two values) starts from.
Expr identity_of(Builder& builder, Op op, const Type& type);

}  // namespace vicinal::ir
