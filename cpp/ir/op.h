// Every primitive of the graph IR and the loop IR, declared once.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vicinal::ir {

/// How a node's type follows from its arguments. The verifier has one check for each.
enum class Rule : uint8_t {
  Leaf,       ///< no arguments; the node states its type
  Float,      ///< arguments and result have one floating type
  Number,     ///< ... one floating or integer type
  Bits,       ///< ... one integer or boolean type
  Same,       ///< ... one type
  Compare,    ///< arguments of one type; a boolean result
  Select,     ///< a boolean and two values of the result's type
  Convert,    ///< only the dtype changes
  View,       ///< the argument's elements in another arrangement
  Concat,     ///< rows joined along an axis
  RowReduce,  ///< one axis of the row shrinks to length one
  MatMul,     ///< [b, m, k] by [b, k, n]
  Product,    ///< [..., k] by a matrix [k, n] that stays in the map's target
  Gather,     ///< from a map's target to its origin
  Reduce,     ///< from a map's origin to its target
  Scatter,    ///< pairs of rows and of the edges that won their elements
  Random,     ///< a shared seed and the id of each point
  Machine,    ///< loop IR: indices, memory and control
};

enum Trait : uint8_t {
  kPlain = 0,
  kCommutes = 1 << 0,
  kLoopOnly = 1 << 1,  ///< not legal in the graph IR
  kEffect = 1 << 2,    ///< never merged, moved or dropped
  kOpens = 1 << 3,     ///< begins a region that the matching `end` closes
  kMemory = 1 << 4,    ///< names an array, not a value
  kStatement = kLoopOnly | kEffect,
  kRegion = kStatement | kOpens,
  kArray = kLoopOnly | kMemory,
};

inline constexpr int kVariadic = -1;

