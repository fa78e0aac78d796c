#include "lower/gpu/distribute.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/rewrite.h"
#include "lower/gpu/exchange.h"
#include "lower/gpu/row_reductions.h"
#include "passes/cost.h"
#include "passes/fold.h"

namespace vicinal::lower::gpu {
namespace {

using namespace ir;
using passes::folded;

constexpr int64_t kMostSlots = kMostShuffledElements / kWarpLanes;
/// Past this many shuffles for each element, a trip through memory costs less.
constexpr size_t kMostSlotsMixed = 4;

/// Where a tile's first element is. Without an array, each element is its own offset, as for `iota`.
struct Origin {
  Expr array;
  Expr element;
};

/// What a tile has become. With neither slots nor an origin it is made again for each reader.
struct Tile {
  /// For a view, the tile whose elements it rearranges, and otherwise itself.
  Value base = kNoValue;
  Layout layout{};
  Exprs slots{};
  std::optional<Origin> origin{};
};

class Distributor {
 public:
  Distributor(const Function& function, const Group& group)
      : function_(function), group_(group), rewriter_(function), tiles_(function.size()) {
    for (const Node& node : function.nodes) {
      if (node.op == Op::Store) written_.insert(node.args[0]);
      if ((node.op == Op::Load || node.op == Op::Store) && !covers_row(node))
        read_in_parts_.insert(node.args[0]);
    }
  }

  Function run() {
    zero_ = index(builder(), 0);
    thread_ = parameter(builder(), Parameter::Thread);
    lane_ = group_.lanes == 1 ? builder().integer({DType::I32}, 0)
                              : cast(thread_ & static_cast<double>(group_.lanes - 1), DType::I32);
    for (const Value value : function_.values()) {
      builder().set_span(function_[value].span);
      tiles_[value] = {value, Layout::dense(function_[value].type.shape)};
      prepared_.clear();
      spilled_.clear();
      lower(value);
    }
    return rewriter_.finish();
  }

 private:
  Builder& builder() { return rewriter_.builder(); }
  const Type& type_of(Value value) const { return function_[value].type; }
  Spread spread_of(Value value) const { return {type_of(value).elements(), group_}; }
  bool is_short(Value value) const { return spread_of(value).slots() <= kMostSlots; }
  Expr scalar(Value value) { return slots_of(value)[0]; }

  bool covers_row(const Node& access) const {
    const Type& tile = access.op == Op::Load ? access.type : type_of(access.args[2]);
    const Layout layout = Layout::of(access);
    return tile.elements() == type_of(access.args[0]).elements() && layout.is_dense(tile.shape);
  }

  void lower(Value value) {
    const Node& node = function_[value];
    if (is_array(node.op)) {
      rewriter_[value] = node.op == Op::Local ? new_local(value) : rewriter_.copy(value);
    } else if (type_of(node.op == Op::Store ? node.args[2] : value).elements() == 0 || node.op == Op::Const) {
      return;
    } else if (node.op == Op::Iota) {
      tiles_[value].origin = {{}, zero_};
    } else if (node.op == Op::Load) {
      lower_load(value);
    } else if (node.op == Op::Store) {
      lower_store(node);
    } else if (is_view(node.op)) {
      lower_view(value);
    } else if (is_row_reduction(node.op)) {
      lower_reduction(value);
    } else if (!is_elementwise(node.op)) {
      tiles_[value].slots = {lower_control(node)};
    } else if (is_short(value)) {
      tiles_[value].slots = slots_of(value);
    }
  }

  Expr lower_control(const Node& node) {
    Exprs args;
    for (const Value arg : node.args) args.push_back(scalar(arg));
    if (node.op == Op::Address) return args[0];
    const bool is_group = node.op == Op::Param && node.ints[0] == static_cast<int64_t>(Parameter::Group);
    return is_group ? folded(thread_ / static_cast<double>(group_.lanes)) : builder().copy(node, args);
  }

