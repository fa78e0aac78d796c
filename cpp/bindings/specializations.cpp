// A kernel's traces, and the choice among them at each call.
#include <fmt/format.h>
#include <pybind11/native_enum.h>

#include <algorithm>
#include <array>
#include <memory>

#include "bindings/host.h"
#include "frontend/trace.h"

namespace vicinal::bindings {
namespace {

using frontend::Input;

/// A kernel whose code depends on an integer that never repeats must not grow without end.
constexpr size_t kMaxSpecializations = 64;

struct Specialization {
  size_t positional = 0;
  size_t keywords = 0;
  bool bipartite = false;
  py::object device;
  bool is_on_gpu = false;
  std::vector<Read> reads;
  std::vector<Input> inputs;
  /// Whatever Python made of the trace.
  py::object payload;

  /// Extends the roots in `findings` for as long as the guards hold.
  bool replay(Findings& findings) const {
    findings.resize(kRootCount);
    if (!reads[kFunction].guard.holds(findings[kFunction].object)) return false;
    for (const Read& read : reads | std::views::drop(size_t{kRootCount})) {
      findings.push_back(read.perform(findings));
      if (!read.guard.holds(findings.back().object)) return false;
    }
    return true;
  }
};

void check_rows(py::handle tensor, const std::string& path, ir::Domain domain, py::handle graph,
                bool bipartite) {
  const char* count = domain == ir::Domain::Edge     ? "num_edges"
                      : domain == ir::Domain::Source ? "num_src"
                                                     : "num_dst";
  const py::object expected = graph.attr(count);
  const py::object rows = shape_of(tensor)[0];
  if (rows.equal(expected)) return;
  const char* side = domain == ir::Domain::Source ? "source vertex"
                     : bipartite                  ? "destination vertex"
                                                  : "vertex";
  throw py::value_error(fmt::format(
      "`{}` has {} rows, but the kernel reads one for each {}, and the graph has {}", path,
      rows.cast<int64_t>(), domain == ir::Domain::Edge ? "edge" : side, expected.cast<int64_t>()));
}

/// On a block, the destinations' rows may be the first of a longer tensor.
py::object rows_for(const Specialization& chosen, const Input& input, const py::object& object,
                    py::handle graph) {
  if (!chosen.bipartite || input.domain != ir::Domain::Vertex) return object;
  const py::object rows = shape_of(object)[0];
  if (rows.equal(graph.attr("num_dst"))) return object;
  return py::module_::import("vicinal._host").attr("destination_rows")(object, graph);
}

/// What no guard covers, since it may differ between calls that share their code.
void check_input(const Specialization& chosen, const Input& input, py::handle object, py::handle graph) {
  const std::string& path = chosen.reads[static_cast<size_t>(input.object)].path;
  if (input.domain != ir::Domain::Shared && !is_table(input.domain))
    check_rows(object, path, input.domain, graph, chosen.bipartite);
  if (input.is_probability && !frontend::is_probability(object.cast<double>())) {
    throw py::value_error(fmt::format("`{}` is a dropout probability, so it must be between 0 and 1, not {}",
                                      path, object.cast<double>()));
  }
}

void check_inputs(const Specialization& chosen, const py::list& inputs, py::handle graph) {
  for (size_t slot = 0; slot < chosen.inputs.size(); ++slot)
    check_input(chosen, chosen.inputs[slot], inputs[slot], graph);
}

py::list slots_of(const Specialization& chosen) {
  py::list slots;
  for (const Input& input : chosen.inputs) {
    const auto read = static_cast<size_t>(input.object);
    slots.append(py::make_tuple(input.kind, read, chosen.reads[read].path, input.is_probability));
  }
  return slots;
}

py::list pinned_reads(const Specialization& chosen) {
  py::list pinned;
  for (size_t read = 0; read < chosen.reads.size(); ++read) {
    if (chosen.reads[read].guard.kind == Guard::Kind::Equal) pinned.append(read);
  }
  return pinned;
}

py::object on_graphs_device(const Specialization& chosen, size_t read, const py::object& value) {
  const Guard& guard = chosen.reads[read].guard;
  if (!chosen.is_on_gpu || guard.kind != Guard::Kind::Tensor || guard.gpu) return value;
  return py::module_::import("vicinal._host").attr("scalar_on")(value, chosen.device);
}

py::list gather_inputs(const Specialization& chosen, const Findings& findings, py::handle graph) {
  py::list inputs;
  for (const Input& input : chosen.inputs) {
    const auto index = static_cast<size_t>(input.object);
    const py::object object = rows_for(chosen, input, findings[index].object, graph);
    check_input(chosen, input, object, graph);
    switch (input.kind) {
      case Input::Kind::Value: inputs.append(on_graphs_device(chosen, index, object)); break;
      case Input::Kind::Length: inputs.append(shape_of(object)[0]); break;
      case Input::Kind::Seed: inputs.append(0); break;
    }
  }
  return inputs;
}

/// Whether the call read arrays, and no tensors.
bool only_arrays(const Specialization& chosen, const Findings& findings) {
  bool any = false;
  for (size_t index = 0; index < findings.size(); ++index) {
    if (chosen.reads[index].guard.kind != Guard::Kind::Tensor) continue;
    if (!findings[index].was_array) return false;
    any = true;
  }
  return any;
}

py::tuple prepare(const Specialization& chosen, const Findings& findings, py::handle graph) {
  return py::make_tuple(chosen.payload, gather_inputs(chosen, findings, graph),
                        !chosen.is_on_gpu && only_arrays(chosen, findings));
}

/// Each fault's exception class and message.
py::tuple exceptions_of(const std::vector<frontend::Fault>& faults) {
  const std::array<py::handle, 3> classes{PyExc_IndexError, PyExc_ZeroDivisionError, PyExc_ValueError};
  py::list exceptions;
  for (const auto& [kind, message] : faults)
    exceptions.append(py::make_tuple(classes.at(static_cast<size_t>(kind)), message));
  return exceptions;
}

class Specializations {
 public:
  Specializations(bool per_edge, size_t graph_position)
      : per_edge_(per_edge), graph_position_(graph_position) {}

