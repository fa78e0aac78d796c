#include "frontend/sequences.h"

#include <utility>

#include "frontend/convert.h"
#include "frontend/operations.h"

namespace vicinal::frontend {
namespace {

/// Parts that came from some other loop keep their tag, and are refused if they are used.
Value retag(Context& context, const Value& value, Time from, Time to) {
  const Context::Step step(context);
  const auto moved = [&](auto part) {
    if (part.loop == from) part.loop = to;
    return part;
  };
  if (const auto* tensor = value.as<Tensor>()) return moved(*tensor);
  if (const auto* handle = value.as<Handle>()) return moved(*handle);
  if (const auto* collection = value.to<Collection>()) {
    Collection* copy = context.make(*collection);
    for (Value& item : copy->items) item = retag(context, item, from, to);
    return copy;
  }
  return value;
}

}  // namespace

EdgeLoop::EdgeLoop(Context& context, const Sequence& sequence)
    : context_(context), outer_loop_(context.loop), outer_path_(context.route.path) {
  const Time id = context.tick();
  sequence_ = {.map = sequence.map, .element = element_in(context, sequence, id), .loop = id};
  if (outer_path_ && outer_path_.type().domain == Domain::Edge) {
    // A loop within a loop runs at the vertices where some outer edge gets this far.
    context.route.path = count(context, {outer_loop_.map, outer_path_}) > 0;
  } else if (outer_loop_.id != 0 && outer_loop_.map != sequence.map) {
    context.route.path = context.both(outer_path_, count(context, {outer_loop_.map}) > 0);
  }
  context.loop = {id, sequence.map, outer_loop_.depth + 1};
  if (sequence.filter) filter(sequence.filter);
}

EdgeLoop::~EdgeLoop() {
  context_.loop = outer_loop_;
  context_.route.path = outer_path_;
}

void EdgeLoop::filter(Expr condition) {
  condition = context_.lift(condition, Domain::Edge);
  sequence_.filter = context_.both(sequence_.filter, condition);
  context_.route.path = context_.both(context_.route.path, condition);
}

const Sequence* EdgeLoop::yield(Value element) const {
  return context_.make(Sequence{sequence_.map, sequence_.filter, std::move(element), sequence_.loop});
}

Value element_in(Context& context, const Sequence& sequence, Time loop) {
  return retag(context, sequence.element, sequence.loop, loop);
}

const Sequence* zip(Context& context, const std::vector<const Sequence*>& sequences) {
  const Sequence& first = *sequences.at(0);
  const Time loop = context.tick();
  Values elements;
  for (const Sequence* sequence : sequences) {
    if (sequence->map != first.map) refuse("in-edges and out-edges do not pair up; reduce each on its own");
    if (sequence->filter != first.filter) {
      refuse(
          "these sequences are filtered differently, so their elements do not pair up; zip first, then "
          "filter");
    }
    elements.push_back(element_in(context, *sequence, loop));
  }
  return context.make(Sequence{first.map, first.filter, context.tuple(std::move(elements)), loop});
}

Expr count(Context& context, const Sequence& sequence) {
  if (!sequence.filter) return degree(context.builder, sequence.map, Domain::Vertex);
  return reduce(Op::ReduceSum, sequence.map, cast(sequence.filter, DType::I64), Domain::Vertex);
}

Expr reduce_kept(Context& context, Op op, const Sequence& sequence, Expr x) {
  const auto reduced = [&](Op by) {
    const Expr kept = sequence.filter ? select(broadcast(sequence.filter, x.type().shape), x,
                                               identity_of(context.builder, by, x.type()))
                                      : x;
    return reduce(by, sequence.map, kept, Domain::Vertex);
  };
  const Expr result = reduced(op);
  const bool picks_gradient =
      (op == Op::ReduceMax || op == Op::ReduceMin) && is_float(x.type().dtype) && !x.is(Op::Detach);
  if (!sequence.filter || !picks_gradient) return result;
  // If every kept term of a maximum is -inf, an edge left out ties with them and could take the gradient.
  // Their minimum is then the same number, and only a kept edge can win that.
  const Expr opposite = reduced(op == Op::ReduceMax ? Op::ReduceMin : Op::ReduceMax);
  return select(eq(result, opposite), opposite, result);
}

Value lazily(Context& context, std::function<Value()> produce) {
  return context.make(Iterator{std::move(produce), context.loop.id});
}

Value iterate(Context& context, const Value& iterable) {
  const Context::Step step(context);
  if (usable(iterable).is<const Sequence*>()) return iterable;
  if (auto* iterator = iterable.to<Iterator>()) {
    if (!iterator->produce || iterator->loop != context.loop.id) {
      refuse("a generator is empty after its first use; make it a list, with `[...]` or `list(...)`");
    }
    return iterate(context, std::exchange(iterator->produce, nullptr)());
  }
  if (const auto* collection = iterable.to<Collection>();
      collection != nullptr && collection->kind != Collection::Kind::Slice) {
    return context.tuple(collection->kind == Collection::Kind::Dict ? collection->keys : collection->items);
  }
  if (iterable.is_tensor()) return invoke(context, "torch.unbind", {iterable});
  if (const auto* opaque = iterable.as<Opaque>()) {
    const Value length = ask(context, "vicinal._host.length_of", {opaque->object});
    if (!length.is<None>()) {
      check_items(to_integer(context, length));
      return ask(context, "builtins.tuple", {opaque->object});
    }
  }
  refuse("cannot iterate over {}; loop over `v.in_neighbors`, `v.in_edges`, a range, a tuple or a list",
         show(iterable));
}

Values items_of(Context& context, const Value& iterable) {
  const auto* tuple = iterate(context, iterable).to<Collection>();
  if (tuple == nullptr) {
    refuse(
        "this needs a fixed number of items, and each vertex has its own number of edges; "
        "reduce the sequence with `sum`, `max`, `vc.mean` or `vc.softmax`");
  }
  return tuple->items;
}

void extend(Context& context, Collection& list, const Values& items) {
  if (list.home != std::pair(context.loop.id, context.route.path)) {
    refuse(
        "a list can grow only where it was made: not an argument, and not in a loop over edges or a "
        "run-time branch; write a comprehension");
  }
  check_items(std::ssize(list.items) + std::ssize(items));
  list.items.insert(list.items.end(), items.begin(), items.end());
}

}  // namespace vicinal::frontend
