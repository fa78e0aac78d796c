// Making tensors, and converting them between dtypes.
#include <algorithm>
#include <cmath>

#include "frontend/convert.h"
#include "frontend/limits.h"
#include "frontend/ops/formulas.h"
#include "frontend/promotion.h"
#include "frontend/sequences.h"

namespace vicinal::frontend {
namespace {

/// Everything in a kernel is on its graph's device, for which a plain "cuda" also stands.
void check_device(Context& context, const Value& device) {
  const std::string& own = context.kernel.device;
  const auto* object = device.as<Opaque>();
  const Value name = object != nullptr ? ask(context, "builtins.str", {object->object}) : device;
  if (name != Value(own) && name != Value(own.substr(0, own.find(':')))) {
    refuse("expected a device or a dtype; use \"{}\", where the graph is, or one of torch.{}", own,
           kDTypesInWords);
  }
}

/// The `dtype` argument, or else `fallback()`.
DType chosen_dtype(const Call& call, const std::function<DType()>& fallback) {
  if (call.flag("requires_grad")) refuse("a tensor made in a kernel cannot collect a gradient; pass it in");
  if (call.has("device")) check_device(call.context, call["device"]);
  return call.has("dtype") ? to_dtype(call["dtype"]) : fallback();
}

/// What PyTorch makes of this data when no dtype is given.
DType natural_dtype(Context& context, const Tensor& data) {
  return data.weak && is_float(data.dtype()) ? default_float(context) : data.dtype();
}

Expr converted(Context& context, Expr x, DType dtype) {
  if (dtype == DType::Bool) return nonzero(x);
  return x.is(Op::Const) ? conform(context, x, x.type().with(dtype)) : cast(x, dtype);
}

/// `zeros`, `ones` and `full`, with their `_like` and `new_` forms: the parameters tell which.
Implementation filled(std::optional<double> fixed) {
  return [fixed](Call& call) -> Value {
    Context& context = call.context;
    const Tensor fill = fixed ? to_tensor(context, *fixed) : call.operand("fill_value");
    if (!fill.shape().empty()) refuse("`fill_value` must be one number; use `expand` for a row");
    const DType dtype = chosen_dtype(call, [&] {
      return call.has("input") ? dtype_of(context, call["input"]) : natural_dtype(context, fill);
    });
    const Shape shape = call.has("size") ? call.integers("size") : to_tensor(context, call["input"]).shape();
    check_shape(shape);
    return conform(context, detached(fill.expr), {dtype, shape, fill.expr.type().domain});
  };
}

/// Numbers in nested lists, as one tensor that still has Python's precision.
Tensor nested(Context& context, const Value& data) {
  const Context::Step step(context);
  if (!data.is<Collection*>()) return to_operand(context, data);
  Tensors parts;
  for (const Value& item : items_of(context, data)) {
    Tensor& part = parts.emplace_back(nested(context, item));
    part.expr = unsqueeze(part.expr, 0);
    check_shape(part.shape());
  }
  if (parts.empty()) return number(context.builder.constant({DType::F64, {0}}, 0));
  return {.expr = join_along(context, parts, 0), .weak = all_weak(parts)};
}

Value tensor(Call& call) {
  const Tensor data = nested(call.context, call["data"]);
  const DType dtype = chosen_dtype(call, [&] {
    return call.has("input") ? dtype_of(call.context, call["input"]) : natural_dtype(call.context, data);
  });
  return converted(call.context, detached(data.expr), dtype);
}

Value arange(Call& call) {
  Context& context = call.context;
  const bool has_start = call.has("start") && call.has("end");
  Tensors bounds;
  for (const Value& bound : {has_start ? call["start"] : Value(int64_t{0}),
                             call[call.has("end") ? "end" : "start"], call["step"]}) {
    bounds.push_back(to_tensor(context, pinned(context, bound)));
    if (!bounds.back().weak || !bounds.back().expr.is(Op::Const)) {
      refuse(
          "`arange`'s bounds give a shape, so they must be integers or float literals; write `start + step * "
          "torch.arange(n)`");
    }
  }
  const double length =
      std::ceil((bounds[1].expr->constant() - bounds[0].expr->constant()) / bounds[2].expr->constant());
  if (std::isnan(length) || length < 0 || length > kMaxRowElements)
    refuse("`arange` must give between 0 and {} elements", kMaxRowElements);
  const Type type{std::max(result_dtype(context, bounds), DType::I64), {static_cast<int64_t>(length)}};
  const Expr index = cast(context.builder.add(Op::Iota, type.with(DType::I64)), type.dtype);
  const Expr x = conform(context, bounds[0].expr, type) + index * conform(context, bounds[2].expr, type);
  return converted(context, x, chosen_dtype(call, [&] { return natural_dtype(context, number(x)); }));
}

Value linspace(Call& call) {
  Context& context = call.context;
  const Shape shape{call.integer("steps")};
  check_shape(shape);
  const Expr index = context.builder.add(Op::Iota, {DType::I64, shape});
  const Exprs x = unify(context, {call.operand("start"), call.operand("end"), {index}}, DType::F64);
  const Expr along = x[2] / static_cast<double>(std::max<int64_t>(shape[0] - 1, 1));
  return converted(context, detached(x[0] * (1 - along) + x[1] * along),
                   chosen_dtype(call, [&] { return default_float(context); }));
}

Value eye(Call& call) {
  const Shape shape{call.integer("n"), call.integer(call.has("m") ? "m" : "n")};
  check_shape(shape);
  const Expr grid = call.context.builder.integer({DType::I64, shape}, 0);
  return cast(eq(positions(grid, 0), positions(grid, 1)),
              chosen_dtype(call, [&] { return default_float(call.context); }));
}

Value to(Call& call) {
  const Expr x = call.tensor();
  DType dtype = chosen_dtype(call, [&] { return x.type().dtype; });
  for (const Value& target : items_of(call.context, call["targets"])) {
    if (target.is_tensor() || target.is<DType, Builtin>()) {
      dtype = target.is_tensor() ? dtype_of(call.context, target) : to_dtype(target);
    } else {
      check_device(call.context, target);
    }
  }
  return converted(call.context, x, dtype);
}

Implementation cast_to(DType dtype) {
  return [dtype](Call& call) { return converted(call.context, call.tensor(), dtype); };
}

/// `finfo` and `iinfo` give objects of the host's, whose attributes are read like any others.
Value type_info(Call& call) {
  const Object dtype = call.context.host.named(fmt::format("torch.{}", show(to_dtype(call["type"]))));
  if (is_float(to_dtype(call["type"])) != (call.operation.name == "torch.finfo") ||
      call["type"] == Value(DType::Bool)) {
    refuse("`{}` does not describe {}", call.operation.name, show(to_dtype(call["type"])));
  }
  return ask(call.context, call.operation.name, {dtype});
}

}  // namespace

void define_creation(Table& table) {
  const auto define = [&](std::string_view spellings, std::string_view parameters,
                          const Implementation& implementation) {
    table.define(spellings, fmt::format("{}, dtype=None, device=None, requires_grad=False", parameters),
                 implementation);
  };
  define("torch.zeros", "*size", filled(0));
  define("torch.ones", "*size", filled(1));
  define("torch.full", "size, fill_value, *", filled({}));
  define("torch.zeros_like", "input, *", filled(0));
  define("torch.ones_like", "input, *", filled(1));
  define("torch.full_like", "input, fill_value, *", filled({}));
  define("Tensor.new_zeros", "input, *size", filled(0));
  define("Tensor.new_ones", "input, *size", filled(1));
  define("Tensor.new_full", "input, size, fill_value, *", filled({}));
  define("torch.tensor", "data, *", tensor);
  define("Tensor.new_tensor", "input, data, *", tensor);
  define("torch.arange", "start=None, end=None, step=1, *", arange);
  define("torch.linspace", "start, end, steps, *", linspace);
  define("torch.eye", "n, m=None, *", eye);

  table.define("Tensor.to Tensor.type_as", "input, *targets, dtype=None, device=None, non_blocking=False", to,
               kView);
  table.define(
      "Tensor.type", "input, dtype", [](Call& call) { return cast_to(to_dtype(call["dtype"]))(call); },
      kView);
  table.define("Tensor.half", "input", cast_to(DType::F16), kView);
  table.define("Tensor.bfloat16", "input", cast_to(DType::BF16), kView);
  table.define("Tensor.float", "input", cast_to(DType::F32), kView);
  table.define("Tensor.double", "input", cast_to(DType::F64), kView);
  table.define("Tensor.int", "input", cast_to(DType::I32), kView);
  table.define("Tensor.long", "input", cast_to(DType::I64), kView);
  table.define("Tensor.bool", "input", cast_to(DType::Bool), kView);
  table.define("Tensor.contiguous", "input", [](Call& call) { return call.tensor(); }, kView);
  table.define("clone", "input", [](Call& call) { return call.tensor(); });
  table.define("detach", "input", [](Call& call) { return detached(call.tensor()); }, kView);
  table.define("Tensor.item", "input", [](Call& call) { return to_number(call.context, call["input"]); });

  const auto dtype = [](Call& call) { return dtype_of(call.context, call["input"]); };
  table.define("Tensor.dtype", "input", dtype, kProperty);
  table.define("Tensor.device", "input", [](Call& call) { return call.context.kernel.device; }, kProperty);
  table.define("is_floating_point", "input", [=](Call& call) { return is_float(dtype(call)); });
  table.define("torch.is_tensor", "obj", [](Call& call) { return call["obj"].is_tensor(); });
  table.define("torch.finfo torch.iinfo", "type", type_info);
}

}  // namespace vicinal::frontend