  Expr new_scratch(const Type& type) {
    const int64_t bytes = passes::cache_lines_of(type.row_bytes()) * passes::kCacheLineBytes;
    return builder().add(Op::Scratch, type, {}, {std::exchange(scratch_bytes_, scratch_bytes_ + bytes)});
  }

  /// A `local` keeps each lane's own slots, unless the lanes may need each other's.
  Expr new_local(Value value) {
    const Type& type = type_of(value);
    if (type.elements() == 0 || read_in_parts_.contains(value) || !is_short(value)) return new_scratch(type);
    return new_array(builder(), Op::Local, type.with(Shape{spread_of(value).slots()}));
  }

  void lower_view(Value value) {
    const Node& node = function_[value];
    const Tile& from = tiles_[node.args[0]];
    const Shape& shape = type_of(node.args[0]).shape;
    if (const auto layout = from.layout.through(node, shape)) {
      tiles_[value] = {from.base, *layout, {}, from.origin};
    } else {
      tiles_[value] = {node.args[0], *Layout::dense(shape).through(node, shape)};
    }
  }

  void lower_load(Value value) {
    const Node& node = function_[value];
    const Origin origin{rewriter_[node.args[0]], scalar(node.args[1])};
    Tile& tile = tiles_[value];
    if (!written_.contains(node.args[0])) {
      tile = {value, Layout::of(node), {}, origin};
    } else if (origin.array.is(Op::Local)) {
      for (int64_t slot = 0; slot < spread_of(value).slots(); ++slot)
        tile.slots.push_back(load(origin.array, zero_, {}, {slot, {}}));
    } else {
      // The array may change before the tile is used.
      const auto from_array = [&](const Chunk& chunk) {
        return loaded(origin, node.type, Layout::of(node), chunk);
      };
      if (is_short(value)) {
        for_each_chunk(value, [&](const Chunk& chunk) { append(tile.slots, from_array(chunk)); });
      } else {
        tile.origin = copied(value, from_array);
      }
    }
  }

  void lower_store(const Node& node) {
    const Value value = node.args[2];
    const Origin origin{rewriter_[node.args[0]], scalar(node.args[1])};
    if (origin.array.is(Op::Local)) {
      int64_t slot = 0;
      for (const Expr x : slots_of(value)) store(origin.array, zero_, x, {slot++, {}});
      return;
    }
    prepare(value);
    store_all(origin, value, Layout::of(node), [&](const Chunk& chunk) { return fetch(value, chunk); });
  }

  void lower_reduction(Value value) {
    const Node& node = function_[value];
    const Value operand = node.args[0];
    const Op combiner = combiner_of(node.op);
    const Expr identity = identity_of(builder(), node.op, {node.type.dtype});
    const auto terms_of = [&](const Chunk& chunk) {
      Exprs terms = fetch(operand, chunk);
      for (Expr& term : terms) term = chunk.has_vector() ? select(chunk.has_vector(), term, identity) : term;
      return terms;
    };
    prepare(operand);
    Held terms{spread_of(operand), {}};
    int64_t run = type_of(operand).shape[node.ints[0]];
    if (is_short(operand)) {
      for_each_chunk(operand, [&](const Chunk& chunk) { append(terms.slots, terms_of(chunk)); });
    } else {
      const Expr total = new_array(builder(), Op::Local, identity.type());
      store(total, zero_, identity, {});
      for_each_chunk(operand, [&](const Chunk& chunk) {
        for (const Expr term : terms_of(chunk))
          store(total, zero_, apply(combiner, {load(total, zero_, {}, {}), term}), {});
      });
      terms = {{group_.lanes, group_}, {load(total, zero_, {}, {})}};
      run = group_.lanes;
    }
    const Held totals = reduced_in_runs(combiner, terms, run, lane_);
    Tile& tile = tiles_[value];
    for_each_chunk(value, [&](const Chunk& chunk) {
      append(tile.slots, rearranged(totals, {node.type.shape, tile.layout}, chunk, group_));
    });
  }

