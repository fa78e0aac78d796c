// How the frontend reaches Python. The host remembers each read together with what the frontend was told
// about its result, and reuses a trace only for calls where all of that is still true.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/ast.h"
#include "ir/type.h"

namespace vicinal::frontend {

/// An access path, such as `self.layers[0].weight`. Equal paths are equal objects.
enum class Object : uint32_t {};

/// Everything that a trace may assume about an object.
struct Description {
  enum class Kind : uint8_t {
    Missing,    ///< there is no such name, attribute or item
    Constant,   ///< `literal`
    Integer,    ///< of any value, until pinned
    Float,      ///< of any value
    DType,      ///< `dtype`
    Tensor,     ///< `dtype`, `rank` and `row`, with any leading length until pinned
    Tuple,      ///< of `length` items
    List,       ///< of `length` items
    Dict,       ///< with any keys
    Function,   ///< written in Python
    Method,     ///< has `__func__` and `__self__`
    Partial,    ///< has `func`, `args` and `keywords`
    Operation,  ///< the entry `name` of the table of operations
    Other,      ///< `name` says what it is, for messages
  };

  Kind kind = Kind::Missing;
  Literal literal{};
  ir::DType dtype = ir::DType::Void;
  int64_t rank = 0;
  ir::Shape row{};
  int64_t length = 0;
  std::string name{};
};

/// The line where a span starts.
struct Excerpt {
  std::string file;
  std::string function;
  std::string line;
};

class Host {
 public:
  virtual ~Host() = default;

  /// What `name` means inside `function`: a closure cell, a global or a builtin.
  virtual Object variable(Object function, const std::string& name) = 0;
  virtual Object attribute(Object object, const std::string& name) = 0;
  virtual Object item(Object object, const Literal& key) = 0;
  /// The object with a dotted name, such as "torch.Tensor".
  virtual Object named(std::string_view name) = 0;
  /// The result of the named function, which runs again at every call of the kernel.
  virtual Object apply(std::string_view function, const std::vector<Object>& arguments) = 0;

  virtual Description describe(Object object) = 0;
  /// An integer's value or a tensor's leading length, on which the trace now depends.
  virtual int64_t pin(Object object) = 0;
  /// A function's `FunctionDef` or `Lambda`, which lives as long as the host.
  virtual const ast::Node& definition(Object function) = 0;
  /// Calls the named pure function now, so that arithmetic on constants is Python's own.
  virtual Literal fold(std::string_view function, const std::vector<Literal>& arguments) = 0;

  virtual std::string path_of(Object object) const = 0;
  virtual Excerpt excerpt(const ir::Span& span) const = 0;
};

}  // namespace vicinal::frontend
