#include "codegen/cpu/emit.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/MDBuilder.h>

#include <bit>
#include <numeric>

#include "codegen/cpu/arithmetic.h"
#include "lower/signature.h"
#include "support/error.h"

namespace vicinal::cpu {
namespace {

class Emitter : ArithmeticEmitter {
 public:
  Emitter(llvm::Module& module, const ir::Function& kernel, const Target& target)
      : ArithmeticEmitter(module, kernel, target), values_(kernel.size()) {}

  /// The body takes each array as an argument of its own, which is how LLVM learns that they do not overlap.
  void emit(const std::string& name) {
    const std::vector<Node> arrays = lower::signature_of(kernel_).arrays;
    body_ = declare(name + ".body", arrays.size() + 3, llvm::Function::InternalLinkage);
    for (unsigned index = 0; index < arrays.size() + 2; ++index) {
      // Other threads write to an exchange while this one waits at a barrier.
      if (index >= arrays.size() || arrays[index].op != Op::Exchange)
        body_->addParamAttr(index, llvm::Attribute::NoAlias);
    }
    for (const ir::Value value : kernel_.values()) {
      std::vector<llvm::Value*> args;
      for (const ir::Value arg : kernel_[value].args) args.push_back(values_[arg]);
      values_[value] = is_elementwise(kernel_[value].op) ? arithmetic(kernel_[value], args)
                                                         : machine(kernel_[value], args);
    }
    // No other kind of synchronisation is promised to wait for streaming stores.
    if (std::ranges::count(kernel_.nodes, Op::Stream, &Node::op) > 0)
      b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    b_.CreateRetVoid();

    llvm::Function* entry = declare(name, 3, llvm::Function::ExternalLinkage);
    std::vector<llvm::Value*> args;
    for (unsigned index = 0; index <= arrays.size(); ++index)
      args.push_back(entry_of(b_.getPtrTy(), entry->getArg(0), index));
    args.insert(args.end(), {entry->getArg(1), entry->getArg(2)});
    b_.CreateCall(body_, args);
    b_.CreateRetVoid();
  }

 private:
  struct Region {
    llvm::BasicBlock* exit;
    llvm::PHINode* counter = nullptr;
    llvm::Value* end = nullptr;
    llvm::Value* step = nullptr;
  };

  llvm::Function* declare(const std::string& name, size_t pointers, llvm::Function::LinkageTypes linkage) {
    auto* type =
        llvm::FunctionType::get(b_.getVoidTy(), std::vector<llvm::Type*>(pointers, b_.getPtrTy()), false);
    llvm::Function* function = llvm::Function::Create(type, linkage, name, module_);
    function->addFnAttr(llvm::Attribute::NoUnwind);
    for (const char* attribute : {"min-legal-vector-width", "prefer-vector-width"}) {
      function->addFnAttr(attribute, std::to_string(8 * target_.vector_bytes));
    }
    // Or spilled vectors would straddle cache lines.
    function->addFnAttr(
        llvm::Attribute::getWithStackAlignment(b_.getContext(), llvm::Align(target_.vector_bytes)));
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "", function));
    return function;
  }

  llvm::Value* scratch() const { return body_->getArg(body_->arg_size() - 3); }
  llvm::Value* parameter(int64_t which) {
    return entry_of(b_.getInt64Ty(), body_->getArg(body_->arg_size() - 2), which);
  }
  llvm::Value* barrier() const { return body_->getArg(body_->arg_size() - 1); }
  llvm::Value* entry_of(llvm::Type* type, llvm::Value* table, uint64_t index) {
    return b_.CreateLoad(type, b_.CreateConstGEP1_64(type, table, index));
  }

