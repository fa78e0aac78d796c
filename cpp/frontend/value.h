// What an expression evaluates to. A `Tensor` is known only at run time; all else is known while tracing.
// Compound values are pointers into the context's arena, so `==` on values is Python's `is`.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "frontend/host.h"
#include "ir/builder.h"

namespace vicinal::frontend {

using ir::Domain;
using ir::DType;
using ir::Expr;
using ir::Exprs;
using ir::Ints;
using ir::Map;
using ir::Op;
using ir::Shape;
using ir::Type;

/// Orders the events of a trace. A piece of storage, or a loop, is named by the time it began.
using Time = int64_t;
/// The storage of every tensor that the caller owns.
inline constexpr Time kCallerStorage = 0;

/// What a variable holds when reading it is an error.
struct Unusable {
  std::string reason;
  bool operator==(const Unusable&) const = default;
};

/// A row for each point of `expr`'s domain.
struct Tensor {
  Expr expr;
  /// A Python number, which has no say in a result's precision and carries no gradient.
  bool weak = false;
  /// Computed from degrees or ids, so floats made from it are as wide as the kernel's arguments.
  bool counts = false;
  /// The edge loop whose edge it belongs to, if its domain is the edges.
  Time loop = 0;
  /// The path condition that already shields the gradients of its sources.
  Expr guard{};
  /// What it may be a view of, and when it last saw that memory. A new result has neither yet.
  std::vector<Time> storages{};
  Time seen = 0;

  const Shape& shape() const { return expr.type().shape; }
  DType dtype() const { return expr.type().dtype; }
  bool operator==(const Tensor&) const = default;
};
using Tensors = std::vector<Tensor>;

/// A caller's tensor, whose use will decide its role.
struct HostTensor {
  Object object{};
  DType dtype = DType::Void;
  int64_t rank = 0;
  Shape row{};
  bool operator==(const HostTensor&) const = default;
};

/// A caller's integer, or the leading length of a caller's tensor. It is an input where it meets run-time
/// values, and is pinned only where it shapes the code.
struct HostInt {
  Object object{};
  bool is_length = false;
  bool operator==(const HostInt&) const = default;
};

/// Any other object of the caller's: a module, a class, a configuration.
struct Opaque {
  Object object{};
  bool operator==(const Opaque&) const = default;
};

struct Operation;
struct Builtin {
  const Operation* operation = nullptr;
  bool operator==(const Builtin&) const = default;
};

struct Handle {
  enum class Role : uint8_t {
    Center,    ///< the vertex that the kernel runs for
    Endpoint,  ///< the end of the current edge that `map` names
    Edge,
    Position,  ///< what `enumerate` counts over the edges that pass `filter`
  };
  Role role = Role::Center;
  Map map = Map::None;
  Time loop = 0;
  Expr filter{};
  bool operator==(const Handle&) const = default;
};

struct Collection;
struct Sequence;
struct Iterator;
struct Closure;
struct Partial;
struct Accumulator;

class Value {
 public:
  using Variant = std::variant<None, Ellipsis, bool, int64_t, double, std::string, DType, Unusable, Tensor,
                               HostTensor, HostInt, Opaque, Builtin, Handle, Collection*, const Sequence*,
                               Iterator*, const Closure*, const Partial*, const Accumulator*>;

  Value() = default;
  // Each alternative is a value, so these conversions are implicit.
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::convertible_to<Variant> T>
  Value(T alternative) : variant_(std::move(alternative)) {}
  Value(Expr expr) : variant_(Tensor{expr}) {}
  Value(const Literal& literal);
  // NOLINTEND(google-explicit-constructor)

  /// The alternative `T`, or null.
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&variant_);
  }
  /// The same for the alternatives that live in the arena.
  template <typename T>
  T* to() const {
    T* const* pointer = std::get_if<T*>(&variant_);
    return pointer != nullptr ? *pointer : nullptr;
  }
  template <typename... T>
  bool is() const {
    return (std::holds_alternative<T>(variant_) || ...);
  }

  std::optional<Literal> literal() const;
  /// A tensor or a number, whenever it is known.
  bool is_numeric() const { return is<bool, int64_t, double, Tensor, HostTensor, HostInt>(); }
  /// A tensor as Python sees it: not a run-time number.
  bool is_tensor() const { return is<HostTensor>() || (is<Tensor>() && !as<Tensor>()->weak); }
  bool operator==(const Value& other) const;

 private:
  Variant variant_;
};
using Values = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

/// A Python number that is known only at run time.
inline Tensor number(Expr expr) { return {.expr = expr, .weak = true}; }

struct Collection {
  enum class Kind : uint8_t { Tuple, List, Dict, Slice };
  Kind kind = Kind::Tuple;
  Values items{};
  /// A dict's keys, or a named tuple's field names.
  Values keys{};
  /// Where a list was made, which is the only place where it can grow. A caller's list never can.
  std::optional<std::pair<Time, Expr>> home{};
  /// The caller's dict that this was read from, whose class may be another than `dict`.
  std::optional<Object> original{};
};

/// One element for each edge of the vertex that passes the filter.
struct Sequence {
  /// From each edge to the vertex: `Dst` for in-edges.
  Map map = Map::None;
  Expr filter{};
  Value element{};
  /// The loop that the element's parts are tagged with.
  Time loop = 0;
};

/// A generator or the like: evaluated when it is consumed, and only once.
struct Iterator {
  std::function<Value()> produce;
  Time loop = 0;
};

struct Scope {
  Variables variables;
  const Scope* parent = nullptr;
  /// The caller's function, whose cells and globals lie beyond the outermost scope.
  Object function{};
  /// What `super()` takes for `self`.
  Value first_argument{};
};

struct Closure {
  Object function{};
  /// Both are null for a caller's function, whose source is read only if it is called.
  const ast::Node* definition = nullptr;
  const Scope* scope = nullptr;
  Variables defaults{};
};

struct Arguments {
  Values positional{};
  std::vector<std::pair<std::string, Value>> keywords{};
};

/// A bound method or a `functools.partial`.
struct Partial {
  Value callee;
  Arguments arguments;
};

/// A variable that an edge loop assigns, as the loop's body sees it: its unknown value before this edge,
/// combined with this edge's terms.
struct Accumulator {
  struct Term {
    Tensor value;
    /// Null if every edge contributes.
    Expr condition{};
    bool operator==(const Term&) const = default;
  };
  std::string name;
  Time loop = 0;
  /// The reduction, once there is a term.
  Op op = Op::ReduceSum;
  std::vector<Term> terms{};
  bool in_place = false;
};

/// For messages: "a tuple", "a float32 tensor of shape [3]".
std::string show(const Value& value);
/// The dotted name of its Python class, or nothing where kernels have no word for that.
std::optional<std::string> class_of(const Value& value);

}  // namespace vicinal::frontend
