#include "bindings/bindings.h"
#include "ir/text.h"

namespace vicinal::bindings {

void bind_ir(py::module_& module) {
  py::class_<ir::Function>(module, "Function", "A function in the graph IR or the loop IR.")
      .def(py::init(&ir::parse), py::arg("text"))
      .def("__str__", py::overload_cast<const ir::Function&>(&ir::to_string));
}

}  // namespace vicinal::bindings
