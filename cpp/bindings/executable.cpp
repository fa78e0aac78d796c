// Runs executables on PyTorch's tensors.
#include "cuda/executable.h"

#include <pybind11/stl.h>
#include <unistd.h>

#include "bindings/buffers.h"
#include "runtime/executable.h"

namespace vicinal::bindings {
namespace {

py::tuple run_on_cpu(const runtime::Executable& executable, const graph::Graph& graph, const ir::Ints& tables,
                     const py::sequence& inputs) {
  const plan::Extents extents{graph.num_src(), graph.num_dst(), graph.num_edges(), tables};
  const Buffers buffers(executable.plan, extents, inputs);
  const int threads = torch().get_num_threads().cast<int>();
  {
    const py::gil_scoped_release unlocked;
    executable.run(graph, extents, buffers.addresses(), threads, check_signals);
  }
  return buffers.outputs();
}

/// `graph` is a `vicinal._cuda.graph.DeviceGraph`. PyTorch's allocator reuses memory in the stream's order.
class TorchHost final : public cuda::Host {
 public:
  TorchHost(py::handle graph, py::handle device, const Buffers& buffers)
      : graph_(graph), device_(device), buffers_(buffers) {}

  cuda::Stream stream() override {
    return static_cast<cuda::Stream>(PyLong_AsVoidPtr(graph_.attr("stream")().ptr()));
  }
  cuda::Word endpoints(ir::Map map) override { return held(graph_.attr("endpoints")(runtime::side_of(map))); }
  cuda::Adjacency grouped_by(ir::Map map) override {
    return read(graph_.attr("grouped_by")(runtime::side_of(map)));
  }

  cuda::Word allocate(int64_t bytes) override {
    if (bytes == 0) return 0;
    return held(torch().empty(bytes, py::arg("dtype") = torch().byte, py::arg("device") = device_));
  }

  cuda::Adjacency grouped_by_key(size_t buffer, int64_t rows) override {
    return read(graph_.attr("grouped_by_key")(buffers_.tensor(buffer), rows));
  }

  void end_stage() override { held_.clear(); }

 private:
  cuda::Word held(py::object tensor) {
    return reinterpret_cast<cuda::Word>(data_of(held_.emplace_back(std::move(tensor))));
  }

  cuda::Adjacency read(const py::tuple& fields) {
    cuda::Adjacency adjacency{held(fields[0]), held(fields[1]), held(fields[2]), held(fields[3])};
    for (const auto& [point, position, share] : fields[4].cast<std::vector<std::array<int64_t, 3>>>())
      adjacency.cuts.push_back({point, position, share});
    return adjacency;
  }

  py::handle graph_;
  py::handle device_;
  const Buffers& buffers_;
  std::vector<py::object> held_;
};

/// This keeps the GIL, since it only queues the work.
py::tuple run_on_gpu(const cuda::Executable& executable, py::handle graph, const ir::Ints& tables,
                     const py::sequence& inputs) {
  const auto count = [&](const char* name) { return graph.attr(name).cast<int64_t>(); };
  const plan::Extents extents{count("num_src"), count("num_dst"), count("num_edges"), tables};
  const py::object device = graph.attr(torch().device);
  const Buffers buffers(executable.plan, extents, inputs, device);
  TorchHost host(graph, device, buffers);
  executable.run(extents, buffers.addresses(), host);
  return buffers.outputs();
}

}  // namespace

void check_signals() {
  if (gettid() != getpid()) return;
  const py::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_executable(py::module_& module) {
  bind_pool(module);
  py::class_<runtime::Executable>(module, "Executable").def("__call__", &run_on_cpu);
  py::class_<cuda::Executable>(module, "CudaExecutable").def("__call__", &run_on_gpu);
}

}  // namespace vicinal::bindings
