#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings/bindings.h"
#include "compiler/pipeline.h"

namespace vicinal::bindings {
namespace {

autodiff::Mask used_inputs(const ir::Function& function) {
  const std::vector<bool> needed = function.ancestors(function.outputs);
  autodiff::Mask used;
  for (const ir::Value input : function.inputs()) used.push_back(needed[input]);
  return used;
}

/// For each table, the slot of an input that has its length.
std::vector<int64_t> table_slots(const ir::Function& function) {
  std::vector<int64_t> slots;
  for (const ir::Value input : function.inputs()) {
    const ir::Domain domain = function[input].type.domain;
    if (!is_table(domain)) continue;
    slots.resize(std::max<size_t>(slots.size(), table_number(domain) + 1), function[input].ints[0]);
    slots[table_number(domain)] = function[input].ints[0];
  }
  return slots;
}

py::tuple explain(const ir::Function& function, const autodiff::Mask& wanted, const cpu::Target& target,
                  const graph::Graph& graph, const ir::Ints& tables) {
  const compiler::Explanation explanation = compiler::explain(function, wanted, target);
  py::list snapshots;
  for (const auto& [part, pass, text] : explanation.snapshots)
    snapshots.append(py::make_tuple(part, pass, text));
  py::list kept;
  for (const ir::Type& type : explanation.kept)
    kept.append(py::make_tuple(to_string(type), runtime::Extents{graph, tables}.bytes_of(type)));
  return py::make_tuple(snapshots, kept, explanation.llvm, explanation.assembly);
}

}  // namespace

void bind_compiler(py::module_& module) {
  py::class_<cpu::Target>(module, "Target", "A processor to generate code for.")
      .def(py::init(&cpu::find_target), py::arg("cpu") = "")
      .def_readonly("cpu", &cpu::Target::cpu)
      .def_readwrite("vector_bytes", &cpu::Target::vector_bytes)
      .def_readwrite("vector_registers", &cpu::Target::vector_registers)
      .def_readwrite("masks_loads", &cpu::Target::masks_loads)
      .def_readwrite("masks_stores", &cpu::Target::masks_stores);
  py::class_<compiler::Compiled>(module, "Compiled")
      .def_readonly("forward", &compiler::Compiled::forward)
      .def_readonly("backward", &compiler::Compiled::backward)
      .def_readonly("saved", &compiler::Compiled::saved)
      .def_readonly("waypoints", &compiler::Compiled::waypoints)
      .def_readonly("is_from_disk", &compiler::Compiled::is_from_disk);
  module.def("compile", &compiler::compile, py::call_guard<py::gil_scoped_release>());
  module.def("explain", &explain);
  module.def("gradient", &compiler::gradient);
  module.def("active_outputs", &autodiff::active_outputs);
  module.def("used_inputs", &used_inputs);
  module.def("table_slots", &table_slots);
}

}  // namespace vicinal::bindings
