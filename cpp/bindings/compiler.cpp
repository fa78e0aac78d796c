#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "bindings/bindings.h"
#include "compiler/compile.h"
#include "lower/gpu/assign.h"

namespace vicinal::bindings {
namespace {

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

/// One of the named tuples in which Python receives an explanation.
template <typename... Fields>
py::object record(const char* name, const Fields&... fields) {
  return py::module_::import("vicinal._display.records").attr(name)(fields...);
}

py::list records_of(const ir::Function& function) {
  py::list nodes;
  for (const ir::Node& node : function.nodes) {
    const auto& [source, line, column, end_line, end_column] = node.span;
    nodes.append(record("Node", info(node.op).name, name_of(node.type.dtype),
                        py::tuple(py::cast(node.type.shape)), node.args, node.ints, name_of(node.map),
                        node.number, record("Span", source, line, column, end_line, end_column)));
  }
  return nodes;
}

py::object record_of(const plan::Plan& plan, const plan::Extents& extents) {
  py::list buffers;
  for (const ir::Type& type : plan.buffers)
    buffers.append(record("Buffer", to_string(type), name_of(type.domain), extents.bytes_of(type)));
  py::list stages;
  for (const plan::Stage& stage : plan.stages) {
    const plan::Walk& walk = stage.walk;
    stages.append(record("Stage", heading_of(stage), name_of(walk.domain), name_of(walk.map),
                         name_of(walk.swept), walk.key, walk.scatters, stage.accumulates, stage.reads,
                         stage.writes, records_of(stage.body), stage.body.outputs));
  }
  return record("Plan", buffers, plan.inputs, plan.outputs, stages);
}

py::object explain(const ir::Function& function, const autodiff::Mask& wanted,
                   const std::variant<const cpu::Target*, const cuda::Target*>& target,
                   const plan::Schedule& schedule, int64_t sources, int64_t vertices, int64_t edges,
                   const ir::Ints& tables) {
  const auto [snapshots, plans, listings] = compiler::explain(function, wanted, target, schedule);
  py::dict texts;
  py::dict loops;
  for (const compiler::Snapshot& snapshot : snapshots) {
    texts[py::str(snapshot.part + ": " + snapshot.pass)] = snapshot.text;
    if (snapshot.pass == "build_loops") loops[py::str(snapshot.part)] = records_of(snapshot.function);
  }
  const plan::Extents extents{sources, vertices, edges, tables};
  return record("Explanation", texts, listings, record_of(plans.forward, extents),
                record_of(plans.backward, extents), loops, wanted, autodiff::active_outputs(function, wanted),
                plans.saved, plans.passed_on);
}

template <typename Executable, typename... Target>
void bind_compile(py::module_& module, const char* name) {
  using Compiled = compiler::Compiled<Executable>;
  py::class_<Compiled>(module, name)
      .def_readonly("forward", &Compiled::forward)
      .def_readonly("backward", &Compiled::backward)
      .def_readonly("saved", &Compiled::saved)
      .def_readonly("waypoints", &Compiled::waypoints)
      .def_readonly("passed_on", &Compiled::passed_on)
      .def_readonly("is_from_disk", &Compiled::is_from_disk);
  module.def("compile",
             py::overload_cast<const ir::Function&, const autodiff::Mask&, const Target&...,
                               const std::filesystem::path&>(&compiler::compile),
             py::call_guard<py::gil_scoped_release>());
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
  py::class_<cuda::Target>(module, "CudaTarget", "A GPU to generate code for.")
      .def(py::init<const std::string&, std::string>(), py::arg("nvrtc_path"), py::arg("architecture"))
      .def_property_readonly("architecture", &cuda::Target::architecture)
      .def("listing", &compiler::list_cuda, py::call_guard<py::gil_scoped_release>());
  py::class_<cuda::Device, std::shared_ptr<cuda::Device>>(module, "CudaDevice", "A GPU to run code on.")
      .def(py::init<const std::string&, int, const std::string&>(), py::arg("driver_path"), py::arg("index"),
           py::arg("nvrtc_path"))
      .def_property_readonly("architecture",
                             [](const cuda::Device& device) { return device.target().architecture(); });
  module.attr("CUDA_HUB_DEGREE") = lower::gpu::kHubDegree;
  module.attr("CUDA_CHUNK_ROWS") = cuda::kChunkRows;

  bind_compile<runtime::Executable, cpu::Target, plan::Schedule>(module, "Compiled");
  bind_compile<cuda::Executable, std::shared_ptr<cuda::Device>>(module, "CudaCompiled");
  module.def("explain", &explain);
  module.def("refusal", &compiler::refusal);
  module.def("gradient", &compiler::gradient);

  module.def("table_slots", &table_slots);
}

}  // namespace vicinal::bindings
