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

py::tuple explain(const ir::Function& function, const autodiff::Mask& wanted,
                  const std::variant<const cpu::Target*, const cuda::Target*>& target,
                  const plan::Schedule& schedule, int64_t sources, int64_t vertices, int64_t edges,
                  const ir::Ints& tables) {
  const compiler::Explanation explanation = compiler::explain(function, wanted, target, schedule);
  py::list snapshots;
  for (const auto& [part, pass, text] : explanation.snapshots)
    snapshots.append(py::make_tuple(part, pass, text));
  py::list kept;
  for (const ir::Type& type : explanation.kept)
    kept.append(
        py::make_tuple(to_string(type), plan::Extents{sources, vertices, edges, tables}.bytes_of(type)));
  return py::make_tuple(snapshots, kept, explanation.listings);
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