  llvm::Value* machine(const Node& node, Args x) {
    if (lower::is_passed_in(node.op)) return body_->getArg(next_array_++);
    switch (node.op) {
      case Op::Const:
        if (is_half(node.type.dtype))
          return convert(llvm::ConstantFP::get(type_of(node.type.with(DType::F32)), node.number), DType::F32,
                         node.type);
        if (is_float(node.type.dtype)) return llvm::ConstantFP::get(type_of(node.type), node.number);
        return llvm::ConstantInt::get(type_of(node.type), node.ints[0], node.type.dtype != DType::Bool);
      case Op::Iota: {
        llvm::Type* scalar = scalar_type(node.type.dtype);
        return each_lane(scalar, node.type.elements(),
                         [&](int64_t lane) { return llvm::ConstantInt::get(scalar, lane); });
      }
      case Op::Param: return parameter(node.ints[0]);
      case Op::Extent: return parameter(static_cast<int64_t>(lower::Parameter::Count) + node.ints[0]);
      case Op::Scratch: return b_.CreateConstGEP1_64(b_.getInt8Ty(), scratch(), node.ints[0]);
      case Op::Local: {
        llvm::IRBuilder<> entry(&body_->getEntryBlock(), body_->getEntryBlock().begin());
        return entry.CreateAlloca(llvm::ArrayType::get(stored_type(node.type.dtype), node.type.elements()));
      }
      case Op::Opaque: {
        llvm::Type* type = b_.getInt64Ty();
        auto* identity = llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=r,0", true);
        return b_.CreateCall(identity, {x[0]});
      }
      case Op::Splat: return b_.CreateVectorSplat(node.type.elements(), x[0]);
      case Op::Shuffle: return shuffle(x[0], x[1], {node.ints.begin(), node.ints.end()});
      case Op::Load: return load(node, x);
      case Op::Store: store(node, x); break;
      case Op::Stream: stream(node, x); break;
      case Op::Prefetch:
        // For reading, into the second level of the data cache, which has room for more misses at once.
        b_.CreateIntrinsic(b_.getVoidTy(), llvm::Intrinsic::prefetch,
                           {address(node, x, 0), b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
        break;
      case Op::Barrier:
        b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(), {b_.getInt64Ty()}, false), barrier(),
                      {parameter(static_cast<int64_t>(lower::Parameter::Members))});
        break;
      case Op::For: return open_loop(x[0], x[1], x[2]);
      case Op::If: open_region(x[0], llvm::MDBuilder(b_.getContext()).createBranchWeights(1, 1000)); break;
      case Op::End: close_region(); break;
      default: internal_error(fmt::format("`{}` was not lowered", info(node.op).name));
    }
    return nullptr;
  }

  llvm::Value* shuffle(llvm::Value* a, llvm::Value* b, const std::vector<int>& lanes) {
    const auto widened = [&](llvm::Value* x) {
      return x->getType()->isVectorTy() ? x : b_.CreateVectorSplat(1, x);
    };
    llvm::Value* result = b_.CreateShuffleVector(widened(a), widened(b), lanes);
    return lanes.size() == 1 ? lane_of(result, 0) : result;
  }

  llvm::Value* resized(llvm::Value* vector, int64_t lanes) {
    std::vector<int> picks(lanes);
    std::iota(picks.begin(), picks.end(), 0);
    return shuffle(vector, llvm::Constant::getNullValue(vector->getType()), picks);
  }

  llvm::Value* address(const Node& node, Args x, int64_t lane) {
    llvm::Type* element = stored_type(kernel_[node.args[0]].type.dtype);
    return b_.CreateGEP(element, b_.CreateGEP(element, x[0], x[1]),
                        b_.getInt64(node.ints[0] + (lane == 0 ? 0 : lane * node.ints[1])));
  }

  /// The mask for a tail of `lanes` in a whole vector, or null where plain accesses serve better.
  llvm::Value* tail_mask(const Node& node, int64_t lanes, bool target_masks) {
    const Node& array = kernel_[node.args[0]];
    const auto count = static_cast<uint64_t>(lanes);
    // A masked access would keep a local array out of registers, and could not be forwarded from a recent
    // store.
    const bool is_tensor = array.op == Op::Input || array.op == Op::Output;
    if (!target_masks || std::has_single_bit(count) || !is_tensor || bytes_of(array.type.dtype) < 4)
      return nullptr;
    return each_lane(b_.getInt1Ty(), std::bit_ceil(count),
                     [&](int64_t lane) { return b_.getInt1(lane < lanes); });
  }