  static void append(Exprs& slots, const Exprs& more) { slots.insert(slots.end(), more.begin(), more.end()); }

  void for_each_chunk(Value value, const std::function<void(const Chunk&)>& visit) {
    const Spread spread = spread_of(value);
    const auto run = [&](Expr number) {
      const auto outer = std::exchange(fetched_, {});
      visit({spread, lane_, number});
      fetched_ = outer;
    };
    if (is_short(value)) {
      for (int64_t number = 0; number < spread.chunks; ++number) run(builder().integer(lane_.type(), number));
    } else {
      for_range(zero_, index(builder(), spread.chunks), zero_.like(1),
                [&](Expr number) { run(cast(number, DType::I32)); });
    }
  }

  Exprs slots_of(Value value) {
    if (!tiles_[value].slots.empty()) return tiles_[value].slots;
    prepare(value);
    Exprs slots;
    for_each_chunk(value, [&](const Chunk& chunk) { append(slots, fetch(value, chunk)); });
    return slots;
  }

  bool keeps_order(Value view) const {
    const Tile& tile = tiles_[view];
    return type_of(view).elements() == type_of(tile.base).elements() &&
           tile.layout.is_dense(type_of(view).shape);
  }

  /// Does the work that fetching `value` needs and that cannot go in a loop over its chunks.
  void prepare(Value value) {
    const auto& [base, layout, slots, origin] = tiles_[value];
    if (!slots.empty() || origin || function_[base].op == Op::Const) return;
    if (!prepared_.insert(value).second) return;
    if (base == value) {
      for (const Value arg : function_[value].args) prepare(arg);
      return;
    }
    prepare(base);
    if (keeps_order(value) || type_of(base).elements() == 1 || spilled_.contains(base)) return;
    if (!is_short(value) || !is_short(base) ||
        slots_mixed(spread_of(base), {type_of(value).shape, layout}, group_) > kMostSlotsMixed) {
      spilled_[base] = copied(base, [&, base = base](const Chunk& chunk) { return fetch(base, chunk); });
    }
  }

  Exprs fetch(Value value, const Chunk& chunk) {
    if (!fetched_.contains(value)) {
      Exprs vector = make(value, chunk);
      fetched_[value] = std::move(vector);
    }
    return fetched_[value];
  }

  Exprs make(Value value, const Chunk& chunk) {
    const auto& [base, layout, slots, origin] = tiles_[value];
    const int64_t count = chunk.spread().vector;
    const Type& type = type_of(value);
    Node model = function_[base];
    model.type = {type.dtype};
    if (!slots.empty())
      return {slots.begin() + chunk.first_slot(), slots.begin() + chunk.first_slot() + count};
    if (model.op == Op::Const) return Exprs(count, builder().add(model));
    if (origin) return loaded(*origin, type, layout, chunk);
    if (base != value) {
      if (keeps_order(value)) return fetch(base, chunk);
      if (spilled_.contains(base)) return loaded(spilled_[base], type, layout, chunk);
      return rearranged({spread_of(base), slots_of(base)}, {type.shape, layout}, chunk, group_);
    }
    std::vector<Exprs> args(count);
    for (const Value arg : model.args) {
      const Exprs vector = fetch(arg, chunk);
      for (int64_t element = 0; element < count; ++element) args[element].push_back(vector[element]);
    }
    Exprs results;
    for (const Exprs& scalars : args) results.push_back(builder().copy(model, scalars));
    return results;
  }

  /// Arrays start on a vector's boundary.
  static bool moves_vectors(const Origin& origin, const Shape& shape, const Layout& layout,
                            const Chunk& chunk) {
    const int64_t count = chunk.spread().vector;
    return origin.array && count > 1 && chunk.is_aligned(shape, layout) &&
           is_multiple(origin.element.builder->function(), origin.element.id, count);
  }

  static Expr element_at(const Origin& origin, const Chunk::Offset& offset) {
    return folded(origin.element + folded(cast(offset.variable, DType::I64)));
  }

