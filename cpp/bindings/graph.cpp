#include "graph/graph.h"

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "bindings/bindings.h"
#include "graph/top_edges.h"
#include "support/error.h"

namespace vicinal::bindings {
namespace {

using graph::Graph;
using graph::Side;

template <std::integral Id>
std::shared_ptr<Graph> make_graph(const py::array_t<Id, py::array::c_style>& edge_index, int64_t num_src,
                                  int64_t num_dst, int threads) {
  ensure(edge_index.ndim() == 2 && edge_index.shape(0) == 2, "edge_index has two rows");
  const std::span<const Id> ids(edge_index.data(), edge_index.size());
  const size_t num_edges = ids.size() / 2;
  const py::gil_scoped_release unlocked;
  return std::make_shared<Graph>(ids.first(num_edges), ids.last(num_edges), num_src, num_dst, threads);
}

py::array_t<int64_t> copy_edge_index(const Graph& graph) {
  py::array_t<int64_t> edge_index({int64_t{2}, graph.num_edges()});
  int64_t* const first_row = edge_index.mutable_data();
  std::ranges::copy(graph.endpoints(Side::Source), first_row);
  std::ranges::copy(graph.endpoints(Side::Destination), first_row + graph.num_edges());
  return edge_index;
}

py::array_t<int64_t> count_degrees(const Graph& graph, Side side, int threads) {
  const auto offsets = [&] {
    const py::gil_scoped_release unlocked;
    return graph.grouped_by(side, threads).offsets;
  }();
  py::array_t<int64_t> degrees(std::ssize(offsets) - 1);
  std::ranges::transform(offsets.subspan(1), offsets, degrees.mutable_data(), std::minus{});
  return degrees;
}

template <typename Score>
py::array_t<int64_t> find_top_edges(const Graph& graph, const py::array_t<Score, py::array::c_style>& scores,
                                    const py::array_t<int64_t, py::array::c_style>& offsets, int threads) {
  ensure(scores.size() == graph.num_edges(), "every edge has a score");
  ensure(offsets.size() == graph.num_dst() + 1, "every destination has a range of the result");
  py::array_t<int64_t> chosen(offsets.at(graph.num_dst()));
  const std::span<int64_t> result(chosen.mutable_data(), chosen.size());
  {
    const py::gil_scoped_release unlocked;
    graph::top_edges<Score>(graph.grouped_by(Side::Destination, threads),
                            std::span(scores.data(), scores.size()),
                            std::span(offsets.data(), offsets.size()), result, threads);
  }
  return chosen;
}

}  // namespace

void bind_graph(py::module_& module) {
  py::native_enum<Side>(module, "Side", "enum.Enum")
      .value("SOURCE", Side::Source)
      .value("DESTINATION", Side::Destination)
      .finalize();

  // Any other integer type is widened to the first of these three that holds it.
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph", "Checked edges and their sorted forms.")
      .def(py::init(&make_graph<int32_t>))
      .def(py::init(&make_graph<int64_t>))
      .def(py::init(&make_graph<uint64_t>))
      .def_property_readonly("num_src", &Graph::num_src)
      .def_property_readonly("num_dst", &Graph::num_dst)
      .def_property_readonly("num_edges", &Graph::num_edges)
      .def("edge_index", &copy_edge_index)
      .def("degrees", &count_degrees, py::arg("side"), py::arg("threads"))
      .def("top_edges", &find_top_edges<float>)
      .def("top_edges", &find_top_edges<int64_t>)
      .def("top_edges", &find_top_edges<double>);
  module.attr("MAX_COUNT") = graph::kMaxCount;
}

}  // namespace vicinal::bindings
