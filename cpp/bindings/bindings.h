// Each part of `vicinal._core` is defined in its own file.
#pragma once

#include <pybind11/pybind11.h>

namespace vicinal::bindings {

namespace py = pybind11;

/// An attribute's name, in the form that Python looks up fastest.
inline py::object interned(const char* name) {
  return py::reinterpret_steal<py::object>(PyUnicode_InternFromString(name));
}

/// Runs Python's own handlers for the signals that have arrived, which only the main thread does.
void check_signals();

void bind_compiler(py::module_& module);
void bind_executable(py::module_& module);
void bind_frontend(py::module_& module);
void bind_geometry(py::module_& module);
void bind_graph(py::module_& module);
void bind_ir(py::module_& module);
void bind_sampling(py::module_& module);
void bind_schedule(py::module_& module);
void bind_variants(py::module_& module);

}  // namespace vicinal::bindings