  Exprs loaded(const Origin& origin, const Type& type, const Layout& layout, const Chunk& chunk) {
    const std::vector<Chunk::Offset> offsets = chunk.offsets(type.shape, layout);
    Exprs found;
    if (moves_vectors(origin, type.shape, layout, chunk)) {
      const Expr vector = load(origin.array, element_at(origin, offsets[0]), {std::ssize(offsets)},
                               {offsets[0].constant, {1}});
      for (int64_t element = 0; element < std::ssize(offsets); ++element)
        found.push_back(builder().add(Op::Shuffle, {type.dtype}, {vector, vector}, {element}));
      return found;
    }
    for (const Chunk::Offset& offset : offsets) {
      found.push_back(origin.array
                          ? load(origin.array, element_at(origin, offset), {}, {offset.constant, {}})
                          : cast(offset.variable + static_cast<double>(offset.constant), type.dtype));
    }
    return found;
  }

  using Source = std::function<Exprs(const Chunk&)>;

  void store_all(const Origin& origin, Value value, const Layout& layout, const Source& source) {
    const Type& type = type_of(value);
    // Lanes read each other's elements of scratch memory, and the first lane's copy of a running total.
    const bool is_shared =
        origin.array.is(Op::Exchange) ? spread_of(value).copies > 1 : origin.array.is(Op::Scratch);
    const auto wait = [&] {
      // Even a single lane needs this, or NVRTC may take vectors of different lengths not to overlap.
      if (is_shared) builder().add(Op::Barrier, {});
    };
    wait();
    for_each_chunk(value, [&](const Chunk& chunk) {
      const Exprs elements = source(chunk);
      const std::vector<Chunk::Offset> offsets = chunk.offsets(type.shape, layout);
      const auto put = [&] {
        if (moves_vectors(origin, type.shape, layout, chunk)) {
          const Expr vector = builder().add(Op::Pack, {type.dtype, {std::ssize(elements)}}, elements);
          store(origin.array, element_at(origin, offsets[0]), vector, {offsets[0].constant, {1}});
          return;
        }
        for (size_t element = 0; element < elements.size(); ++element)
          store(origin.array, element_at(origin, offsets[element]), elements[element],
                {offsets[element].constant, {}});
      };
      // Each lane stashes its own copy, and so need not wait for another to read it back.
      const Expr condition = origin.array.is(Op::Stash) ? chunk.has_vector() : chunk.owns_vector();
      condition ? when(condition, put) : put();
    });
    wait();
  }

  Origin copied(Value value, const Source& source) {
    const Origin origin{new_scratch(type_of(value)), zero_};
    store_all(origin, value, Layout::dense(type_of(value).shape), source);
    return origin;
  }

  const Function& function_;
  Group group_;
  /// Maps only the arrays.
  Rewriter rewriter_;
  std::vector<Tile> tiles_;
  std::set<Value> written_;
  std::set<Value> read_in_parts_;

  /// For the node being lowered, and for the chunk being visited.
  std::set<Value> prepared_;
  std::map<Value, Origin> spilled_;
  std::map<Value, Exprs> fetched_;
  Expr zero_;
  Expr thread_;
  Expr lane_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

Distributed distribute(const Function& function, int64_t vector) {
  Group group{1, vector};
  bool reduces_rows = false;
  for (const Node& node : function.nodes) {
    if (!is_array(node.op)) group.lanes = std::max(group.lanes, group.lanes_for(node.type.elements()));
    reduces_rows = reduces_rows || is_row_reduction(node.op);
  }
  if (group.lanes > kWarpLanes && !reduces_rows) {
    Function wide = Distributor(function, group).run();
    const auto meets = [](const Node& node) { return node.op == Op::FromLane || node.op == Op::Barrier; };
    if (std::ranges::none_of(wide.nodes, meets)) return {std::move(wide), group.lanes};
  }
  group.lanes = std::min(group.lanes, kWarpLanes);
  return {Distributor(function, group).run(), group.lanes};
}

}  // namespace vicinal::lower::gpu
