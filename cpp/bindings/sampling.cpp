// `vicinal.sampling` has checked every argument, and owns the arrays.
#include <pybind11/numpy.h>

#include "bindings/bindings.h"
#include "sampling/k_hop.h"
#include "sampling/negatives.h"
#include "sampling/neighbors.h"
#include "sampling/walks.h"

namespace vicinal::bindings {
namespace {

using graph::Graph;
using Ids = py::array_t<int64_t, py::array::c_style>;

std::span<const int64_t> view(const Ids& ids) { return {ids.data(), static_cast<size_t>(ids.size())}; }

Ids to_array(graph::IdArray ids) {
  auto owner = std::make_unique<graph::IdArray>(std::move(ids));
  const py::capsule base(owner.get(), [](void* held) { delete static_cast<graph::IdArray*>(held); });
  const std::span<const int64_t> values = owner.release()->view();
  return Ids(std::ssize(values), values.data(), base);
}

py::tuple to_tuple(sampling::Subgraph part) {
  return py::make_tuple(part.graph, to_array(std::move(part.vertex_ids)), to_array(std::move(part.edge_ids)));
}

auto unlocked(const auto& work) {
  const py::gil_scoped_release released;
  return work();
}

py::tuple sample_neighbors(const Graph& graph, const Ids& seeds, int64_t fanout, bool replaces,
                           uint64_t random_seed, int threads) {
  return to_tuple(unlocked([&] {
    return sampling::sample_neighbors(graph, view(seeds), {fanout, replaces}, random_seed, threads);
  }));
}

py::tuple k_hop_subgraph(const Graph& graph, const Ids& seeds, int64_t hops, int threads) {
  return to_tuple(unlocked([&] { return sampling::k_hop_subgraph(graph, view(seeds), hops, threads); }));
}

py::tuple random_walks(const Graph& graph, const Ids& starts, int64_t length, double p, double q,
                       const sampling::Links* links, bool keeps_edge_ids, uint64_t random_seed, int threads) {
  sampling::Walks walks = unlocked([&] {
    return sampling::random_walks(graph, view(starts), length, {p, q, links}, keeps_edge_ids, random_seed,
                                  threads, check_signals);
  });
  return py::make_tuple(to_array(std::move(walks.vertices)), to_array(std::move(walks.edge_ids)));
}

Ids negative_edges(const sampling::Links& links, int64_t count, bool replaces, uint64_t random_seed,
                   int threads) {
  return to_array(
      unlocked([&] { return sampling::negative_edges(links, count, replaces, random_seed, threads); }));
}

}  // namespace

void bind_sampling(py::module_& module) {
  py::class_<sampling::Links>(module, "Links")
      .def(py::init([](const Graph& graph, bool is_bipartite, int threads) {
        return unlocked([&] { return sampling::Links(graph, is_bipartite, threads); });
      }));
  module.def("sample_neighbors", &sample_neighbors);
  module.def("k_hop_subgraph", &k_hop_subgraph);
  module.def("random_walks", &random_walks);
  module.def("negative_edges", &negative_edges);
}

}  // namespace vicinal::bindings
