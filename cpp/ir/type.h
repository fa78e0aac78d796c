// The type of a value: what its elements are, the shape of one row, and which index space has a row each.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vicinal::ir {

/// `Void` is the type of a statement in the loop IR.
enum class DType : uint8_t { Void, Bool, I32, I64, F32, F64 };
inline constexpr std::array<std::string_view, 6> kDTypeNames{"void", "bool", "i32", "i64", "f32", "f64"};

constexpr bool is_float(DType dtype) { return dtype == DType::F32 || dtype == DType::F64; }
constexpr bool is_integer(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }
constexpr int64_t bytes_of(DType dtype) {
  constexpr std::array<int64_t, kDTypeNames.size()> kBytes{0, 1, 4, 8, 4, 8};
  return kBytes.at(static_cast<size_t>(dtype));
}

/// An index space whose extent is known only at run time.
enum class Domain : uint8_t {
  Shared,  ///< a single point; also the domain of every value in the loop IR
  Vertex,  ///< the vertices; on a bipartite graph, the destinations
  Source,  ///< the sources of a bipartite graph
  Edge,
};
inline constexpr std::array<std::string_view, 4> kDomainNames{"shared", "vertex", "source", "edge"};

/// A function from one domain to another, along which values are gathered or reduced.
enum class Map : uint8_t {
  None,
  Src,  ///< from an edge to its source
  Dst,  ///< from an edge to its destination
  All,  ///< from any domain to the shared point
};
inline constexpr std::array<std::string_view, 4> kMapNames{"", "src", "dst", "all"};

constexpr Map opposite(Map map) { return map == Map::Src ? Map::Dst : Map::Src; }

constexpr std::string_view name_of(DType dtype) { return kDTypeNames.at(static_cast<size_t>(dtype)); }
constexpr std::string_view name_of(Domain domain) { return kDomainNames.at(static_cast<size_t>(domain)); }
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
