// The frontend: a partial evaluator that runs a kernel's Python once, for a symbolic vertex or edge.
// Whatever is known now is computed now, and the rest becomes graph IR.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "frontend/host.h"
#include "ir/function.h"

namespace vicinal::frontend {

struct KernelCall {
  Object function{};
  std::vector<Object> positional;
  std::vector<std::pair<std::string, Object>> keywords;
  /// The argument in whose place the kernel gets its handle.
  Object graph{};
  bool per_edge = false;
  bool bipartite = false;
  /// The graph's, as PyTorch prints it.
  std::string device = "cpu";
};

/// What the caller must put in an input slot.
struct Input {
  enum class Kind : uint8_t {
    Value,   ///< the object itself
    Length,  ///< the object's leading length
    Seed,    ///< fresh random bits
  };
  Kind kind = Kind::Value;
  Object object{};
  /// Unless shared or a table, the tensor must have a row for each point.
  ir::Domain domain = ir::Domain::Shared;
  /// A float that must lie in [0, 1].
  bool is_probability = false;
};

constexpr bool is_probability(double p) { return p >= 0 && p <= 1; }

/// An exception that Python would raise for some values, which only running the kernel can find.
struct Fault {
  enum class Kind : uint8_t { Index, ZeroDivision, Value };
  Kind kind = Kind::Index;
  std::string message;
};

struct Trace {
  ir::Function function;
  std::vector<Input> inputs;
  /// The function's last outputs are one shared number for each of these, which is zero unless it occurred.
  std::vector<Fault> faults;
  bool returns_tuple = false;
};

/// Throws `CompileError` for whatever it cannot compile with Python's meaning.
Trace trace(Host& host, const KernelCall& call);

/// The dotted name of every callee that the host should describe as an operation.
std::vector<std::string> operation_names();

}  // namespace vicinal::frontend
