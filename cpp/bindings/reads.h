// What a trace read from Python, kept so that each call can read it again. A read holds the way to an
// object and never the object, unless that is a constant, a class or code.
#pragma once

#include <string>
#include <vector>

#include "bindings/bindings.h"

namespace vicinal::bindings {

/// The result of a read: null if there is no such thing. NumPy's objects appear as their equivalents.
struct Found {
  py::object object{};
  bool was_array = false;
  /// Of the function's root, under `torch.compile`: what performs the reads in place of this code. It takes
  /// a step, a key and the parents' indices, and gives a list of the result, empty if there is none.
  py::object reader{};
};
using Findings = std::vector<Found>;

/// The findings of every call start with these, which are given and not read.
enum Root : uint8_t { kFunction, kPositional, kKeywords, kRootCount };

/// What must still be true of a read's result.
struct Guard {
  enum class Kind : uint8_t {
    Any,
    Same,     ///< it is `expected`, which is null for something missing
    Equal,    ///< it equals `expected`, and is of the same class
    Class,    ///< its class is `expected`
    Integer,  ///< of 64 bits
    Float,
    Sized,   ///< its class is `expected`, and it has `shape[0]` items
    Code,    ///< a function whose code is `expected`
    Tensor,  ///< dense, on `gpu`, of the dtype `expected`, and with `shape`, where -1 is any length
  };
  Kind kind = Kind::Any;
  py::object expected{};
  std::vector<int64_t> shape{};
  /// A `torch.device`, or null for the CPU, which is quicker to ask about.
  py::object gpu{};

  bool holds(py::handle object) const;
};

struct Read {
  enum class Step : uint8_t {
    Given,      ///< a root
    Constant,   ///< `key` itself
    Attribute,  ///< named `key`
    Item,       ///< at `key`
    Cell,       ///< the function's closure cell number `key`
    Global,     ///< the function's global or builtin named `key`
    Apply,      ///< `key` called on the parents
  };
  Step step = Step::Given;
  /// Earlier reads.
  std::vector<uint32_t> parents{};
  py::object key{};
  /// As the kernel's author would write it.
  std::string path{};
  Guard guard{};

  Found perform(const Findings& earlier) const;
};

bool is_tensor(py::handle object);
py::tuple shape_of(py::handle tensor);
py::object device_of(py::handle tensor_or_graph);
bool is_bipartite(py::handle graph);

}  // namespace vicinal::bindings
