// Runs executables on PyTorch's tensors, through its Python interface: the core does not link libtorch.
#include "runtime/executable.h"

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "bindings/bindings.h"
#include "runtime/pool.h"
#include "support/error.h"

namespace vicinal::bindings {
namespace {

/// Looked up once, since a call on a small graph takes only microseconds.
struct Torch {
  py::module_ module = py::module_::import("torch");
  py::object empty = module.attr("empty");
  py::object frombuffer = module.attr("frombuffer");
  py::object get_num_threads = module.attr("get_num_threads");
  py::object cpu = module.attr("device")("cpu");
  std::array<py::object, ir::kDTypeNames.size()> dtypes{py::none(),
                                                        module.attr("bool"),
                                                        module.attr("int32"),
                                                        module.attr("int64"),
                                                        module.attr("float16"),
                                                        module.attr("bfloat16"),
                                                        module.attr("float32"),
                                                        module.attr("float64")};
  py::str data_ptr{"data_ptr"};
  py::str is_contiguous{"is_contiguous"};
  py::str is_neg{"is_neg"};
  py::str is_cpu{"is_cpu"};
  py::str nbytes{"nbytes"};
};

const Torch& torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Torch> storage;
  return storage.call_once_and_store_result([] { return Torch(); }).get_stored();
}

void* data_of(py::handle tensor) { return PyLong_AsVoidPtr(tensor.attr(torch().data_ptr)().ptr()); }

/// A block of the pool, for as long as a tensor's storage refers to it. The GIL guards the pool.
class Lease {
 public:
  explicit Lease(int64_t bytes) : block_(pool().take(bytes + kStaggers * kStaggerBytes)), bytes_(bytes) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { pool().give_back(block_); }

  /// Blocks start on huge pages, so row i of every tensor would otherwise compete for the same cache sets.
  py::buffer_info buffer() const {
    auto* const start = reinterpret_cast<uint8_t*>(block_.data());
    return {start + reinterpret_cast<uintptr_t>(start) % kStaggers * kStaggerBytes, bytes_};
  }

 private:
  static constexpr int64_t kStaggers = 61;
  static constexpr int64_t kStaggerBytes = 4096 + 64;
  static runtime::Pool& pool() {
    // Never destroyed: tensors may outlive static objects.
    static auto* const instance = new runtime::Pool;
    return *instance;
  }

  runtime::Pool::Block block_;
  int64_t bytes_;
};

class Call {
 public:
  Call(const plan::Plan& plan, const runtime::Extents& extents)
      : plan_(plan), extents_(extents), buffers_(plan.buffers.size()), scalars_(plan.inputs) {}

  void bind_inputs(const py::sequence& inputs) {
    ensure(inputs.size() == plan_.inputs, "a kernel got the wrong number of inputs");
    for (const plan::Stage& stage : plan_.stages) {
      for (const size_t buffer : stage.reads) {
        if (buffer < plan_.inputs && buffers_[buffer] == nullptr)
          buffers_[buffer] = bind_input(buffer, inputs[buffer]);
      }
    }
  }

  py::tuple allocate_results() {
    py::tuple outputs(plan_.outputs);
    for (size_t buffer = plan_.inputs; buffer < buffers_.size(); ++buffer) {
      const py::object tensor = allocate(plan_.buffers[buffer]);
      buffers_[buffer] = data_of(tensor);
      if (buffer < plan_.inputs + plan_.outputs) outputs[buffer - plan_.inputs] = tensor;
    }
    return outputs;
  }

  std::span<void* const> buffers() const { return buffers_; }

 private:
  int64_t bytes_of(const ir::Type& type) const { return extents_.bytes_of(type); }

  py::object allocate(const ir::Type& type) {
    py::list shape;
    if (type.domain != ir::Domain::Shared) shape.append(extents_.of(type.domain));
    for (const int64_t length : type.shape) shape.append(length);
    const py::object& dtype = torch().dtypes.at(static_cast<size_t>(type.dtype));
    if (std::cmp_greater_equal(bytes_of(type), runtime::Pool::kLeastBytes)) {
      const py::object flat =
          torch().frombuffer(std::make_unique<Lease>(bytes_of(type)), py::arg("dtype") = dtype);
      // Autograd forbids changing a view in place, so the tensor itself takes the shape.
      return alive_.emplace_back(flat.attr("resize_")(shape));
    }
    // The device is named because the default one may be any.
    return alive_.emplace_back(
        torch().empty(shape, py::arg("dtype") = dtype, py::arg("device") = torch().cpu));
  }

  void* bind_input(size_t slot, py::object input) {
    const ir::Type& type = plan_.buffers[slot];
    if (py::isinstance<py::float_>(input) || py::isinstance<py::int_>(input)) {
      scalars_[slot] =
          is_float(type.dtype) ? std::bit_cast<int64_t>(input.cast<double>()) : input.cast<int64_t>();
      return &scalars_[slot];
    }
    if (!input.attr(torch().is_contiguous)().cast<bool>() || input.attr(torch().is_neg)().cast<bool>()) {
      const py::object dense = allocate(type);

      input = dense.attr("copy_")(input.attr("detach")());
    }
    // Callers have checked shapes and devices with better messages. This check keeps a kernel within bounds.
    void* const data = data_of(input);
    if (!input.attr(torch().is_cpu).cast<bool>() ||
        input.attr(torch().nbytes).cast<int64_t>() != bytes_of(type) ||
        (data == nullptr && bytes_of(type) > 0)) {
      throw py::value_error(fmt::format("input {} of the kernel does not hold {} bytes of {} on the CPU",
                                        slot, bytes_of(type), to_string(type)));
    }
    alive_.push_back(std::move(input));
    return data;
  }

  const plan::Plan& plan_;
  runtime::Extents extents_;
  std::vector<void*> buffers_;
  std::vector<int64_t> scalars_;
  std::vector<py::object> alive_;
};

py::tuple run(const runtime::Executable& executable, const graph::Graph& graph, const ir::Ints& tables,
              const py::sequence& inputs) {
  const runtime::Extents extents{graph, tables};
  Call call(executable.plan, extents);
  call.bind_inputs(inputs);
  py::tuple outputs = call.allocate_results();
  const int threads = torch().get_num_threads().cast<int>();
  {
    const py::gil_scoped_release unlocked;
    executable.run(extents, call.buffers(), threads);
  }
  return outputs;
}

}  // namespace

void bind_executable(py::module_& module) {
  py::class_<Lease>(module, "Lease", py::buffer_protocol()).def_buffer(&Lease::buffer);
  py::class_<runtime::Executable>(module, "Executable").def("__call__", &run);
}

}  // namespace vicinal::bindings
