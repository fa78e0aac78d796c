// Analysis: which end of an edge a per-edge value depends on, and that value computed at the vertices.
#pragma once

#include <map>
#include <optional>

#include "ir/builder.h"

namespace vicinal::passes {

/// Guards whose condition follows from `known` are looked through: the answers hold only where it does.
class EndpointAnalysis {
 public:
  /// `Src` or `Dst`; `All` for a value that is the same on every edge; nothing if it needs the edge itself.
  std::optional<ir::Map> end_of(ir::Expr x, ir::Expr known) { return find(x, known, kMostDepth).map; }
  /// What gives `x` when it is gathered along its end.
  ir::Expr at_end(ir::Expr x, ir::Expr known) { return rebuild(x, known, find(x, known, kMostDepth).domain); }

 private:
  static constexpr int kMostDepth = 200;

  struct End {
    std::optional<ir::Map> map;
    ir::Domain domain = ir::Domain::Shared;
  };

  End find(ir::Expr x, ir::Expr known, int depth);
  End find_anew(ir::Expr x, ir::Expr known, int depth);
  ir::Expr rebuild(ir::Expr x, ir::Expr known, ir::Domain domain);

  std::map<std::pair<ir::Value, ir::Value>, End> ends_;
  std::map<std::tuple<ir::Value, ir::Value, ir::Domain>, ir::Expr> rebuilt_;
};

}  // namespace vicinal::passes
