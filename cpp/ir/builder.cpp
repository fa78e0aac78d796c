#include "ir/builder.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "ir/verify.h"
#include "support/error.h"

namespace vicinal::ir {
namespace {

/// Equal for nodes that compute the same thing. Numbers compare by their bits, which keeps -0 apart from 0.
std::string fingerprint_of(const Node& node) {
  std::string key;
  const auto put = [&](auto number) {
    const auto bytes = std::bit_cast<std::array<char, sizeof(number)>>(number);
    key.append(bytes.data(), bytes.size());
  };
  const auto put_all = [&](const auto& numbers) {
    put(static_cast<uint32_t>(numbers.size()));
    for (const auto number : numbers) put(number);
  };
  put(node.op);
  put(node.map);
  put(node.type.dtype);
  put(node.type.domain);
  put(node.number);
  put_all(node.type.shape);
  put_all(node.ints);
  Values args = node.args;
  if (has(node.op, kCommutes)) std::ranges::sort(args);
  put_all(args);
  return key;
}

Exprs keyed(Exprs args, Expr key) {
  if (key) args.push_back(key);
  return args;
}

Values ids_of(const Exprs& exprs) {
  Values ids;
  for (const Expr& expr : exprs) ids.push_back(expr.id);
  return ids;
}

}  // namespace

bool is_pure(const Function& function, const Node& node) {
  if (node.op != Op::Read && node.op != Op::Load) return !has(node.op, kEffect);
  const Op array = function[node.args[0]].op;
  return array == Op::Input || array == Op::Offsets || array == Op::Neighbors || array == Op::EdgeIds ||
         array == Op::Endpoints || array == Op::Shares || array == Op::Visits;
}

Expr Builder::add(Node node) {
  check_node(function_, node);
  if (is_pure(function_, node)) {
    std::string key = fingerprint_of(node);
    for (const auto& scope : scopes_) {
      if (const auto found = scope.find(key); found != scope.end()) return {this, found->second};
    }
    scopes_.back().emplace(std::move(key), function_.size());
  }
  if (has(node.op, kOpens)) scopes_.emplace_back();
  if (node.op == Op::End) {
    ensure(scopes_.size() > 1, "no region is open");
    scopes_.pop_back();
  }
  if (node.op == Op::Input) inputs_ = std::max(inputs_, node.ints[0] + 1);
  if (node.span.line == 0) node.span = span_;
  function_.nodes.push_back(std::move(node));
  return {this, function_.size() - 1};
}

Expr Builder::add(Op op, Type type, const Exprs& args, Ints ints, Map map) {
  return add({.op = op, .type = std::move(type), .args = ids_of(args), .ints = std::move(ints), .map = map});
}

Expr Builder::copy(const Node& model, const Exprs& args) {
  Node node = model;
  node.args = ids_of(args);
  return add(std::move(node));
}

Expr Builder::input(Type type) { return add(Op::Input, std::move(type), {}, {inputs_}); }

Expr Builder::constant(const Type& type, double number) {
  if (type.dtype == DType::Bool) return integer(type, number != 0 ? 1 : 0);
  if (!is_float(type.dtype)) return integer(type, static_cast<int64_t>(number));
  return add({.op = Op::Const,
              .type = type,
              .number = type.dtype == DType::F32 ? static_cast<float>(number) : number});
}

Expr Builder::integer(const Type& type, int64_t number) {
  if (is_float(type.dtype)) return constant(type, static_cast<double>(number));
  if (type.dtype == DType::Bool) number = number != 0 ? 1 : 0;
  if (type.dtype == DType::I32) number = static_cast<int32_t>(number);
  return add(Op::Const, type, {}, {number});
}

Function Builder::finish(const Exprs& outputs) {
  function_.outputs = ids_of(outputs);
  return std::move(function_);
}

Expr apply(Op op, const Exprs& args) {
  const Type& type = args.back().type();
  return args[0].builder->add(op, info(op).rule == Rule::Compare ? type.with(DType::Bool) : type, args);
}

Expr cast(Expr x, DType dtype) {
  return x.type().dtype == dtype ? x : x.builder->add(Op::Cast, x.type().with(dtype), {x});
}

Expr guard(Expr condition, Expr x) { return select(broadcast(condition, x.type().shape), x, x.like(0)); }

Expr reshape(Expr x, Shape shape) {
  return x.type().shape == shape ? x : x.builder->add(Op::Reshape, x.type().with(std::move(shape)), {x});
}

Expr broadcast(Expr x, Shape shape) {
  Shape aligned = x.type().shape;
  ensure(aligned.size() <= shape.size(), "a broadcast cannot drop axes");
  aligned.insert(aligned.begin(), shape.size() - aligned.size(), 1);
  x = reshape(x, aligned);
  return aligned == shape ? x : x.builder->add(Op::Broadcast, x.type().with(std::move(shape)), {x});
}

Expr permute(Expr x, Ints axes) {
  if (std::ranges::is_sorted(axes)) return x;
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(x.type().shape.at(axis));
  return x.builder->add(Op::Permute, x.type().with(shape), {x}, std::move(axes));
}

Expr slice(Expr x, int64_t axis, int64_t start, int64_t length) {
  Shape shape = x.type().shape;
  if (std::exchange(shape.at(axis), length) == length && start == 0) return x;
  return x.builder->add(Op::Slice, x.type().with(shape), {x}, {axis, start});
}

Expr concat(const Exprs& parts, int64_t axis) {
  Type type = parts.at(0).type();
  type.shape.at(axis) = 0;
  Exprs filled;
  for (const Expr& part : parts) {
    const int64_t length = part.type().shape.at(axis);
    type.shape[axis] += length;
    if (length > 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return parts[0].builder->add(Op::Concat, type, filled, {axis});
}

Expr row_reduce(Op op, Expr x, int64_t axis) {
  Shape shape = x.type().shape;
  if (std::exchange(shape.at(axis), 1) == 1) return x;
  return x.builder->add(op, x.type().with(shape), {x}, {axis});
}

Expr gather(Map map, Expr x, Domain origin, Expr key) {
  return x.builder->add(Op::Gather, x.type().with(origin), keyed({x}, key), {}, map);
}

Expr lookup(Expr table, Expr key) { return gather(Map::Key, table, key.type().domain, key); }

Expr matmul(Expr a, Expr b) {
  Type type = a.type();
  type.shape.back() = b.type().shape.back();
  return a.builder->add(Op::MatMul, type, {a, b});
}

Expr product(Expr rows, Expr matrix, Expr key) {
  Type type = rows.type();
  type.shape.back() = matrix.type().shape.back();
  return rows.builder->add(Op::Product, type, keyed({rows, matrix}, key), {}, key ? Map::Key : Map::All);
}

Expr outer_sum(Expr a, Expr b, Domain target, Expr key) {
  const Type type{a.type().dtype, {a.type().shape.back(), b.type().shape.back()}, target};
  return a.builder->add(Op::OuterSum, type, keyed({a, b}, key), {}, key ? Map::Key : Map::All);
}

Expr reduce(Op op, Map map, Expr x, Domain target, Expr key) {
  const DType dtype = finds_winner(op) ? DType::I32 : x.type().dtype;
  return x.builder->add(op, {dtype, x.type().shape, target}, keyed({x}, key), {}, map);
}

Expr degree(Builder& builder, Map map, Domain vertices) {
  return builder.add(Op::Degree, {DType::I64, {}, vertices}, {}, {}, map);
}

Op combiner_of(Op op) {
  if (op == Op::RowMax || op == Op::ReduceMax || op == Op::ArgMax) return Op::Max;
  if (op == Op::RowMin || op == Op::ReduceMin || op == Op::ArgMin) return Op::Min;
  return is_reduction(op) || is_row_reduction(op) ? Op::Add : op;
}

Expr identity_of(Builder& builder, Op op, const Type& type) {
  if (combiner_of(op) == Op::Add) return builder.constant(type, 0);
  const bool lowest = combiner_of(op) == Op::Max;
  if (is_float(type.dtype))
    return builder.constant(type, (lowest ? -1 : 1) * std::numeric_limits<double>::infinity());
  const int64_t highest = type.dtype == DType::I32 ? INT32_MAX : INT64_MAX;
  return builder.integer(type, lowest ? -highest - 1 : highest);
}

}  // namespace vicinal::ir