  py::object find(const py::object& function, const py::object& graph, const py::tuple& args,
                  const py::dict& kwargs) {
    const bool bipartite = is_bipartite(graph);
    const py::object device = device_of(graph);
    Findings findings{{function}, {args}, {kwargs}};
    // A read may run Python and so let in another thread, which must not disturb this search.
    const std::shared_ptr<const Entries> entries = entries_;
    for (const auto& entry : *entries) {
      if (entry->positional != args.size() || entry->keywords != kwargs.size() ||
          entry->bipartite != bipartite || !entry->device.equal(device) || !entry->replay(findings)) {
        continue;
      }
      if (entry != entries->front()) put_first(entry);
      return prepare(*entry, findings, graph);
    }
    return py::none();
  }

  py::tuple add(const py::object& function, const py::object& graph, const py::tuple& args,
                const py::dict& kwargs, const py::function& make_payload) {
    PythonHost host({{function}, {args}, {kwargs}}, device_of(graph));
    const auto entry =
        std::make_shared<const Specialization>(specialize(host, function, graph, args, kwargs, make_payload));
    put_first(entry);
    return prepare(*entry, host.findings(), graph);
  }

  Specialization trace_through(const py::function& reader, const py::object& function,
                               const py::object& graph, const py::tuple& args, const py::dict& kwargs,
                               const py::function& make_payload) const {
    PythonHost host({{.object = function, .reader = reader}, {args}, {kwargs}}, device_of(graph));
    return specialize(host, function, graph, args, kwargs, make_payload);
  }

  size_t size() const { return entries_->size(); }

 private:
  /// The most recently used first.
  using Entries = std::vector<std::shared_ptr<const Specialization>>;

