#include "codegen/cuda/emit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/cuda/scalars.h"
#include "lower/gpu/spread.h"
#include "support/error.h"

namespace vicinal::cuda {
namespace {

using namespace ir;
using lower::Parameter;

constexpr std::string_view kPrelude =
#include "codegen/cuda/prelude.cu.inc"
    ;

bool is_given(const Node& node) {
  return node.op == Op::Extent ||
         (node.op == Op::Param && node.ints[0] != static_cast<int64_t>(Parameter::Thread));
}

class Emitter {
 public:
  explicit Emitter(const lower::gpu::Distributed& distributed)
      : kernel_(distributed.kernel), lanes_(distributed.lanes) {}

  std::string emit(const std::string& name) {
    std::vector<std::string> arrays;
    std::vector<std::string> scalars;
    line("const long long thread = blockIdx.x * (long long)blockDim.x + threadIdx.x;");
    if (lanes_ <= lower::gpu::kWarpLanes) {
      line("const unsigned group = {:#x}u << (threadIdx.x & {});", (uint64_t{1} << lanes_) - 1,
           lower::gpu::kWarpLanes - lanes_);
    }
    line("scratch += thread / {} * {}LL;", lanes_, scratch_stride(kernel_));
    for (const Value value : kernel_.values()) {
      const Node& node = kernel_[value];
      if (lower::is_passed_in(node.op)) {
        arrays.push_back(declare_array(value));
      } else if (is_given(node)) {
        scalars.push_back("long long " + name_of(value));
      } else if (node.op != Op::Const) {
        statement(value);
      }
    }
    arrays.emplace_back("char* scratch");
    arrays.insert(arrays.end(), scalars.begin(), scalars.end());
    // Without the second bound, the assembler would spill a few registers to fit more blocks.
    return fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {}) {{\n{}}}\n",
                       kBlockThreads, name, fmt::join(arrays, ",\n    "), body_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_ += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  std::string name_of(Value value) const {
    const Node& node = kernel_[value];
    if (node.op == Op::Const) return spell_constant(node);
    return fmt::format("{}{}", node.op == Op::Input || has(node.op, kMemory) ? info(node.op).name : "v",
                       value);
  }

  std::string element_type(Value array) const { return spell_type({kernel_[array].type.dtype}); }

  std::string declare_array(Value array) const {
    const bool is_written = std::ranges::any_of(
        kernel_.nodes, [&](const Node& node) { return node.op == Op::Store && node.args[0] == array; });
    // Other lanes write to an exchange while this one waits at a barrier.
    return fmt::format("{}{}* {}{}", is_written ? "" : "const ", element_type(array),
                       kernel_[array].op == Op::Exchange ? "" : "__restrict__ ", name_of(array));
  }

  std::string place_of(const Node& access, const Type& type) const {
    std::string element = fmt::format("{}[{}{}]", name_of(access.args[0]), name_of(access.args[1]),
                                      access.ints[0] == 0 ? "" : fmt::format(" + {}", access.ints[0]));
    if (type.shape.empty()) return element;
    return fmt::format("*({}{}*)&{}", access.op == Op::Load ? "const " : "", spell_type(type), element);
  }

  void statement(Value value) {
    const Node& node = kernel_[value];
    std::vector<std::string> args;
    for (const Value arg : node.args) args.push_back(name_of(arg));
    switch (node.op) {
      case Op::Local: line("{} {}[{}];", element_type(value), name_of(value), node.type.elements()); break;
      case Op::Scratch:
        line("{0}* const {1} = ({0}*)(scratch + {2});", element_type(value), name_of(value), node.ints[0]);
        break;
      case Op::Store: line("{} = {};", place_of(node, kernel_[node.args[2]].type), args[2]); break;
      case Op::Barrier: line("__syncwarp(group);"); break;
      case Op::Continue: line("continue;"); break;
      case Op::For:
        line("#pragma unroll 1");
        line("for (long long {0} = {1}; {0} < {2}; {0} += {3}) {{", name_of(value), args[0], args[1],
             args[2]);
        ++depth_;
        break;
      case Op::If:
        line("if ({}) {{", args[0]);
        ++depth_;
        break;
      case Op::End:
        --depth_;
        line("}}");
        break;
      default: line("const {} {} = {};", spell_type(node.type), name_of(value), expression(node, args));
    }
  }

  std::string expression(const Node& node, const std::vector<std::string>& args) const {
    if (is_elementwise(node.op)) return spell_arithmetic(kernel_, node, args);
    switch (node.op) {
      case Op::Param: return "thread";
      case Op::Load: return place_of(node, node.type);
      case Op::Pack: return fmt::format("{{{{{}}}}}", fmt::join(args, ", "));
      case Op::Shuffle: return fmt::format("{}.at[{}]", args[0], node.ints[0]);
      case Op::FromLane:
        return fmt::format("__shfl_sync(group, {}{}, {}, {})", bytes_of(node.type.dtype) < 4 ? "(int)" : "",
                           args[0], args[1], lanes_);
      default: internal_error(fmt::format("`{}` was not lowered", info(node.op).name));
    }
  }

  const Function& kernel_;
  int64_t lanes_;
  std::string body_;
  size_t depth_ = 1;
};

}  // namespace

int64_t scratch_stride(const Function& kernel) {
  constexpr int64_t kAlignment = lower::gpu::kVectorBytes;
  return (lower::signature_of(kernel).scratch_bytes + kAlignment - 1) / kAlignment * kAlignment;
}

std::vector<Node> scalars_of(const Function& kernel) {
  std::vector<Node> scalars;
  std::ranges::copy_if(kernel.nodes, std::back_inserter(scalars), is_given);
  return scalars;
}

std::string emit_source(std::span<const lower::gpu::Distributed> kernels) {
  std::string source(kPrelude);
  for (size_t index = 0; index < kernels.size(); ++index)
    source += Emitter(kernels[index]).emit(kernel_name(index));
  return source;
}

}  // namespace vicinal::cuda
