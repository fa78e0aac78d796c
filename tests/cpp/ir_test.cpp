#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/error.h"

namespace vicinal::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Text, KeepsEveryBitOfAConstant) {
  const std::string text =
      "%0 = const {0.1} : f32\n"
      "%1 = const {0.30000000000000004} : f64[2]@edge\n"
      "%2 = const {-inf} : f32\n"
      "%3 = const {-0} : f32\n"
      "%4 = const {-9223372036854775808} : i64\n"
      "return %0, %1, %2, %3, %4\n";
  EXPECT_EQ(to_string(parse(text)), text);
}

TEST(Text, NamesTheLineAndTheFault) {
  const std::string first = "%x = input {0} : f32[2]\n";
  for (const auto& [line, fault] : std::vector<std::pair<std::string, std::string>>{
           {"%y = frobnicate %x : f32[2]", "unknown word 'frobnicate'"},
           {"%y = neg %z : f32[2]", "%z is not defined"},
           {"%x = neg %x : f32[2]", "%x is defined twice"},
           {"%y = neg %x : f32[3]", "breaks its type rule"},
           {"%y = add %x : f32[2]", "wrong number of arguments"},
           {"%y = slice %x {0, 2} : f32[1]", "breaks its type rule"},
           {"%y = slice %x {0, 1 : f32[1]", "expected '}'"},
           {"%y = neg %x : f32[2", "bad number"}}) {
    const std::string text = first + line;
    EXPECT_THAT([&] { parse(text); },
                ThrowsMessage<std::invalid_argument>(AllOf(HasSubstr("line 2"), HasSubstr(fault))));
  }
}

TEST(Verify, RefusesAMapBetweenTheWrongDomains) {
  const Function function = parse("%x = input {0} : f32@source\n%y = gather dst %x : f32@edge");
  EXPECT_THAT([&] { verify_graph(function); }, ThrowsMessage<InternalError>(HasSubstr("wrong map")));
}

TEST(Verify, KeepsTheLevelsApart) {
  EXPECT_THROW(verify_graph(parse("%x = param {0} : i64")), InternalError);
  EXPECT_THROW(verify_loops(parse("%x = input {0} : f32@edge")), InternalError);
}

TEST(Verify, RefusesAValueOutsideItsRegion) {
  const std::string loop = "%n = param {0} : i64\n%i = for %n, %n, %n : i64\n%s = reduce_sum all %i : i64\n";
  verify_loops(parse(loop + "end\n%t = neg %s : i64"));
  EXPECT_THROW(verify_loops(parse(loop + "end\n%t = neg %i : i64")), InternalError);
  EXPECT_THROW(verify_loops(parse(loop + "%t = neg %s : i64\nend")), InternalError);
  EXPECT_THROW(verify_loops(parse(loop)), InternalError);
}

TEST(Builder, MergesEqualNodesOnlyWithinTheirScope) {
  Builder builder;
  const Expr n = builder.add(Op::Param, {DType::I64}, {}, {0});
  const Expr outside = n + 1;
  builder.add(Op::For, {DType::I64}, {n, n, n});
  EXPECT_EQ((1 + n).id, outside.id);
  const Expr inside = n * n;
  builder.add(Op::End, {});
  EXPECT_NE((n * n).id, inside.id);
}

}  // namespace
}  // namespace vicinal::ir
