#include "lower/math.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "ir/rewrite.h"

namespace vicinal::lower {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
constexpr double kLn2HighSingle = 355.0 / 512;
constexpr double kLn2LowSingle = std::numbers::ln2 - kLn2HighSingle;
constexpr double kLn2HighDouble = 2977044471.0 / 0x1p32;
constexpr double kLn2LowDouble = 1.90821492927058770002e-10;

struct Format {
  DType bits;
  int mantissa;
  int bias;
  double ln2_high;
  double ln2_low;
  /// exp is zero below the first and infinite above the second.
  double exp_lowest;
  double exp_highest;
  /// Series terms that reach full precision on the reduced ranges.
  int exp_terms;
  int log_terms;
  int softplus_terms;
};

Format format_of(Expr x) {
  if (x.type().dtype == DType::F32)
    return {DType::I32, 23, 127, kLn2HighSingle, kLn2LowSingle, -105, 89, 7, 4, 6};
  return {DType::I64, 52, 1023, kLn2HighDouble, kLn2LowDouble, -747, 710, 13, 10, 15};
}

Expr fma(Expr a, Expr b, Expr c) { return apply(Op::Fma, {a, b, c}); }
/// The same bits as a * b. AMD's processors stall on a subnormal product, but not on a subnormal
/// multiply-add.
Expr tiny_product(Expr a, Expr b) { return fma(a, b, a.like(-0.0)); }
Expr bitcast(Expr x, DType dtype) { return x.builder->add(Op::Bitcast, x.type().with(dtype), {x}); }
Expr integer_like(Expr x, uint64_t number) {
  return x.builder->integer(x.type(), static_cast<int64_t>(number));
}
Expr shift_left(Expr x, int bits) { return apply(Op::Shl, {x, x.like(bits)}); }
Expr shift_right(Expr x, int bits) { return apply(Op::Shr, {x, x.like(bits)}); }

/// The sum of `coefficient(k) x^k` for k below `terms`, by Horner's rule.
template <typename Coefficient>
Expr series(Expr x, int terms, const Coefficient& coefficient) {
  Expr sum = x.like(coefficient(terms - 1));
  for (int k = terms - 1; k-- > 0;) sum = fma(sum, x, x.like(coefficient(k)));
  return sum;
}

/// The terms of one parity, as a series in `square`.
template <typename Coefficient>
Expr alternate_terms(Expr square, int terms, int parity, const Coefficient& coefficient) {
  return series(square, (terms + 1 - parity) / 2, [&](int k) { return coefficient(2 * k + parity); });
}

/// exp(x) = (1 + fraction) * first * second. Two powers of two reach subnormal and infinite results.
struct Exponential {
  Expr fraction_over_r;
  Expr r;
  Expr first;
  Expr second;
};

Exponential exponential(Expr x) {
  const Format format = format_of(x);
  // Written so that NaN passes through.
  x = select(x < format.exp_lowest, x.like(format.exp_lowest), x);
  x = select(x > format.exp_highest, x.like(format.exp_highest), x);
  // Adding this rounds to an integer n, and leaves n plus twice the bias in the lowest bits.
  const double shifter = std::ldexp(1.5, format.mantissa) + 2 * format.bias;
  const Expr shifted = fma(x, x.like(std::numbers::log2e), x.like(shifter));
  const Expr n = shifted - shifter;
  const Expr r = fma(n, x.like(-format.ln2_low), fma(n, x.like(-format.ln2_high), x));
  const Expr both = bitcast(shifted, format.bits);
  const Expr half = shift_right(both, 1);
  const auto power = [&](Expr exponent) {
    return bitcast(shift_left(exponent, format.mantissa), x.type().dtype);
  };
  // Two short chains finish sooner than a long one.
  const auto terms = [&](int parity) {
    return alternate_terms(r * r, format.exp_terms, parity, [](int k) { return 1 / std::tgamma(k + 2); });
  };
  const Expr even = terms(0);
  return {fma(terms(1), r, even), r, power(half), power(both - half)};
}

Expr exp(Expr x) {
  const Exponential e = exponential(x);
  return tiny_product(fma(e.fraction_over_r, e.r, x.like(1)) * e.first, e.second);
}

/// exp(-r) is a ratio p(-r) / p(r) of short polynomials (Padé's), whose division merges with the sigmoid's
/// own. Beside the one, exp(-x) need not reach subnormal numbers, so a single power of two will do.
Expr sigmoid(Expr x) {
  const Format format = format_of(x);
  x = select(x < -format.exp_highest, x.like(-format.exp_highest), x);
  x = select(x > format.mantissa, x.like(format.mantissa), x);
  const double shifter = std::ldexp(1.5, format.mantissa) + format.bias;
  const Expr shifted = fma(x, x.like(-std::numbers::log2e), x.like(shifter));
  const Expr n = shifted - shifter;
  const Expr r = fma(n, x.like(format.ln2_low), fma(n, x.like(format.ln2_high), x));
  const int degree = format.exp_terms / 2;
  const auto terms = [&](int parity) {
    return alternate_terms(r * r, degree + 1, parity, [&](int k) {
      return std::tgamma(2 * degree - k + 1) * std::tgamma(degree + 1) /
             (std::tgamma(2 * degree + 1) * std::tgamma(k + 1) * std::tgamma(degree - k + 1));
    });
  };
  const Expr even = terms(0);
  const Expr odd = terms(1);
  const Expr rising = fma(odd, r, even);
  const Expr power = bitcast(shift_left(bitcast(shifted, format.bits), format.mantissa), x.type().dtype);
  return rising / fma(fma(-odd, r, even), power, rising);
}

Expr expm1(Expr x) {
  const Exponential e = exponential(x);
  const Expr fraction = e.fraction_over_r * e.r;
  const Expr power = e.first * e.second;
  // Far above zero the power alone may overflow, and the one makes no difference.
  const Expr result = select(x > 40, (fraction + 1) * e.first * e.second, fma(fraction, power, power - 1));
  return select(eq(x, x.like(0)), x, result);
}

Expr tanh(Expr x) {
  const Expr t = expm1(apply(Op::Abs, {x}) * -2);
  const Expr magnitude = -t / (t + 2);
  return select(x < 0, -magnitude, select(x > 0, magnitude, x));
}

Expr log(Expr x) {
  const Format format = format_of(x);
  const DType dtype = x.type().dtype;
  const Expr is_subnormal = x < std::ldexp(1, 1 - format.bias);
  const Expr bits = bitcast(select(is_subnormal, x * std::ldexp(1, format.mantissa), x), format.bits);
  // x = m 2^e, with m between the square roots of 1/2 and 2.
  const auto bits_of = [&](double number) {
    return integer_like(bits, dtype == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(number))
                                                  : std::bit_cast<uint64_t>(number));
  };
  const Expr lowest = bits_of(std::numbers::sqrt2 / 2);
  const Expr moved = bits + integer_like(bits, bits_of(1)->ints[0] - lowest->ints[0]);
  const Expr m = bitcast((moved & integer_like(bits, (uint64_t{1} << format.mantissa) - 1)) + lowest, dtype);
  const Expr e = cast(cast(shift_right(moved, format.mantissa), DType::I32), dtype) -
                 select(is_subnormal, x.like(format.bias + format.mantissa), x.like(format.bias));
  // log m = 2 atanh s = f - s (f - tail), which keeps the exact f apart from the small corrections.
  const Expr f = m - 1;
  const Expr s = f / (f + 2);
  const Expr tail = s * s * series(s * s, format.log_terms, [](int k) { return 2.0 / (2 * k + 3); });
  const Expr result = fma(e, x.like(format.ln2_high), fma(s, tail - f, e * format.ln2_low) + f);
  const Expr special = select(eq(x, x.like(0)), x.like(-kInfinity), select(x < 0, x.like(std::nan("")), x));
  return select((x > 0) & (x < kInfinity), result, special);
}

