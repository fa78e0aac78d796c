// The table of everything that a kernel can call without inlining it. Functions, methods and operators are
// spellings of the same entries: `torch.add`, `torch.Tensor.add` and `operator.add`.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "frontend/context.h"
#include "frontend/signature.h"

namespace vicinal::frontend {

class Call;
using Implementation = std::function<Value(Call&)>;

enum OperationTrait : uint8_t {
  kComputes = 0,
  /// The result may share memory with the first argument, and is linear in it, so that needs no guard.
  kView = 1 << 0,
  /// An attribute: reading it calls it.
  kProperty = 1 << 1,
  /// Python's own spellings of it are run by Python when all the arguments are constants.
  kFolds = 1 << 2,
};

struct Operation {
  /// The dotted name of the Python object.
  std::string name;
  Signature signature;
  Implementation implementation;
  unsigned traits = kComputes;

  bool has(OperationTrait trait) const { return (traits & trait) != 0; }
  /// Whether it is Python's rather than PyTorch's, and so also takes plain numbers.
  bool is_python() const { return !name.starts_with("torch."); }
};

/// One use of an operation: its arguments by parameter name, converted on request.
class Call {
 public:
  Call(Context& context, const Operation& operation, Variables arguments)
      : context(context), operation(operation), arguments_(std::move(arguments)) {}

  Context& context;
  const Operation& operation;

  const Value& operator[](std::string_view name) const;
  /// Whether the operation has this parameter and its argument is not None.
  bool has(std::string_view name) const;
  /// A tensor or a number.
  Tensor operand(std::string_view name) const;
  Expr tensor(std::string_view name = "input") const;
  /// A tensor of a floating dtype.
  Expr floats(std::string_view name = "input") const;
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const;
  /// A tuple of integers, or the integers given to a `*name` parameter in place of one.
  Ints integers(std::string_view name) const;
  int64_t axis(std::string_view name, size_t rank) const;

 private:
  Variables arguments_;
};

/// Counts a negative axis from the end.
int64_t normalize_axis(int64_t axis, size_t rank);

class Table {
 public:
  /// `spellings` is a list of dotted names with spaces between. A bare `exp` stands for `torch.exp` and
  /// `Tensor.exp`; `Tensor.`, `F.` and `vc.` are short for what they usually are.
  void define(std::string_view spellings, std::string_view signature, const Implementation& implementation,
              unsigned traits = kComputes);
  const std::map<std::string, Operation, std::less<>>& entries() const { return entries_; }

 private:
  std::map<std::string, Operation, std::less<>> entries_;
};

// The families, one to a file in ops/.
void define_builtins(Table& table);
void define_creation(Table& table);
void define_division(Table& table);
void define_dropout(Table& table);
void define_elementwise(Table& table);
void define_indexing(Table& table);
void define_lookups(Table& table);
void define_math(Table& table);
void define_products(Table& table);
void define_reducers(Table& table);
void define_row_reductions(Table& table);
void define_shapes(Table& table);

/// Null if there is none.
const Operation* find_operation(std::string_view name);
Value invoke(Context& context, const Operation& operation, const Arguments& arguments);
Value invoke(Context& context, std::string_view name, Values arguments);

}  // namespace vicinal::frontend
