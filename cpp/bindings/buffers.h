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
  py::str data_ptr{"data_ptr"};
  py::str is_contiguous{"is_contiguous"};
  py::str is_neg{"is_neg"};
  py::str device{"device"};
  py::str is_cpu{"is_cpu"};
  py::str nbytes{"nbytes"};
};

const Torch& torch();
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
};

void bind_pool(py::module_& module);

}  // namespace vicinal::bindings