Expr log1p(Expr x) {
  // The quotient undoes the rounding of 1 + x.
  const Expr u = x + 1;
  return select(eq(u, x.like(1)) | eq(x, x.like(kInfinity)), x, log(u) * (x / (u - 1)));
}

/// max(x, 0) + log(1 + t), where t is at most one and so needs no reduction of its range.
Expr softplus(Expr x) {
  const Expr t = apply(Op::Exp, {-apply(Op::Abs, {x})});
  // log(1 + t) = 2 atanh(w / 2)
  const Expr w = t / fma(t, x.like(0.5), x.like(1));
  const Expr tail = series(w * w, format_of(x).softplus_terms,
                           [](int k) { return std::ldexp(0.25, -2 * k) / (2 * k + 3); });
  return select(x > 0, x, x.like(0)) + fma(w * w * w, tail, w);
}

/// sin(|x| + 2π `phase`), for float32 of any size and without a branch. It works in float64, and in turns.
Expr sine(Expr x, double phase) {
  // 1 / 2π in parts of 29 bits, whose products with x are exact. So whole turns drop out without error.
  constexpr std::array kParts{0x1.45f306dp-3,  0x1.9391054p-32,  0x1.4fe13abp-61,
                              0x1.d1f534dp-90, 0x1.b81b6c5p-119, 0x1.5993c439041fep-150};
  constexpr int kTerms = 7;
  const auto fraction = [](Expr turns) { return turns - apply(Op::Floor, {turns}); };
  const Expr angle = cast(apply(Op::Abs, {x}), DType::F64);
  Exprs parts;
  for (const double part : kParts) parts.push_back(fraction(angle * part));
  const Expr turns = std::accumulate(parts.begin() + 1, parts.end(), parts[0]);
  const Expr half_turns = apply(Op::Floor, {fma(turns, angle.like(2), angle.like(2 * phase + 0.5))});
  // Summed again from the nearest zero of the function, so that what cancels does so before any rounding.
  const Expr rest =
      std::accumulate(parts.begin(), parts.end(), fma(half_turns, angle.like(-0.5), angle.like(phase)));
  const Expr sign = fma(fraction(half_turns * 0.5), angle.like(-4), angle.like(1));
  const Expr quotient = series(rest * rest, kTerms, [](int k) {
    return std::pow(-1, k) * std::pow(2 * std::numbers::pi, 2 * k + 1) / std::tgamma(2 * k + 2);
  });
  return cast(sign * rest * quotient, DType::F32);
}

