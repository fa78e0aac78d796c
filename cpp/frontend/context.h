// The state of one trace: the IR so far, and where in the kernel's control flow the evaluator stands.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "frontend/diagnostics.h"
#include "frontend/trace.h"
#include "frontend/value.h"

namespace vicinal::frontend {

/// The innermost loop over the vertex's edges; all zero outside one.
struct Loop {
  Time id = 0;
  Map map = Map::None;
  int depth = 0;
};

/// One way through the run-time branches so far.
struct Route {
  /// A 0-d boolean that holds where Python would have come this way; null for everywhere.
  Expr path{};
  /// When each piece of storage was last written in place.
  std::map<Time, Time> writes{};
};

class Context {
 public:
  Context(Host& host, const KernelCall& kernel, DType widest_float)
      : host(host), kernel(kernel), widest_float(widest_float) {}

  Host& host;
  const KernelCall& kernel;
  ir::Builder builder;
  std::vector<Input> inputs;
  std::vector<Fault> faults;
  /// For each fault, how many points meet it.
  Exprs fault_counts;
  /// Where the evaluator stands, then the calls that led there.
  std::function<std::vector<ir::Span>()> backtrace;
  /// Among the caller's tensors that were read so far, and at least float32.
  DType widest_float;
  Loop loop;
  Route route;

  /// Where Python would run the current line once for each point.
  Domain domain() const { return kernel.per_edge || loop.id != 0 ? Domain::Edge : Domain::Vertex; }
  /// Where `map` sends an edge.
  Domain target_of(Map map) const {
    return map == Map::Src && kernel.bipartite ? Domain::Source : Domain::Vertex;
  }
  Time tick() { return ++clock_; }
  int64_t next_random_site() { return random_sites_++; }

  /// The one slot for this object in this domain.
  Expr input(Input::Kind kind, Object object, const Type& type);
  /// A caller's tensor in a domain of its own, with a point for each of its rows.
  Expr table(const HostTensor& tensor);
  /// `x` as the points of `domain` see it, which must be no coarser than its own.
  Expr lift(Expr x, Domain domain);
  /// Both conditions, of which either may be null.
  Expr both(Expr a, Expr b);
  /// Makes the call raise if any element of `bad` is true at a point where Python would have come this way.
  void raise_if(Expr bad, Fault::Kind kind, std::string_view message);

  /// Refuses a tensor that belongs to another loop's edge, or that was overwritten along `along`.
  void check(const Tensor& tensor, const Route& along);
  /// Whether any name for its memory was checked at or after `time`.
  bool was_read_since(const Tensor& tensor, Time time);
  void check_loop(Time owner) const;
  /// `tensor` as an operand here. Python would not compute with it at a vertex without edges or on a
  /// branch not taken, so it is gathered and guarded first, which keeps NaN there out of its gradient.
  Tensor admit(Tensor tensor);
  /// Marks a new result as made here, in storage of its own.
  Tensor stamp(Tensor result);
  /// `result` as the new contents of `target`. Every other name for that memory becomes unusable.
  Tensor overwrite(const Tensor& target, Expr result);

  template <typename T>
  T* make(T value) {
    return static_cast<T*>(arena_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }
  Collection* collect(Collection::Kind kind, Values items, Values keys = {});
  Collection* tuple(Values items) { return collect(Collection::Kind::Tuple, std::move(items)); }

  /// Held during each step that may recurse, to bound both the stack and the time.
  class Step {
   public:
    explicit Step(Context& context);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() { --context_.depth_; }

   private:
    Context& context_;
  };

 private:
  Time clock_ = kCallerStorage;
  std::map<Time, Time> last_reads_;
  int64_t random_sites_ = 0;
  int64_t steps_ = 0;
  int depth_ = 0;
  std::vector<std::shared_ptr<void>> arena_;
};

/// The coarsest domain that sees both.
inline Domain finer(Domain a, Domain b) { return std::max(a, b); }

/// Refuse what exceeds the limits.
void check_shape(const Shape& shape);
void check_items(int64_t count);

}  // namespace vicinal::frontend
