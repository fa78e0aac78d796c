#include "bindings/bindings.h"
#include "support/error.h"

PYBIND11_MODULE(_core, module) {
  using namespace vicinal;
  pybind11::register_exception<CompileError>(module, "CompileError");
  bindings::bind_frontend(module);
  bindings::bind_graph(module);
  bindings::bind_sampling(module);
  bindings::bind_geometry(module);
  bindings::bind_ir(module);
  bindings::bind_schedule(module);
  bindings::bind_executable(module);
  bindings::bind_compiler(module);
  bindings::bind_variants(module);
}
