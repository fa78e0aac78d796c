#include "bindings/reads.h"

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/stl.h>

namespace vicinal::bindings {
namespace {

/// What every call looks at, found once.
struct Known {
  py::object tensor = py::module_::import("torch").attr("Tensor");
  py::object strided = py::module_::import("torch").attr("strided");
  py::object array = py::module_::import("numpy").attr("ndarray");
  py::object scalar = py::module_::import("numpy").attr("generic");
  py::object from_numpy = py::module_::import("vicinal._host").attr("from_numpy");
  py::object lazy_import = py::getattr(py::module_::import("types"), "LazyImportType", py::none());
  py::object dtype = interned("dtype");
  py::object shape = interned("shape");
  py::object layout = interned("layout");
  py::object device = interned("device");
  py::object is_cpu = interned("is_cpu");
  py::object is_nested = interned("is_nested");
  py::object is_bipartite = interned("is_bipartite");
  py::object builtins = interned("__builtins__");
};

const Known& known() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Known> storage;
  return storage.call_once_and_store_result([] { return Known(); }).get_stored();
}

bool has_type(py::handle object, py::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

/// Takes a new reference from the C API. A failure of the kind `absence` gives null, and others propagate.
py::object unless(PyObject* absence, PyObject* result) {
  if (result == nullptr) {
    if (PyErr_ExceptionMatches(absence) == 0) throw py::error_already_set();
    PyErr_Clear();
  }
  return py::reinterpret_steal<py::object>(result);
}

py::object global(py::handle function, py::handle name) {
  const py::handle globals = PyFunction_GET_GLOBALS(function.ptr());
  if (const py::handle found = PyDict_GetItem(globals.ptr(), name.ptr())) {
    // Python's own read of the name performs a `lazy import`, and stores the result in its place.
    if (py::type::handle_of(found).is(known().lazy_import))
      return py::module_::import("builtins").attr("eval")(name, globals);
    return py::reinterpret_borrow<py::object>(found);
  }
  return py::reinterpret_borrow<py::object>(
      PyDict_GetItem(function.attr(known().builtins).ptr(), name.ptr()));
}

py::object follow(const Read& read, const Findings& earlier) {
  if (const py::handle reader = earlier[kFunction].reader) {
    const py::list results = reader(read.step, read.key, read.parents);
    return results.empty() ? py::object() : py::object(results[0]);
  }
  const auto parent = [&](size_t index = 0) { return earlier[read.parents[index]].object.ptr(); };
  switch (read.step) {
    case Read::Step::Attribute:
      return unless(PyExc_AttributeError, PyObject_GetAttr(parent(), read.key.ptr()));
    case Read::Step::Item: return unless(PyExc_LookupError, PyObject_GetItem(parent(), read.key.ptr()));
    case Read::Step::Global: return global(parent(), read.key);
    case Read::Step::Cell: {
      PyObject* cell = PyTuple_GetItem(PyFunction_GET_CLOSURE(parent()), read.key.cast<Py_ssize_t>());
      return py::reinterpret_steal<py::object>(PyCell_Get(cell));
    }
    case Read::Step::Apply: {
      const py::tuple arguments(read.parents.size());
      for (size_t index = 0; index < arguments.size(); ++index) arguments[index] = py::handle(parent(index));
      return read.key(*arguments);
    }
    default: return read.key;
  }
}

bool has_shape(py::handle tensor, const std::vector<int64_t>& expected) {
  const py::tuple shape = shape_of(tensor);
  if (shape.size() != expected.size()) return false;
  for (size_t axis = 0; axis < expected.size(); ++axis) {
    if (expected[axis] >= 0 && PyLong_AsLongLong(PyTuple_GET_ITEM(shape.ptr(), axis)) != expected[axis])
      return false;
  }
  return true;
}

bool is_dense_on(py::handle tensor, py::handle gpu) {
  const Known& names = known();
  return (gpu ? gpu.equal(device_of(tensor)) : tensor.attr(names.is_cpu).ptr() == Py_True) &&
         names.strided.is(tensor.attr(names.layout)) && tensor.attr(names.is_nested).ptr() == Py_False;
}

bool is_int64(py::handle object) {
  if (!py::isinstance<py::int_>(object) || py::isinstance<py::bool_>(object)) return false;
  int overflow = 0;
  PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow == 0;
}

}  // namespace

bool is_tensor(py::handle object) { return has_type(object, known().tensor); }

py::tuple shape_of(py::handle tensor) { return tensor.attr(known().shape); }

py::object device_of(py::handle tensor_or_graph) { return tensor_or_graph.attr(known().device); }

bool is_bipartite(py::handle graph) { return graph.attr(known().is_bipartite).ptr() == Py_True; }

bool Guard::holds(py::handle object) const {
  if (kind == Kind::Any) return true;
  if (kind == Kind::Same || !object) return kind == Kind::Same && object.is(expected);
  const py::handle type = py::type::handle_of(object);
  switch (kind) {
    case Kind::Equal: return type.is(py::type::handle_of(expected)) && object.equal(expected);
    case Kind::Class: return type.is(expected);
    case Kind::Integer: return is_int64(object);
    case Kind::Float: return py::isinstance<py::float_>(object);
    case Kind::Sized: return type.is(expected) && std::cmp_equal(py::len(object), shape[0]);
    case Kind::Code:
      return PyFunction_Check(object.ptr()) && PyFunction_GET_CODE(object.ptr()) == expected.ptr();
    default:
      return is_tensor(object) && expected.is(object.attr(known().dtype)) && is_dense_on(object, gpu) &&
             has_shape(object, shape);
  }
}

Found Read::perform(const Findings& earlier) const {
  py::object object = follow(*this, earlier);
  if (!object) return {};
  const bool is_array = has_type(object, known().array);
  if (is_array || has_type(object, known().scalar)) object = known().from_numpy(object, path);
  return {std::move(object), is_array};
}

}  // namespace vicinal::bindings
