// The type of a value: what its elements are, the shape of one row, and which index space has a row each.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vicinal::ir {

/// `Void` is the type of a statement in the loop IR.
enum class DType : uint8_t { Void, Bool, I32, I64, F16, BF16, F32, F64 };
inline constexpr std::array<std::string_view, 8> kDTypeNames{"void", "bool", "i32", "i64",
                                                             "f16",  "bf16", "f32", "f64"};

constexpr bool is_float(DType dtype) { return dtype >= DType::F16; }
constexpr bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
constexpr bool is_integer(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }
constexpr int64_t bytes_of(DType dtype) {
  constexpr std::array<int64_t, kDTypeNames.size()> kBytes{0, 1, 4, 8, 2, 2, 4, 8};
  return kBytes.at(static_cast<size_t>(dtype));
}

/// An index space whose extent is known only at run time.
enum class Domain : uint8_t {
  Shared,  ///< a single point; also the domain of every value in the loop IR
  Vertex,  ///< the vertices; on a bipartite graph, the destinations
  Source,  ///< the sources of a bipartite graph
  Edge,
  Table,  ///< the rows of a tensor that is looked up; the first of `kMaxTables`
};
inline constexpr int kMaxTables = 200;
constexpr bool is_table(Domain domain) { return domain >= Domain::Table; }
constexpr Domain table(int number) { return static_cast<Domain>(static_cast<int>(Domain::Table) + number); }
constexpr int table_number(Domain domain) {
  return static_cast<int>(domain) - static_cast<int>(Domain::Table);
}
inline constexpr std::array<std::string_view, 5> kDomainNames{"shared", "vertex", "source", "edge", "table"};

/// A function from one domain to another, along which values are gathered or reduced.
enum class Map : uint8_t {
  None,
  Src,  ///< from an edge to its source
  Dst,  ///< from an edge to its destination
  All,  ///< from any domain to the shared point
  Key,  ///< to the row of a table that the node's last argument, an i64, names; clamped to the table
};
inline constexpr std::array<std::string_view, 5> kMapNames{"", "src", "dst", "all", "key"};

constexpr bool is_endpoint(Map map) { return map == Map::Src || map == Map::Dst; }
constexpr Map opposite(Map map) { return map == Map::Src ? Map::Dst : Map::Src; }

constexpr std::string_view name_of(DType dtype) { return kDTypeNames.at(static_cast<size_t>(dtype)); }
std::string name_of(Domain domain);
constexpr std::string_view name_of(Map map) { return kMapNames.at(static_cast<size_t>(map)); }

using Ints = std::vector<int64_t>;
using Shape = Ints;

int64_t elements_of(const Shape& shape);
/// Row-major strides, in elements.
Ints strides_of(const Shape& shape);

struct Type {
  DType dtype = DType::Void;
  Shape shape{};
  Domain domain = Domain::Shared;

  int64_t elements() const { return elements_of(shape); }
  int64_t row_bytes() const { return elements() * bytes_of(dtype); }
  Type with(DType other) const { return {other, shape, domain}; }
  Type with(Shape other) const { return {dtype, std::move(other), domain}; }
  Type with(Domain other) const { return {dtype, shape, other}; }
  bool operator==(const Type&) const = default;
};

/// As in the text form: `f32[8,16]@edge`, `i64@vertex`, `f64`.
std::string to_string(const Type& type);

}  // namespace vicinal::ir