// X(enumerator, name, arity, rule, cost, traits). The cost is about the machine instructions per vector.
// A node along `Map::Key` takes the key as one more argument.
// Comments give the meaning of a node's `ints`, and the arguments where their order is not obvious.
// clang-format off
#define VICINAL_OPS(X)                                                                                       \
  X(Input,     "input",      0, Leaf,      0, kPlain)    /* {slot} */                                        \
  X(Const,     "const",      0, Leaf,      0, kPlain)    /* every element is `number`, or {integer} */       \
  X(Untouched, "untouched",  0, Leaf,      0, kPlain)    /* columns of a result that other stages store */   \
  X(Iota,      "iota",       0, Leaf,      1, kPlain)    /* each element's row-major position in its row */  \
  X(Id,        "id",         0, Leaf,      1, kPlain)    /* each point's number; for edges, the caller's */  \
  X(Degree,    "degree",     0, Leaf,      1, kPlain)    /* how many edges `map` sends to each vertex */     \
  X(Random,    "random",     2, Random,   12, kPlain)    /* (seed, id) {call site}: uniform in [0, 1) */     \
  X(Detach,    "detach",     1, Same,      0, kPlain)                                                        \
  X(Neg,       "neg",        1, Number,    1, kPlain)                                                        \
  X(Abs,       "abs",        1, Number,    1, kPlain)                                                        \
  X(Floor,     "floor",      1, Float,     1, kPlain)                                                        \
  X(Sqrt,      "sqrt",       1, Float,    10, kPlain)                                                        \
  X(Exp,       "exp",        1, Float,    16, kPlain)                                                        \
  X(Expm1,     "expm1",      1, Float,    24, kPlain)                                                        \
  X(Log,       "log",        1, Float,    30, kPlain)                                                        \
  X(Log1p,     "log1p",      1, Float,    36, kPlain)                                                        \
  X(Sigmoid,   "sigmoid",    1, Float,    24, kPlain)                                                        \
  X(Softplus,  "softplus",   1, Float,    36, kPlain)    /* log(1 + exp x) */                                \
  X(Tanh,      "tanh",       1, Float,    32, kPlain)                                                        \
  X(Erf,       "erf",        1, Float,    40, kPlain)                                                        \
  X(Sin,       "sin",        1, Float,    40, kPlain)                                                        \
  X(Cos,       "cos",        1, Float,    40, kPlain)                                                        \
  X(Acos,      "acos",       1, Float,    40, kPlain)                                                        \
  X(Atan2,     "atan2",      2, Float,    60, kPlain)                                                        \
  X(Pow,       "pow",        2, Float,    60, kPlain)                                                        \
  X(Add,       "add",        2, Number,    1, kCommutes)                                                     \
  X(Sub,       "sub",        2, Number,    1, kPlain)                                                        \
  X(Mul,       "mul",        2, Number,    1, kCommutes)                                                     \
  X(Div,       "div",        2, Number,    7, kPlain)    /* integers: towards zero, and zero for x / 0 */    \
  X(Fmod,      "fmod",       2, Float,    60, kPlain)                                                        \
  X(Min,       "min",        2, Number,    2, kCommutes) /* NaN wins, as in PyTorch */                       \
  X(Max,       "max",        2, Number,    2, kCommutes)                                                     \
  X(Not,       "not",        1, Bits,      1, kPlain)                                                        \
  X(And,       "and",        2, Bits,      1, kCommutes)                                                     \
  X(Or,        "or",         2, Bits,      1, kCommutes)                                                     \
  X(Xor,       "xor",        2, Bits,      1, kCommutes)                                                     \
  X(Lt,        "lt",         2, Compare,   1, kPlain)                                                        \
  X(Le,        "le",         2, Compare,   1, kPlain)                                                        \
  X(Eq,        "eq",         2, Compare,   1, kCommutes)                                                     \
  X(Ne,        "ne",         2, Compare,   1, kCommutes)                                                     \
  X(Select,    "select",     3, Select,    1, kPlain)                                                        \
  X(Cast,      "cast",       1, Convert,   1, kPlain)    /* {} or, to skip rounding to 16 bits, {0} */       \
  X(Reshape,   "reshape",    1, View,      0, kPlain)                                                        \
  X(Broadcast, "broadcast",  1, View,      0, kPlain)    /* stretches axes of length one; keeps the rank */  \
  X(Permute,   "permute",    1, View,      0, kPlain)    /* {the argument's axis for each result axis} */    \
  X(Slice,     "slice",      1, View,      0, kPlain)    /* {axis, start} */                                 \
  X(Concat,    "concat", kVariadic, Concat, 1, kPlain)   /* {axis} */                                        \
  X(RowSum,    "row_sum",    1, RowReduce, 2, kPlain)    /* {axis} */                                        \
  X(RowDot,    "row_dot",    2, RowReduce, 2, kCommutes) /* a sum of products, by fused multiply-adds */     \
  X(RowMax,    "row_max",    1, RowReduce, 3, kPlain)                                                        \
  X(RowMin,    "row_min",    1, RowReduce, 3, kPlain)                                                        \
  X(MatMul,    "matmul",     2, MatMul,    1, kPlain)    /* only until `choose_products` */                  \
  X(Product,   "product",    2, Product,   1, kPlain)    /* (rows, matrix) */                                \
  X(Gather,    "gather",     1, Gather,    0, kPlain)                                                        \
  X(ReduceSum, "reduce_sum", 1, Reduce,    1, kPlain)                                                        \
  X(OuterSum,  "outer_sum",  2, Reduce,    1, kPlain)    /* [..., k] and [..., n] to their [k, n] */         \
  X(ReduceMax, "reduce_max", 1, Reduce,    2, kPlain)    /* over no edges, the dtype's lowest value */       \
  X(ReduceMin, "reduce_min", 1, Reduce,    2, kPlain)                                                        \
  X(ArgMax,    "argmax",     1, Reduce,    4, kPlain)    /* i32: the first winning edge's id, or -1 */       \
  X(ArgMin,    "argmin",     1, Reduce,    4, kPlain)                                                        \
  X(Scatter,   "scatter", kVariadic, Scatter, 1, kPlain) /* (values, winners)...: sums at their `map` */     \
  VICINAL_LOOP_OPS(X)

