#pragma once

#include "ir/type.h"
#include "support/error.h"

namespace vicinal::plan {

/// How many points each domain has in one call.
struct Extents {
  int64_t sources;
  int64_t vertices;
  int64_t edges;
  const ir::Ints& tables;

  int64_t of(ir::Domain domain) const {
    switch (domain) {
      case ir::Domain::Vertex: return vertices;
      case ir::Domain::Source: return sources;
      case ir::Domain::Edge: return edges;
      case ir::Domain::Shared: return 1;
      default: break;
    }
    ensure(table_number(domain) < std::ssize(tables), "a table has no length");
    return tables[table_number(domain)];
  }

  int64_t bytes_of(const ir::Type& type) const { return of(type.domain) * type.row_bytes(); }
};

}  // namespace vicinal::plan
