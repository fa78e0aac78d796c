// A plan's buffers as PyTorch's tensors, reached through its Python interface: the core does not link
// libtorch.
#pragma once

#include <span>

#include "bindings/bindings.h"
#include "plan/extents.h"
#include "plan/plan.h"

namespace vicinal::bindings {

/// Looked up once, since a call on a small graph takes only microseconds.
struct Torch {
  py::module_ module = py::module_::import("torch");
  py::object empty = module.attr("empty");
  py::object frombuffer = module.attr("frombuffer");
  py::object get_num_threads = module.attr("get_num_threads");
  py::object is_grad_enabled = module.attr("is_grad_enabled");
  py::object cpu = module.attr("device")("cpu");
  py::object byte = module.attr("uint8");
  std::array<py::object, ir::kDTypeNames.size()> dtypes{py::none(),
                                                        module.attr("bool"),
                                                        module.attr("int32"),
                                                        module.attr("int64"),
                                                        module.attr("float16"),
                                                        module.attr("bfloat16"),
                                                        module.attr("float32"),
                                                        module.attr("float64")};
  py::object nothing = empty(0, py::arg("device") = cpu);
  py::object call = interned("call");
  py::object data = interned("data");
  py::object data_ptr = interned("data_ptr");
  py::object detach = interned("detach");
  py::object device = interned("device");
  py::object dtype = interned("dtype");
  py::object is_contiguous = interned("is_contiguous");
  py::object is_cpu = interned("is_cpu");
  py::object is_neg = interned("is_neg");
  py::object nbytes = interned("nbytes");
  py::object requires_grad = interned("requires_grad");
  py::object resize = interned("resize_");
  py::object save_for_backward = interned("save_for_backward");
  py::object saved_tensors = interned("saved_tensors");
  py::object set_materialize_grads = interned("set_materialize_grads");
  py::object version = interned("_version");
  py::tuple dtype_and_device = py::make_tuple(dtype, device);
};

const Torch& torch();
py::object call_method(py::handle object, py::handle name);
void* data_of(py::handle tensor);

class Buffers {
 public:
  /// Binds the inputs and allocates the rest. `gpu` is the `torch.device` of a GPU's call, and else nothing.
  Buffers(const plan::Plan& plan, const plan::Extents& extents, const py::sequence& inputs,
          py::handle gpu = {});

  std::span<void* const> addresses() const { return addresses_; }
  const py::object& tensor(size_t buffer) const { return tensors_[buffer]; }
  py::tuple outputs() const;

 private:
  py::object allocate(const ir::Type& type) const;
  void* allocate_temporary(int64_t bytes);
  bool is_usable(py::handle tensor) const;
  void bind_input(size_t slot, py::object input);
  void bind(size_t buffer, py::object tensor);

  const plan::Plan& plan_;
  const plan::Extents& extents_;
  py::handle gpu_;
  std::vector<void*> addresses_;
  std::vector<py::object> tensors_;
  std::vector<int64_t> scalars_;
  std::vector<py::object> stand_ins_;
  /// On the CPU, buffers that never leave the call need not be tensors.
  std::vector<std::shared_ptr<void>> temporaries_;
};

void bind_pool(py::module_& module);

}  // namespace vicinal::bindings
