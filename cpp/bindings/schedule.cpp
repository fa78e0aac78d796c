#include <pybind11/native_enum.h>

#include "bindings/bindings.h"
#include "plan/regime.h"

namespace vicinal::bindings {

void bind_schedule(py::module_& module) {
  using plan::Schedule;
  py::native_enum<plan::Order>(module, "Order", "enum.Enum")
      .value("ids", plan::Order::ById)
      .value("degrees", plan::Order::ByDegree)
      .value("communities", plan::Order::ByCommunity)
      .value("adaptive", plan::Order::Adaptive)
      .finalize();
  py::class_<Schedule>(module, "Schedule", "A schedule with every choice made.")
      .def(py::init())
      .def(py::init([](int regime) { return default_schedule(static_cast<plan::Regime>(regime)); }))
      .def_readwrite("feature_tile", &Schedule::feature_tile)
      .def_readwrite("pack_tiles", &Schedule::packs_tiles)
      .def_readwrite("source_partitions", &Schedule::source_partitions)
      .def_readwrite("order", &Schedule::order)
      .def_readwrite("packs_fields", &Schedule::packs_fields)
      .def_readwrite("prefetch", &Schedule::prefetches)
      .def_readwrite("streaming_stores", &Schedule::streams)
      .def_readwrite("scatter_to_winners", &Schedule::scatters_to_winners)
      .def_readwrite("split_hubs", &Schedule::splits_hubs);
}

}  // namespace vicinal::bindings