  llvm::Value* load(const Node& node, Args x) {
    llvm::Type* element = stored_type(node.type.dtype);
    const int64_t lanes = node.type.elements();
    const llvm::Align unaligned(1);
    llvm::Value* result = nullptr;
    if (lanes == 1 || node.ints[1] != 1) {
      result = each_lane(element, lanes, [&](int64_t lane) {
        return b_.CreateAlignedLoad(element, address(node, x, lane), unaligned);
      });
    } else if (llvm::Value* mask = tail_mask(node, lanes, target_.masks_loads)) {
      llvm::Type* whole = mask->getType()->getWithNewType(element);
      result = resized(b_.CreateMaskedLoad(whole, address(node, x, 0), unaligned, mask,
                                           llvm::Constant::getNullValue(whole)),
                       lanes);
    } else {
      result = b_.CreateAlignedLoad(lanes_of(element, lanes), address(node, x, 0), unaligned);
    }
    return node.type.dtype == DType::Bool ? b_.CreateIsNotNull(result) : result;
  }

  void store(const Node& node, Args x) {
    const ir::Type& type = kernel_[node.args[2]].type;
    const int64_t lanes = type.elements();
    const llvm::Align unaligned(1);
    llvm::Value* value =
        type.dtype == DType::Bool ? b_.CreateZExt(x[2], lanes_of(b_.getInt8Ty(), lanes)) : x[2];
    if (lanes == 1 || node.ints[1] != 1) {
      for (int64_t lane = 0; lane < lanes; ++lane)
        b_.CreateAlignedStore(lane_of(value, lane), address(node, x, lane), unaligned);
    } else if (llvm::Value* mask = tail_mask(node, lanes, target_.masks_stores)) {
      b_.CreateMaskedStore(resized(value, std::bit_ceil<uint64_t>(lanes)), address(node, x, 0), unaligned,
                           mask);
    } else {
      b_.CreateAlignedStore(value, address(node, x, 0), unaligned);
    }
  }

  void stream(const Node& node, Args x) {
    const ir::Type& type = kernel_[node.args[2]].type;
    llvm::Value* value = b_.CreateZExtOrBitCast(x[2], lanes_of(stored_type(type.dtype), type.elements()));
    b_.CreateAlignedStore(value, address(node, x, 0), llvm::Align(type.row_bytes()))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                      llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1))));
  }

  void open_region(llvm::Value* condition, llvm::MDNode* weights) {
    auto* inside = llvm::BasicBlock::Create(b_.getContext(), "", body_);
    regions_.push_back({llvm::BasicBlock::Create(b_.getContext())});
    b_.CreateCondBr(condition, inside, regions_.back().exit, weights);
    b_.SetInsertPoint(inside);
  }

  llvm::Value* open_loop(llvm::Value* begin, llvm::Value* end, llvm::Value* step) {
    llvm::BasicBlock* before = b_.GetInsertBlock();
    open_region(b_.CreateICmpSLT(begin, end), nullptr);
    llvm::PHINode* counter = b_.CreatePHI(begin->getType(), 2);
    counter->addIncoming(begin, before);
    regions_.back() = {regions_.back().exit, counter, end, step};
    return counter;
  }

  void close_region() {
    const auto [exit, counter, end, step] = regions_.back();
    regions_.pop_back();
    if (counter != nullptr) {
      llvm::Value* next = b_.CreateNSWAdd(counter, step);
      counter->addIncoming(next, b_.GetInsertBlock());
      b_.CreateCondBr(b_.CreateICmpSLT(next, end), counter->getParent(), exit);
    } else {
      b_.CreateBr(exit);
    }
    exit->insertInto(body_);
    b_.SetInsertPoint(exit);
  }

  llvm::Function* body_ = nullptr;
  std::vector<llvm::Value*> values_;
  std::vector<Region> regions_;
  unsigned next_array_ = 0;
};

}  // namespace

void emit_kernel(llvm::Module& module, const std::string& name, const ir::Function& kernel,
                 const Target& target) {
  Emitter(module, kernel, target).emit(name);
}

}  // namespace vicinal::cpu
