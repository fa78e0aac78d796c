// The warm path of a call: picking the compiled variant, and running its two halves for PyTorch's autograd.
#include <pybind11/stl.h>

#include <algorithm>
#include <map>

#include "bindings/buffers.h"
#include "bindings/reads.h"
#include "compiler/compile.h"
#include "plan/regime.h"

namespace vicinal::bindings {
namespace {

using autodiff::Mask;

Mask used_inputs(const ir::Function& function) {
  const std::vector<bool> needed = function.ancestors(function.outputs);
  Mask used;
  for (const ir::Value input : function.inputs()) used.push_back(needed[input]);
  return used;
}

bool is_grad_enabled() { return torch().is_grad_enabled().ptr() == Py_True; }

Mask wanted_of(const py::sequence& inputs) {
  const bool is_enabled = is_grad_enabled();
  Mask wanted;
  for (const py::handle input : inputs)
    wanted.push_back(is_enabled && is_tensor(input) && input.attr(torch().requires_grad).ptr() == Py_True);
  return wanted;
}

/// Forward and backward, compiled together, for one set of wanted gradients.
struct Variant {
  /// `compiled` is for either kind of device.
  Variant(const ir::Function& function, Mask wanted_gradients, py::handle compiled)
      : forward(compiled.attr("forward")),
        backward(compiled.attr("backward")),
        saved(compiled.attr("saved").cast<decltype(saved)>()),
        waypoints(compiled.attr("waypoints").cast<decltype(waypoints)>()),
        passed_on(compiled.attr("passed_on").cast<decltype(passed_on)>()),
        is_from_disk(compiled.attr("is_from_disk").cast<bool>()),
        wanted(std::move(wanted_gradients)),
        active(autodiff::active_outputs(function, wanted)),
        needed(used_inputs(compiler::gradient(function, wanted, active, {}))) {}

  // As in `compiler::Halves`.
  py::object forward;
  py::object backward;
  std::vector<size_t> saved;
  std::map<size_t, ir::Value> waypoints;
  std::map<size_t, size_t> passed_on;
  bool is_from_disk;

  Mask wanted;
  Mask active;
  /// The inputs that the gradients depend on when nothing is saved, as for higher orders.
  Mask needed;
};

/// What an autograd node knows of its call, beside the tensors that it saves.
struct Call {
  /// A `vicinal._program.Program`.
  py::object program;
  std::shared_ptr<const Variant> variant;
  /// The graph, and the length of each table.
  py::tuple extents;
  /// Null for each input that is a tensor.
  std::vector<py::object> scalars{};
  /// For each saved output, a tensor that counts its in-place changes without keeping its memory alive.
  std::vector<std::pair<py::object, py::object>> watches{};

  py::tuple run(py::handle half, py::handle inputs) const { return half(extents[0], extents[1], inputs); }

  void watch(py::handle output) {
    const py::object counter = call_method(output, torch().detach);
    counter.attr(torch().data) = torch().nothing;
    watches.emplace_back(counter, output.attr(torch().version));
  }