#define VICINAL_LOOP_OPS(X)                                                                                  \
  X(Fma,        "fma",         3, Float,   1, kLoopOnly)                                                     \
  X(Shl,        "shl",         2, Bits,    1, kLoopOnly)                                                     \
  X(Shr,        "shr",         2, Bits,    1, kLoopOnly)    /* fills with zeros */                           \
  X(Bitcast,    "bitcast",     1, Convert, 0, kLoopOnly)                                                     \
  /* Online softmax: the largest argument so far, or zero for -inf; and a sum that follows its changes. */   \
  X(Shift,      "shift",       1, Float,   3, kLoopOnly)                                                     \
  X(ShiftedSum, "shifted_sum", 2, Reduce,  2, kLoopOnly)    /* (term, a view of its `shift`) */              \
  /* Arrays. The type is that of one row. */                                                                 \
  X(Output,     "output",      0, Machine, 0, kArray)       /* {slot}; an `input` is an array too */         \
  X(Partial,    "partial",     0, Machine, 0, kArray)       /* {slot}: this chunk's share of a shared sum */ \
  X(Stash,      "stash",       0, Machine, 0, kArray)       /* {n}: a row for each edge of one vertex */     \
  X(Block,      "block",       0, Machine, 0, kArray)       /* {n}: a row for each point, or edge of `map` */\
  X(Exchange,   "exchange",    0, Machine, 0, kArray)       /* {n}: a row for each member of a team */       \
  X(Local,      "local",       0, Machine, 0, kArray)       /* {n}: one row, in registers if it can be */    \
  X(Scratch,    "scratch",     0, Machine, 0, kArray)       /* {byte offset} into the thread's memory */     \
  X(Offsets,    "offsets",     0, Machine, 0, kArray)       /* CSR arrays for `map`; with {1}, by visit */   \
  X(Neighbors,  "neighbors",   0, Machine, 0, kArray)                                                        \
  X(EdgeIds,    "edge_ids",    0, Machine, 0, kArray)                                                        \
  X(Endpoints,  "endpoints",   0, Machine, 0, kArray)       /* each edge's vertex along `map` */             \
  X(Visits,     "visits",      0, Machine, 0, kArray)       /* the vertex of each point of a traversal */    \
  X(Shares,     "shares",      0, Machine, 0, kArray)       /* (vertex, member, members) for each piece */   \
  /* Control. */                                                                                             \
  X(Param,      "param",       0, Machine, 0, kLoopOnly)    /* {a Parameter} */                              \
  X(Extent,     "extent",      0, Machine, 0, kLoopOnly)    /* {a table's number} */                         \
  X(For,        "for",         3, Machine, 0, kRegion)      /* (begin, end, step) */                         \
  X(If,         "if",          1, Machine, 0, kRegion)      /* a CPU takes it seldom */                      \
  X(End,        "end",         0, Machine, 0, kStatement)                                                    \
  X(Barrier,    "barrier",     0, Machine, 0, kStatement)   /* waits for the rest of the team */             \
  X(Continue,   "continue",    0, Machine, 0, kStatement)   /* goes on to the next point */                  \
  /* What lowering asks of a topology. */                                                                    \
  X(Edges,      "edges",       1, Machine, 0, kRegion)      /* (point): each position along `map` */         \
  X(EdgesBegin, "edges_begin", 1, Machine, 0, kLoopOnly)    /* (point) */                                    \
  X(EdgesEnd,   "edges_end",   1, Machine, 0, kLoopOnly)    /* (point) */                                    \
  X(Visited,    "visited",     1, Machine, 0, kLoopOnly)    /* (point): its vertex */                        \
  X(EdgesOf,    "edges_of",    1, Machine, 0, kLoopOnly)    /* (vertex): how many there are */               \
  X(Neighbor,   "neighbor",    1, Machine, 0, kLoopOnly)    /* (position) */                                 \
  X(EdgeId,     "edge_id",     1, Machine, 0, kLoopOnly)    /* (position) */                                 \
  X(Endpoint,   "endpoint",    1, Machine, 0, kLoopOnly)    /* (edge id) */                                  \
  /* Memory: by row, and after access lowering by element, with {offset, strides...}. */                     \
  X(Read,       "read",        2, Machine, 1, kLoopOnly)    /* (array, row) */                               \
  X(Write,      "write",       3, Machine, 1, kStatement)   /* (array, row, value) */                        \
  X(Load,       "load",        2, Machine, 1, kLoopOnly)    /* (array, element) */                           \
  X(Store,      "store",       3, Machine, 1, kStatement)   /* (array, element, value) */                    \
  X(Stream,     "stream",      3, Machine, 1, kStatement)   /* an aligned store that skips the cache */      \
  X(Prefetch,   "prefetch",    2, Machine, 1, kStatement)   /* (array, element) {offset, elements} */        \
  X(Address,    "address",     1, Machine, 0, kLoopOnly)    /* an i64 tile, for use as a row number */       \
  X(Opaque,     "opaque",      1, Machine, 0, kLoopOnly)    /* {n}: an index that merges with no other */    \
  /* Products of the rows of blocks. */                                                                      \
  X(Multiply,   "multiply",    5, Machine, 0, kStatement)   /* (result, a, matrices, which, count) */        \
  X(AddOuter,   "add_outer",   4, Machine, 0, kStatement)   /* (total, a, b, count) */                       \
  /* Vectors. */                                                                                             \
  X(Splat,      "splat",       1, Machine, 1, kLoopOnly)                                                     \
  X(Pack,       "pack", kVariadic, Machine, 0, kLoopOnly)   /* a vector of scalars */                        \
  X(FromLane,   "from_lane",   2, Machine, 1, kLoopOnly)    /* (scalar, i32): as another thread has it */    \
  X(Shuffle,    "shuffle",     2, Machine, 1, kLoopOnly)    /* {a lane of either argument for each lane} */