Expr sin(Expr x) {
  const Expr magnitude = sine(x, 0);
  return select(x < 0, -magnitude, select(eq(x, x.like(0)), x, magnitude));
}

/// For float32. Each polynomial is a weighted minimax fit, whose own error in the result is about 1e-9.
Expr erf(Expr x) {
  // erf(x) / x in x², up to 1, with the leading one taken out.
  constexpr std::array kNear{0.12837917,    -0.376126258,    0.112835851,  -0.0268538119,
                             0.00518832756, -0.000801019252, 7.8538577e-05};
  // log(1 - erf x) in x - 1, from 1 to 4, where erf has become one.
  constexpr std::array kFar{-1.84960552,   -2.63896682,    -0.843118336,  -0.0415006904,
                            0.00989089588, -0.00182616638, 0.000185574894};
  const Expr magnitude = apply(Op::Abs, {x});
  const Expr near = fma(series(x * x, kNear.size(), [&](int k) { return kNear.at(k); }), x, x);
  const Expr beyond = select(magnitude < 4, magnitude - 1, x.like(3));
  const Expr far = 1 - exp(series(beyond, kFar.size(), [&](int k) { return kFar.at(k); }));
  return select(magnitude > 1, select(x < 0, -far, far), near);
}

/// A bijection in which every input bit flips about half of the output bits (SplitMix64's finaliser).
Expr mix64(Expr x) {
  x = (x ^ shift_right(x, 30)) * integer_like(x, 0xbf58476d1ce4e5b9);
  x = (x ^ shift_right(x, 27)) * integer_like(x, 0x94d049bb133111eb);
  return x ^ shift_right(x, 31);
}

/// One strong hash for the row, then a cheap one for each element (MurmurHash3's finaliser, keyed twice).
Expr uniform(const Node& node, Expr seed, Expr id) {
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
  const Shape& shape = node.type.shape;
  const Expr stream = mix64(seed + integer_like(seed, kGolden * static_cast<uint64_t>(node.ints[0] + 1)));
  const Expr key = mix64(stream + id * integer_like(id, kGolden));
  const auto word = [&](Expr x) { return broadcast(cast(x, DType::I32), shape); };
  const Expr element = seed.builder->add(Op::Iota, {DType::I32, shape});
  Expr x = word(key) + element * integer_like(element, kGolden >> 32U);
  x = (x ^ shift_right(x, 16)) * integer_like(x, 0x85ebca6b);
  x = (x ^ shift_right(x, 13) ^ word(shift_right(key, 32))) * integer_like(x, 0xc2b2ae35);
  return cast(shift_right(x, 8), node.type.dtype) * std::ldexp(1, -24);
}

/// The tail of an exponential is subnormal for a while, and so are multiples of it.
Function respell_tiny_products(const Function& function) {
  Rewriter rewriter(function);
  std::vector<bool> is_tiny(function.size());
  for (const Value value : function.values()) {
    const Op op = function[value].op;
    const bool keeps_scale = op == Op::Mul || op == Op::Neg || op == Op::Select || is_view(op);
    is_tiny[value] =
        op == Op::Exp ||
        (keeps_scale && std::ranges::any_of(function[value].args, [&](Value arg) { return is_tiny[arg]; }));
    rewriter.replace(value, [&](const Node& node, const Exprs& args) {
      return op == Op::Mul && is_tiny[value] ? tiny_product(args[0], args[1])
                                             : rewriter.builder().copy(node, args);
    });
  }
  return rewriter.finish();
}

}  // namespace

Function expand_beyond_libm(const Function& function) {
  return rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    if (node.op == Op::Sigmoid) return 1 / (apply(Op::Exp, {-args[0]}) + 1);
    if (node.op == Op::Softplus) return softplus(args[0]);
    return node.op == Op::Random ? uniform(node, args[0], args[1]) : Expr{};
  });
}

Function expand_math(const Function& function) {
  const Function with_sigmoids = rewrite(function, [](Builder&, const Node& node, const Exprs& args) {
    return node.op == Op::Sigmoid ? sigmoid(args[0]) : Expr{};
  });
  const Function composed = respell_tiny_products(expand_beyond_libm(with_sigmoids));
  return rewrite(composed, [](Builder&, const Node& node, const Exprs& args) -> Expr {
    switch (node.op) {
      case Op::Exp: return exp(args[0]);
      case Op::Expm1: return expm1(args[0]);
      case Op::Tanh: return tanh(args[0]);
      case Op::Erf: return node.type.dtype == DType::F32 ? erf(args[0]) : Expr{};
      case Op::Sin: return node.type.dtype == DType::F32 ? sin(args[0]) : Expr{};
      case Op::Cos: return node.type.dtype == DType::F32 ? sine(args[0], 0.25) : Expr{};
      case Op::Log: return log(args[0]);
      case Op::Log1p: return log1p(args[0]);
      default: return {};
    }
  });
}

}  // namespace vicinal::lower
