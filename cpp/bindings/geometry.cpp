// `vicinal.geometry` has checked every argument, and owns the arrays.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "geometry/nearby.h"

namespace vicinal::bindings {
namespace {

/// A row of coordinates for each point, and its cloud.
using Arrays = std::pair<py::array_t<double, py::array::c_style>, py::array_t<int64_t, py::array::c_style>>;

geometry::Points view(const Arrays& arrays) {
  const auto& [rows, clouds] = arrays;
  return {{rows.data(), static_cast<size_t>(rows.size())},
          {clouds.data(), static_cast<size_t>(clouds.size())},
          rows.shape(1)};
}

std::shared_ptr<graph::Graph> join_nearby(const Arrays& points, const std::optional<Arrays>& queries,
                                          int64_t num_clouds, double radius, std::optional<int64_t> most,
                                          bool has_loops, int threads) {
  const geometry::Points sources = view(points);
  const auto destinations = queries ? std::optional(view(*queries)) : std::nullopt;
  const geometry::Reach reach{radius, most.value_or(geometry::Search::kUnlimited), has_loops};
  const py::gil_scoped_release unlocked;
  return geometry::join_nearby(sources, destinations, num_clouds, reach, threads, check_signals);
}

}  // namespace

void bind_geometry(py::module_& module) { module.def("join_nearby", &join_nearby); }

}  // namespace vicinal::bindings