// clang-format on

enum class Op : uint8_t {
#define VICINAL_ENUMERATOR(enumerator, ...) enumerator,
  VICINAL_OPS(VICINAL_ENUMERATOR)
#undef VICINAL_ENUMERATOR
};

struct OpInfo {
  std::string_view name;
  int arity;
  Rule rule;
  int cost;
  unsigned traits;
};

inline constexpr std::array kOps{
#define VICINAL_INFO(enumerator, name, arity, rule, cost, traits) \
  OpInfo{name, arity, Rule::rule, cost, traits},
    VICINAL_OPS(VICINAL_INFO)
#undef VICINAL_INFO
};

constexpr const OpInfo& info(Op op) { return kOps.at(static_cast<size_t>(op)); }
constexpr bool has(Op op, Trait trait) { return (info(op).traits & trait) == trait; }

/// Each element of the result depends only on the same element of each argument.
constexpr bool is_elementwise(Op op) {
  return info(op).rule >= Rule::Float && info(op).rule <= Rule::Convert;
}
constexpr bool is_view(Op op) { return info(op).rule == Rule::View; }
constexpr bool is_row_reduction(Op op) { return info(op).rule == Rule::RowReduce; }
constexpr bool is_reduction(Op op) { return info(op).rule == Rule::Reduce; }
/// Such a node runs on blocks of rows.
constexpr bool is_matrix_product(Op op) { return op == Op::Product || op == Op::OuterSum; }
constexpr bool finds_winner(Op op) { return op == Op::ArgMax || op == Op::ArgMin; }
/// Each row of the result depends only on the same row of each argument.
constexpr bool is_rowwise(Op op) { return info(op).rule >= Rule::Float && info(op).rule <= Rule::MatMul; }

}  // namespace vicinal::ir