  bool is_unchanged() const {
    return std::ranges::all_of(
        watches, [](const auto& watch) { return watch.second.equal(watch.first.attr(torch().version)); });
  }
};

py::tuple forward(py::handle context, const py::object& call_object, const py::args& inputs) {
  Call& call = call_object.cast<Call&>();
  const Variant& variant = *call.variant;
  const py::tuple results = call.run(variant.forward, inputs);
  py::list kept;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    const py::object input = inputs[slot];
    const bool is_scalar = !is_tensor(input);
    call.scalars.push_back(is_scalar ? input : py::object());
    kept.append(variant.needed[slot] && !is_scalar ? input : py::none());
  }
  for (const size_t index : variant.saved) {
    const py::object result = results[index];
    if (index < variant.active.size()) call.watch(result);
    // `data` has a version of its own, so the caller stays free to change an output in place.
    const bool needs_alias = index < variant.active.size() && !variant.waypoints.contains(index);
    kept.append(needs_alias ? result.attr(torch().data) : result);
  }
  py::list outputs;
  py::list constants;
  for (size_t index = 0; index < variant.active.size(); ++index) {
    outputs.append(results[index]);
    if (!variant.active[index]) constants.append(results[index]);
  }
  // As outputs, the waypoints know what they came from, so a gradient made of them is differentiable.
  for (const size_t index : std::views::keys(variant.waypoints)) outputs.append(results[index]);
  context.attr(torch().call) = call_object;
  context.attr(torch().save_for_backward)(*kept);
  if (!constants.empty()) context.attr("mark_non_differentiable")(*constants);
  context.attr(torch().set_materialize_grads)(false);
  return outputs;
}

/// The gradients that the engine will use. Forces are those of the positions alone, though the parameters
/// require gradients too.
Mask wanted_by_engine(py::handle context, const Call& call) {
  const py::object will_use = py::module_::import("vicinal._program").attr("will_use");
  const py::tuple edges = context.attr("next_functions");
  Mask wanted = call.variant->wanted;
  for (size_t slot = 0, edge = 0; slot < wanted.size(); ++slot) {
    if (call.scalars[slot]) continue;
    const py::tuple next = edges[edge++];
    wanted[slot] = wanted[slot] && will_use(next[0]).cast<bool>();
  }
  return wanted;
}

py::tuple backward(py::handle context, const py::args& cotangents) {
  const Call& call = context.attr(torch().call).cast<const Call&>();
  const Variant& variant = *call.variant;
  const py::tuple tensors = context.attr(torch().saved_tensors);
  const size_t inputs = call.scalars.size();
  py::list arguments;
  for (size_t slot = 0; slot < inputs; ++slot)
    arguments.append(call.scalars[slot] ? call.scalars[slot] : tensors[slot]);
  Mask seeded;
  bool is_usual = !is_grad_enabled() && call.is_unchanged();
  for (size_t index = 0; index < cotangents.size(); ++index) {
    const bool is_waypoint = index >= variant.active.size();
    seeded.push_back((is_waypoint || variant.active[index]) && !cotangents[index].is_none());
    if (seeded.back()) arguments.append(cotangents[index]);
    is_usual = is_usual && seeded.back() == (!is_waypoint && variant.active[index]);
  }
  const Mask wanted =
      is_usual && variant.waypoints.empty() ? variant.wanted : wanted_by_engine(context, call);
  py::list found;
  if (is_usual && wanted == variant.wanted) {
    for (size_t index = inputs; index < tensors.size(); ++index) arguments.append(tensors[index]);
    found = call.run(variant.backward, arguments);
    for (const auto& [position, slot] : variant.passed_on) found.insert(position, arguments[slot]);
  } else {
    // The other saved values are only a cache, and one that knows nothing of the inputs it came from.
    ir::Values waypoints;
    for (const auto& [result, waypoint] : variant.waypoints) {
      arguments.append(tensors[inputs + (std::ranges::find(variant.saved, result) - variant.saved.begin())]);
      waypoints.push_back(waypoint);
    }
    found = call.program.attr("gradient")(wanted, seeded, waypoints).attr("run")(call.extents, arguments);
  }
  py::list gradients;
  gradients.append(py::none());
  size_t next = 0;
  for (const bool is_wanted : wanted) gradients.append(is_wanted ? py::object(found[next++]) : py::none());
  return gradients;
}

/// One function's variants. The GIL guards them.
class Variants {
 public:
  Variants(const ir::Function& function, py::object apply)
      : vertex_bytes_(plan::vertex_bytes_of(function)), apply_(std::move(apply)) {}

  py::object run(const py::object& program, const py::tuple& extents, const py::sequence& inputs) {
    const std::shared_ptr<const Variant> variant = pick(program, extents[0], wanted_of(inputs));
    Call call{program, variant, extents};
    const bool is_recorded = std::ranges::count(variant->active, true) > 0;
    const py::tuple results =
        is_recorded ? apply_(std::move(call), *inputs) : call.run(variant->forward, inputs);
    return py::reinterpret_steal<py::object>(PyTuple_GetSlice(results.ptr(), 0, std::ssize(variant->active)));
  }

  std::shared_ptr<const Variant> pick(py::handle program, py::handle graph, const Mask& wanted) {
    const py::object where = py::isinstance<graph::Graph>(graph)
                                 ? py::int_(regime(graph.cast<const graph::Graph&>()))
                                 : py::object(graph.attr("gpu"));
    for (const auto& [known_where, variant] : known_) {
      if (variant->wanted == wanted && known_where.equal(where)) return variant;
    }
    auto variant = program.attr("compile")(wanted, where).cast<std::shared_ptr<Variant>>();
    return known_.emplace_back(where, std::move(variant)).second;
  }

  int regime_for(int64_t sources, int64_t destinations, int64_t edges) const {
    return static_cast<int>(plan::regime_of(vertex_bytes_, std::max(sources, destinations), edges));
  }

 private:
  int regime(const graph::Graph& graph) const {
    return regime_for(graph.num_src(), graph.num_dst(), graph.num_edges());
  }

  int64_t vertex_bytes_;
  py::object apply_;
  /// Each with its GPU, or its regime on the CPU.
  std::vector<std::pair<py::object, std::shared_ptr<const Variant>>> known_;
};

}  // namespace

void bind_variants(py::module_& module) {
  torch();  // now, and not under whatever mode of PyTorch the first call is made in
  py::class_<Variant, std::shared_ptr<Variant>>(module, "Variant")
      .def(py::init<const ir::Function&, Mask, py::handle>())
      .def_readonly("is_from_disk", &Variant::is_from_disk);
  const py::class_<Call> call(module, "Call");
  py::class_<Variants>(module, "Variants")
      .def(py::init<const ir::Function&, py::object>())
      .def("run", &Variants::run)
      .def("regime", &Variants::regime_for);
  module.def("wanted_gradients", &wanted_of);
  module.def("forward", &forward);
  module.def("backward", &backward);
}

}  // namespace vicinal::bindings
