#include "bindings/buffers.h"

#include <pybind11/gil_safe_call_once.h>

#include <bit>
#include <utility>

#include "lower/gpu/spread.h"
#include "runtime/pool.h"
#include "support/memory.h"

namespace vicinal::bindings {
namespace {

/// A block of the pool, for as long as a tensor's storage refers to it. The GIL guards the pool.
class Lease {
 public:
  explicit Lease(int64_t bytes) : block_(pool().take(bytes + kStaggers * kStaggerBytes)), bytes_(bytes) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() { pool().give_back(block_); }

  /// Blocks start on huge pages, so row i of every tensor would otherwise compete for the same cache sets.
  uint8_t* data() const {
    auto* const start = reinterpret_cast<uint8_t*>(block_.data());
    return start + reinterpret_cast<uintptr_t>(start) % kStaggers * kStaggerBytes;
  }
  py::buffer_info buffer() const { return {data(), bytes_}; }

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

py::object checked(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace

const Torch& torch() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Torch> storage;
  return storage.call_once_and_store_result([] { return Torch(); }).get_stored();
}

py::object call_method(py::handle object, py::handle name) {
  return checked(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

void* data_of(py::handle tensor) { return PyLong_AsVoidPtr(call_method(tensor, torch().data_ptr).ptr()); }

Buffers::Buffers(const plan::Plan& plan, const plan::Extents& extents, const py::sequence& inputs,
                 py::handle gpu)
    : plan_(plan),
      extents_(extents),
      gpu_(gpu),
      addresses_(plan.buffers.size()),
      tensors_(plan.buffers.size()),
      scalars_(plan.inputs) {
  ensure(inputs.size() == plan.inputs, "a kernel got the wrong number of inputs");
  for (const plan::Stage& stage : plan.stages) {
    for (const size_t buffer : stage.reads) {
      if (buffer < plan.inputs && !tensors_[buffer]) bind_input(buffer, inputs[buffer]);
    }
  }
  for (size_t buffer = plan.inputs; buffer < plan.buffers.size(); ++buffer) {
    const ir::Type& type = plan.buffers[buffer];
    if (gpu || buffer < plan.inputs + plan.outputs || is_table(type.domain)) {
      bind(buffer, allocate(type));
    } else {
      addresses_[buffer] = allocate_temporary(extents.bytes_of(type));
    }
  }
}

py::tuple Buffers::outputs() const {
  py::tuple outputs(plan_.outputs);
  for (size_t index = 0; index < plan_.outputs; ++index) outputs[index] = tensors_[plan_.inputs + index];
  return outputs;
}

py::object Buffers::allocate(const ir::Type& type) const {
  py::list shape;
  if (type.domain != ir::Domain::Shared) shape.append(extents_.of(type.domain));
  for (const int64_t length : type.shape) shape.append(length);
  const py::object& dtype = torch().dtypes.at(static_cast<size_t>(type.dtype));
  const int64_t bytes = extents_.bytes_of(type);
  if (!gpu_ && std::cmp_greater_equal(bytes, runtime::Pool::kLeastBytes)) {
    // Autograd forbids changing a view in place, so the tensor itself takes the shape.
    return torch()
        .frombuffer(std::make_unique<Lease>(bytes), py::arg("dtype") = dtype)
        .attr(torch().resize)(shape);
  }
  // The device is named because the default one may be any.
  const std::array arguments{shape.ptr(), dtype.ptr(), gpu_ ? gpu_.ptr() : torch().cpu.ptr()};
  return checked(
      PyObject_Vectorcall(torch().empty.ptr(), arguments.data(), 1, torch().dtype_and_device.ptr()));
}

void* Buffers::allocate_temporary(int64_t bytes) {
  if (std::cmp_less(bytes, runtime::Pool::kLeastBytes)) {
    return temporaries_.emplace_back(std::shared_ptr<std::byte>(allocate_lines(bytes))).get();
  }
  const auto lease = std::make_shared<Lease>(bytes);
  temporaries_.push_back(lease);
  return lease->data();
}

bool Buffers::is_usable(py::handle tensor) const {
  return call_method(tensor, torch().is_contiguous).cast<bool>() &&
         !call_method(tensor, torch().is_neg).cast<bool>() &&
         (!gpu_ || reinterpret_cast<uintptr_t>(data_of(tensor)) % lower::gpu::kVectorBytes == 0);
}

void Buffers::bind_input(size_t slot, py::object input) {
  const ir::Type& type = plan_.buffers[slot];
  const bool is_number = py::isinstance<py::float_>(input) || py::isinstance<py::int_>(input);
  if (is_number && !gpu_) {
    scalars_[slot] =
        is_float(type.dtype) ? std::bit_cast<int64_t>(input.cast<double>()) : input.cast<int64_t>();
    addresses_[slot] = &scalars_[slot];
    tensors_[slot] = std::move(input);
    return;
  }
  if (is_number) {
    // Unlike a copy from the host, this does not wait for the device.
    input = allocate(type).attr("fill_")(input);
  } else if (!is_usable(input)) {
    input = allocate(type).attr("copy_")(call_method(input, torch().detach));
  }
  // Callers have checked shapes and devices with better messages. This check keeps a kernel within bounds.
  const bool is_here =
      gpu_ ? gpu_.equal(input.attr(torch().device)) : input.attr(torch().is_cpu).cast<bool>();
  const int64_t bytes = extents_.bytes_of(type);
  const bool fits = is_here && input.attr(torch().nbytes).cast<int64_t>() == bytes;
  if (fits) bind(slot, std::move(input));
  if (!fits || (addresses_[slot] == nullptr && bytes > 0)) {
    throw py::value_error(
        fmt::format("input {} of the kernel does not hold {} bytes of {} on the graph's device", slot, bytes,
                    to_string(type)));
  }
}

void Buffers::bind(size_t buffer, py::object tensor) {
  const ir::Type& type = plan_.buffers[buffer];
  // Keys are clamped to the first row, which an empty table lacks.
  const bool needs_row = is_table(type.domain) && extents_.of(type.domain) == 0;
  addresses_[buffer] = data_of(
      needs_row ? stand_ins_.emplace_back(allocate(type.with(ir::Domain::Shared)).attr("zero_")()) : tensor);
  tensors_[buffer] = std::move(tensor);
}

void bind_pool(py::module_& module) {
  py::class_<Lease>(module, "Lease", py::buffer_protocol()).def_buffer(&Lease::buffer);
}

}  // namespace vicinal::bindings