  Specialization specialize(PythonHost& host, const py::object& function, const py::object& graph,
                            const py::tuple& args, const py::dict& kwargs,
                            const py::function& make_payload) const {
    const py::object device = device_of(graph);
    frontend::KernelCall call{
        frontend::Object{kFunction}, {}, {}, {}, per_edge_, is_bipartite(graph), py::str(device)};
    const py::object code = function.attr("__code__");
    const py::tuple names = code.attr("co_varnames");
    for (size_t position = 0; position < args.size(); ++position) {
      const bool named = position < code.attr("co_argcount").cast<size_t>();
      const auto name = named ? names[position].cast<std::string>() : fmt::format("argument {}", position);
      call.positional.push_back(host.argument(kPositional, py::int_(position), name));
      if (position == graph_position_) call.graph = call.positional.back();
    }
    for (const auto [key, value] : kwargs) {
      const auto name = key.cast<std::string>();
      call.keywords.emplace_back(name, host.argument(kKeywords, py::str(key), name));
      if (graph_position_ >= args.size() && key.equal(names[graph_position_]))
        call.graph = call.keywords.back().second;
    }

    frontend::Trace trace = frontend::trace(host, call);
    const auto seed = std::ranges::find(trace.inputs, Input::Kind::Seed, &Input::kind);
    const py::object seed_slot =
        seed == trace.inputs.end() ? py::none() : py::cast(seed - trace.inputs.begin());
    py::object payload = make_payload(std::move(trace.function), trace.returns_tuple, seed_slot,
                                      exceptions_of(trace.faults), *host.origin_of(trace.inputs));
    return {args.size(),          kwargs.size(),     call.bipartite,          device,
            call.device != "cpu", host.take_reads(), std::move(trace.inputs), std::move(payload)};
  }

  void put_first(const Entries::value_type& entry) {
    Entries reordered{entry};
    for (const auto& other : *entries_) {
      if (other != entry && reordered.size() < kMaxSpecializations) reordered.push_back(other);
    }
    entries_ = std::make_shared<const Entries>(std::move(reordered));
  }

  bool per_edge_;
  size_t graph_position_;
  std::shared_ptr<const Entries> entries_ = std::make_shared<const Entries>();
};

}  // namespace

void bind_frontend(py::module_& module) {
  py::native_enum<Read::Step>(module, "Step", "enum.Enum")
      .value("CONSTANT", Read::Step::Constant)
      .value("ATTRIBUTE", Read::Step::Attribute)
      .value("ITEM", Read::Step::Item)
      .value("CELL", Read::Step::Cell)
      .value("GLOBAL", Read::Step::Global)
      .value("APPLY", Read::Step::Apply)
      .finalize();
  py::native_enum<Input::Kind>(module, "InputKind", "enum.Enum")
      .value("VALUE", Input::Kind::Value)
      .value("LENGTH", Input::Kind::Length)
      .value("SEED", Input::Kind::Seed)
      .finalize();
  py::class_<Specialization>(module, "Specialization", "One trace, with what it read.")
      .def_readonly("payload", &Specialization::payload)
      .def_property_readonly("slots", &slots_of,
                             "Each input's kind, its read and that read's path, and if it is a probability.")
      .def_property_readonly("pinned", &pinned_reads, "The reads whose very values shaped the code.")
      .def("check", &check_inputs, "Raises unless these inputs suit a graph of these counts.");
  py::class_<Specializations>(module, "Specializations", "The traces of one kernel.")
      .def(py::init<bool, size_t>(), py::arg("per_edge"), py::arg("graph_position"))
      .def("find", &Specializations::find,
           "The payload of a trace that fits this call, its inputs, and whether they were all arrays; or "
           "None.")
      .def("add", &Specializations::add,
           "Traces this call, with `make_payload` giving the payload, and returns what `find` would.")
      .def("trace_through", &Specializations::trace_through,
           "Traces a call whose reads `reader` performs and guards, so the trace is not kept here.")
      .def("__len__", &Specializations::size);
  module.def("operation_names", [] {
    py::list names;
    for (const std::string& name : frontend::operation_names()) names.append(name);
    return names;
  });
}

}  // namespace vicinal::bindings
