#include "lower/gemm.h"

#include <algorithm>
#include <map>

#include "ir/rewrite.h"
#include "lower/nest.h"
#include "passes/cost.h"

namespace vicinal::lower {
namespace {

using namespace ir;

/// With an eighth of the registers across, this fills three quarters of them with sums.
constexpr int64_t kTileRows = 6;
/// Rows of a block that are taken at once. A hub's block can have any number.
constexpr int64_t kStripRows = 96;

/// Element (i, j) is at `first + i * down + j * across`.
struct Matrix {
  Expr array;
  Expr first;
  int64_t down;
  int64_t across = 1;

  Expr row(Expr i) const { return first + i * static_cast<double>(down); }
};

/// c = a b, or c += a b, for a of `rows` × `depth` and b of `depth` × `columns`.
struct Gemm {
  Matrix c;
  Matrix a;
  Matrix b;
  Expr rows;
  Expr depth;
  int64_t most_depth;
  int64_t columns;
  bool adds;
};

class Expander {
 public:
  Expander(Builder& builder, const Registers& registers, int64_t scratch_offset)
      : builder_(builder), registers_(registers), scratch_offset_(scratch_offset), zero_(index(builder, 0)) {}

  void multiply(const Exprs& args) {
    const Expr matrices = args[2];
    const int64_t k = matrices.type().shape[0];
    const int64_t n = matrices.type().shape[1];
    for_each_strip(args[1], args[4], [&](Expr first, Expr rows) {
      run({{args[0], times(first, n), n},
           {args[1], times(first, k), k},
           {matrices, times(args[3], k * n), n},
           rows,
           index(builder_, k),
           k,
           n,
           false});
    });
  }

  void add_outer(const Exprs& args) {
    const int64_t k = args[0].type().shape[0];
    const int64_t n = args[0].type().shape[1];
    for_each_strip(args[1], args[3], [&](Expr first, Expr rows) {
      run({{args[0], zero_, n},
           {args[1], times(first, k), 1, k},
           {args[2], times(first, n), n},
           index(builder_, k),
           rows,
           kStripRows,
           n,
           true});
    });
  }

 private:
  static Expr times(Expr x, int64_t factor) { return x * static_cast<double>(factor); }

  void for_each_strip(Expr block, Expr count, const std::function<void(Expr, Expr)>& body) {
    const Expr rows = times(count, block.type().elements() / block.type().shape.back());
    const Expr strip = index(builder_, kStripRows);
    for_range(zero_, rows, strip, [&](Expr first) { body(first, apply(Op::Min, {rows - first, strip})); });
  }

  void run(const Gemm& gemm) {
    lanes_ = registers_.bytes / bytes_of(gemm.a.array.type().dtype);
    const int64_t width = registers_.count / 8 * lanes_;
    const int64_t whole = gemm.columns / width * width;
    if (whole > 0)
      for_range(zero_, index(builder_, whole), index(builder_, width),
                [&](Expr column) { run_panel(gemm, column, width); });
    if (whole < gemm.columns) run_panel(gemm, index(builder_, whole), gemm.columns - whole);
  }

  /// Each vector of each of `rows` rows that are `width` wide: its row, its first column and its lanes.
  void for_each_vector(int64_t rows, int64_t width,
                       const std::function<void(int64_t, int64_t, const Lanes&)>& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t first = 0; first < width; first += lanes_)
        body(row, first, {{{}}, {first}, std::min(lanes_, width - first)});
    }
  }

  void run_panel(const Gemm& gemm, Expr column, int64_t width) {
    const DType dtype = gemm.a.array.type().dtype;
    const auto at = [](Expr array, Expr element, int64_t offset = 0) {
      return Place{array, element, {offset, {1}}};
    };
    const Expr one = index(builder_, 1);
    const Expr panel = builder_.add(Op::Scratch, {dtype, {gemm.most_depth, width}}, {}, {scratch_offset_});
    for_range(zero_, gemm.depth, one, [&](Expr step) {
      for_each_vector(1, width, [&](int64_t, int64_t, const Lanes& lanes) {
        lanes.store(at(panel, times(step, width)),
                    lanes.load(at(gemm.b.array, gemm.b.row(step) + column), dtype));
      });
    });
    const Expr sums = new_array(builder_, Op::Local, {dtype, {kTileRows, width}});
    for_range(zero_, gemm.rows, index(builder_, kTileRows), [&](Expr top) {
      // A short last tile repeats its last row, and writes the same result twice.
      Exprs a_rows;
      Exprs c_rows;
      for (int64_t row = 0; row < kTileRows; ++row) {
        const Expr clamped = apply(Op::Min, {top + static_cast<double>(row), gemm.rows - 1});
        a_rows.push_back(gemm.a.row(clamped));
        c_rows.push_back(gemm.c.row(clamped) + column);
      }
      for_each_vector(kTileRows, width, [&](int64_t row, int64_t, const Lanes& lanes) {
        lanes.store(at(sums, zero_, row * width), builder_.constant(lanes.type(dtype), 0));
      });
      for_range(zero_, gemm.depth, one, [&](Expr step) {
        std::map<int64_t, Expr> right;
        Expr left;
        for_each_vector(kTileRows, width, [&](int64_t row, int64_t first, const Lanes& lanes) {
          if (row == 0) right[first] = lanes.load(at(panel, times(step, width)), dtype);
          if (first == 0) left = load(gemm.a.array, a_rows[row] + times(step, gemm.a.across), {}, {});
          const Place sum = at(sums, zero_, row * width);
          lanes.store(sum, apply(Op::Fma, {lanes.splat(left), right[first], lanes.load(sum, dtype)}));
        });
      });
      const DType stored = gemm.c.array.type().dtype;
      std::vector<std::tuple<Lanes, Place, Expr>> results;
      for_each_vector(kTileRows, width, [&](int64_t row, int64_t, const Lanes& lanes) {
        const Place place = at(gemm.c.array, c_rows[row]);
        const Expr sum = cast(lanes.load(at(sums, zero_, row * width), dtype), stored);
        results.emplace_back(lanes, place, gemm.adds ? sum + lanes.load(place, stored) : sum);
      });
      for (const auto& [lanes, place, result] : results) lanes.store(place, result);
    });
  }

  Builder& builder_;
  Registers registers_;
  int64_t scratch_offset_;
  Expr zero_;
  int64_t lanes_ = 0;
};

}  // namespace

Function expand_products(const Function& function, const Registers& registers) {
  const int64_t scratch_offset =
      passes::cache_lines_of(signature_of(function).scratch_bytes) * passes::kCacheLineBytes;
  return rewrite(function, [&](Builder& builder, const Node& node, const Exprs& args) {
    if (node.op != Op::Multiply && node.op != Op::AddOuter) return Expr{};
    Expander expander(builder, registers, scratch_offset);
    node.op == Op::Multiply ? expander.multiply(args) : expander.add_outer(args);
    return args[0];
  });
}

}  // namespace vicinal::lower
