#include "bindings/host.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "bindings/syntax.h"
#include "frontend/diagnostics.h"

namespace vicinal::bindings {
namespace {

using frontend::Description;
using frontend::Object;
using Kind = Description::Kind;

std::optional<ir::DType> to_dtype(py::handle object) {
  const py::module_ torch = py::module_::import("torch");
  for (const ir::DType dtype : {ir::DType::Bool, ir::DType::I32, ir::DType::I64, ir::DType::F16,
                                ir::DType::BF16, ir::DType::F32, ir::DType::F64}) {
    if (object.is(torch.attr(py::cast(frontend::show(dtype))))) return dtype;
  }
  return std::nullopt;
}

std::pair<Description, Guard> examine_tensor(py::handle tensor, const std::string& path) {
  const py::object torch_dtype = tensor.attr("dtype");
  const auto dtype = to_dtype(torch_dtype);
  if (!dtype) {
    throw py::type_error(fmt::format("`{}` is {}, and kernels take {}", path,
                                     std::string(py::str(torch_dtype)), frontend::kDTypesInWords));
  }
  ir::Shape shape;
  for (const py::handle length : shape_of(tensor))
    shape.push_back(shape.empty() ? -1 : length.cast<int64_t>());
  const ir::Shape row(shape.begin() + (shape.empty() ? 0 : 1), shape.end());
  return {{.kind = Kind::Tensor, .dtype = *dtype, .rank = std::ssize(shape), .row = row},
          {Guard::Kind::Tensor, torch_dtype, shape,
           tensor.attr("is_cpu").cast<bool>() ? py::object() : device_of(tensor)}};
}

/// Calls a helper whose `CompileError` says what is wrong but not where.
template <typename... Args>
py::object call_refusing(const py::object& helper, Args&&... args) {
  try {
    return helper(std::forward<Args>(args)...);
  } catch (py::error_already_set& error) {
    if (!error.matches(py::module_::import("vicinal._core").attr("CompileError"))) throw;
    throw frontend::Refusal(py::str(error.value()));
  }
}

}  // namespace

PythonHost::PythonHost(Findings roots, py::object device)
    : device_(std::move(device)), reads_(kRootCount), findings_(std::move(roots)) {
  reads_[kFunction].path = "the kernel";
  describe(Object{kFunction});
}

Object PythonHost::record(Read read, std::string_view identity) {
  const auto name = fmt::format("{} {} {}", static_cast<int>(read.step), read.parents, identity);
  if (const auto earlier = recorded_.find(name); earlier != recorded_.end()) return earlier->second;
  findings_.push_back(read.perform(findings_));
  reads_.push_back(std::move(read));
  return recorded_[name] = static_cast<Object>(reads_.size() - 1);
}

Object PythonHost::argument(Root root, const py::object& key, std::string name) {
  return record({Read::Step::Item, {root}, key, std::move(name)}, std::string(py::repr(key)));
}

py::tuple PythonHost::origin_of(const std::vector<frontend::Input>& inputs) const {
  py::list functions;
  for (const Source& source : sources_) functions.append(py::make_tuple(source.code, source.recovered));
  py::list names;
  for (const frontend::Input& input : inputs) {
    const std::string path = input.kind == frontend::Input::Kind::Seed ? "seed" : path_of(input.object);
    names.append(input.kind == frontend::Input::Kind::Length ? fmt::format("len({})", path) : path);
  }
  return py::make_tuple(functions, names);
}

Object PythonHost::variable(Object function, const std::string& name) {
  const py::object key = py::module_::import("sys").attr("intern")(name);
  const py::tuple cells = found(function).attr("__code__").attr("co_freevars");
  if (!cells.contains(key)) return record({Read::Step::Global, {index_of(function)}, key, name}, name);
  return record({Read::Step::Cell, {index_of(function)}, cells.attr("index")(key), name}, name);
}

Object PythonHost::attribute(Object object, const std::string& name) {
  const py::object key = py::module_::import("sys").attr("intern")(name);
  // A method's parts go by the names of the method and of its owner.
  std::string path = path_of(object) + (name == "__func__" ? "" : "." + name);
  if (const Read& method = reads_[index_of(object)];
      name == "__self__" && (method.step == Read::Step::Attribute || method.step == Read::Step::Apply)) {
    path = reads_[method.parents.at(0)].path;
  }
  return record({Read::Step::Attribute, {index_of(object)}, key, std::move(path)}, name);
}

Object PythonHost::item(Object object, const frontend::Literal& key) {
  const py::object index = from_literal(key);
  const std::string text = py::repr(index);
  if (!py::hasattr(py::type::handle_of(found(object)), "__getitem__"))
    frontend::refuse("`{}` has no items", path_of(object));
  return record({Read::Step::Item, {index_of(object)}, index, fmt::format("{}[{}]", path_of(object), text)},
                text);
}

Object PythonHost::named(std::string_view name) {
  return record({Read::Step::Constant, {}, helpers_.attr("resolve")(name), std::string(name)}, name);
}

Object PythonHost::apply(std::string_view function, const std::vector<Object>& arguments) {
  Read read{Read::Step::Apply, {}, helpers_.attr("resolve")(function), fmt::format("{}()", function)};
  for (const Object argument : arguments) read.parents.push_back(index_of(argument));
  // Messages name what was asked about, which the author wrote, and not the question.
  if (!arguments.empty()) read.path = path_of(arguments[0]);
  return record(std::move(read), function);
}

std::pair<Description, Guard> PythonHost::examine(Object object) const {
  const py::handle value = found(object);
  if (!value) return {{Kind::Missing}, {Guard::Kind::Same}};
  const Read& read = reads_[index_of(object)];
  const auto keep = [](py::handle kept) { return py::reinterpret_borrow<py::object>(kept); };
  const Guard same{Guard::Kind::Same, keep(value)};
  const Guard same_class{Guard::Kind::Class, py::type::of(value)};

  if (is_tensor(value)) {
    helpers_.attr("check_placement")(value, device_, read.path);
    return examine_tensor(value, read.path);
  }
  if (const auto literal = to_literal(value)) {
    if (std::holds_alternative<int64_t>(*literal)) return {{Kind::Integer}, {Guard::Kind::Integer}};
    if (std::holds_alternative<double>(*literal)) {
      const bool fixed = read.step == Read::Step::Attribute &&
                         helpers_.attr("holds_constants")(findings_[read.parents[0]].object).cast<bool>();
      if (!fixed) return {{Kind::Float}, {Guard::Kind::Float}};
    }
    return {{Kind::Constant, *literal},
            py::isinstance<py::str>(value) ? Guard{Guard::Kind::Equal, keep(value)} : same};
  }
  if (const auto dtype = to_dtype(value)) return {{.kind = Kind::DType, .dtype = *dtype}, same};
  if (const py::object name = helpers_.attr("operation_name")(value); !name.is_none()) {
    return {{.kind = Kind::Operation, .name = name.cast<std::string>()}, same};
  }
  if (PyFunction_Check(value.ptr()) && helpers_.attr("is_inlined")(value).cast<bool>()) {
    return {{Kind::Function}, {Guard::Kind::Code, value.attr("__code__")}};
  }
  if (PyMethod_Check(value.ptr())) return {{Kind::Method}, same_class};
  if (same_class.expected.is(py::module_::import("functools").attr("partial")))
    return {{Kind::Partial}, same_class};
  // A named tuple is read by attribute, like any other object.
  if (py::isinstance<py::list>(value) ||
      (py::isinstance<py::tuple>(value) && !py::hasattr(value, "_fields"))) {
    const auto length = static_cast<int64_t>(py::len(value));
    return {{.kind = py::isinstance<py::list>(value) ? Kind::List : Kind::Tuple, .length = length},
            {Guard::Kind::Sized, same_class.expected, {length}}};
  }
  if (py::isinstance(value, helpers_.attr("DICT_TYPES"))) return {{Kind::Dict}, same_class};
  // Its class does not set apart a dtype, a function or an integer that kernels cannot use from one they can.
  const bool by_identity = PyFunction_Check(value.ptr()) || py::isinstance<py::int_>(value) ||
                           PyType_Check(value.ptr()) ||
                           py::isinstance(value, py::module_::import("torch").attr("dtype"));
  return {{.kind = Kind::Other, .name = helpers_.attr("describe")(value).cast<std::string>()},
          by_identity ? same : same_class};
}

Description PythonHost::describe(Object object) {
  auto [description, guard] = examine(object);
  // A guard that is already there may have been tightened by `pin`.
  if (Guard& kept = reads_[index_of(object)].guard; kept.kind == Guard::Kind::Any) kept = std::move(guard);
  return description;
}

int64_t PythonHost::pin(Object object) {
  Guard& guard = reads_[index_of(object)].guard;
  if (guard.kind == Guard::Kind::Tensor)
    return guard.shape.at(0) = shape_of(found(object))[0].cast<int64_t>();
  guard = {Guard::Kind::Equal, py::reinterpret_borrow<py::object>(found(object))};
  return guard.expected.cast<int64_t>();
}

const frontend::ast::Node& PythonHost::definition(Object function) {
  const py::object code = found(function).attr("__code__");
  const auto known =
      std::ranges::find_if(sources_, [&](const Source& source) { return source.code.is(code); });
  if (known != sources_.end()) return known->tree;
  const py::object recovered =
      call_refusing(py::module_::import("vicinal._source").attr("recover"), found(function));
  sources_.push_back(
      {code, recovered, to_syntax(recovered.attr("tree"), static_cast<int32_t>(sources_.size()))});
  return sources_.back().tree;
}

frontend::Literal PythonHost::fold(std::string_view function,
                                   const std::vector<frontend::Literal>& arguments) {
  py::list values;
  for (const frontend::Literal& argument : arguments) values.append(from_literal(argument));
  const auto result = to_literal(call_refusing(helpers_.attr("fold"), function, values));
  if (!result)
    frontend::refuse("this gives a complex number or an integer beyond 64 bits; write it with floats");
  return *result;
}

frontend::Excerpt PythonHost::excerpt(const ir::Span& span) const {
  const Source& source = sources_.at(span.source);
  const auto text = [](const py::object& string) {
    return std::get<std::string>(to_literal(string).value());
  };
  return {text(source.code.attr("co_filename")), text(source.code.attr("co_name")),
          text(source.recovered.attr("line")(span.line))};
}

}  // namespace vicinal::bindings
