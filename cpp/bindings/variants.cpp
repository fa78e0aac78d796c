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

/// The inputs that the gradients depend on when nothing is saved, as for higher orders.
Mask needed_inputs(const ir::Function& function, const Mask& wanted) {
  const ir::Function gradient =
      compiler::gradient(function, wanted, autodiff::active_outputs(function, wanted), {});
  const std::vector<bool> needed = gradient.ancestors(gradient.outputs);
  Mask used;
  for (const ir::Value input : gradient.inputs()) used.push_back(needed[input]);
  used.resize(wanted.size());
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

/// An executable that shows in `torch.profiler`.
class Half {
 public:
  Half(py::object executable, const std::string& name)
      : executable_(std::move(executable)), label_("vicinal::" + name) {}

  /// `extents` are the graph, and the length of each table.
  py::tuple operator()(const py::tuple& extents, py::handle inputs) const {
    if (is_profiling_().ptr() == Py_True) {
      return py::module_::import("vicinal._program")
          .attr("run_profiled")(label_, executable_, extents[0], extents[1], inputs);
    }
    return executable_(extents[0], extents[1], inputs);
  }

 private:
  py::object executable_;
  std::string label_;
  py::object is_profiling_ = torch().module.attr("autograd").attr("_profiler_enabled");
};

/// Forward and backward, compiled together, for one set of wanted gradients.
struct Variant {
  /// `compiled` is for either kind of device.
  Variant(const ir::Function& function, const std::string& name, Mask wanted_gradients, py::handle compiled)
      : forward(compiled.attr("forward"), name),
        backward(compiled.attr("backward"), "gradient of " + name),
        saved(compiled.attr("saved").cast<decltype(saved)>()),
        waypoints(compiled.attr("waypoints").cast<decltype(waypoints)>()),
        passed_on(compiled.attr("passed_on").cast<decltype(passed_on)>()),
        is_from_disk(compiled.attr("is_from_disk").cast<bool>()),
        wanted(std::move(wanted_gradients)),
        active(autodiff::active_outputs(function, wanted)),
        needed(needed_inputs(function, wanted)) {}

  /// The wanted gradients, from the inputs, a cotangent for each active output, and the saved values.
  py::list gradients(const py::tuple& extents, const py::list& arguments) const {
    py::list found = backward(extents, arguments);
    for (const auto& [position, slot] : passed_on) found.insert(position, arguments[slot]);
    return found;
  }

  // As in `compiler::Halves`.
  Half forward;
  Half backward;
  std::vector<size_t> saved;
  std::map<size_t, ir::Value> waypoints;
  std::map<size_t, size_t> passed_on;
  bool is_from_disk;

  Mask wanted;
  Mask active;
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
  const py::tuple results = variant.forward(call.extents, inputs);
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
    found = variant.gradients(call.extents, arguments);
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
    const bool is_recorded = std::ranges::count(variant->active, true) > 0;
    const py::tuple results =
        is_recorded ? apply_(Call{program, variant, extents}, *inputs) : variant->forward(extents, inputs);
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

/// Its dtype, the shape of a row, and its domain's number.
py::tuple describe(const ir::Type& type) {
  return py::make_tuple(torch().dtypes.at(static_cast<size_t>(type.dtype)), py::tuple(py::cast(type.shape)),
                        static_cast<int>(type.domain));
}

py::list input_types(const ir::Function& function) {
  py::list types;
  for (const ir::Value input : function.inputs()) types.append(describe(function[input].type));
  return types;
}

/// The types of forward's results, and which of them backward takes. No code is generated.
py::tuple plan_results(const ir::Function& function, const Mask& wanted, const plan::Schedule& schedule) {
  const compiler::Plans plans = compiler::Pipeline(schedule).plan(function, wanted);
  py::list types;
  for (size_t index = 0; index < plans.forward.outputs; ++index)
    types.append(describe(plans.forward.buffers[plans.forward.inputs + index]));
  return py::make_tuple(types, plans.saved);
}

}  // namespace

void bind_variants(py::module_& module) {
  torch();  // now, and not under whatever mode of PyTorch the first call is made in
  py::class_<Variant, std::shared_ptr<Variant>>(module, "Variant")
      .def(py::init<const ir::Function&, const std::string&, Mask, py::handle>())
      .def("forward", [](const Variant& variant, const py::tuple& extents,
                         py::handle inputs) { return variant.forward(extents, inputs); })
      .def("gradients", &Variant::gradients)
      .def_readonly("is_from_disk", &Variant::is_from_disk);
  const py::class_<Call> call(module, "Call");
  py::class_<Variants>(module, "Variants")
      .def(py::init<const ir::Function&, py::object>())
      .def("run", &Variants::run)
      .def("regime", &Variants::regime_for);
  module.attr("REGIMES") = static_cast<int>(plan::Regime::Dense) + 1;
  module.def("input_types", &input_types);
  module.def("plan_results", &plan_results);
  module.def("active_outputs", &autodiff::active_outputs);
  module.def("needed_inputs", &needed_inputs);
  module.def("wanted_gradients", &wanted_of);
  module.def("forward", &forward);
  module.def("backward", &backward);
}

}  // namespace vicinal::bindings
