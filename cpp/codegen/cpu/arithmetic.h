// Spells the loop IR's types and elementwise operations in LLVM IR.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <span>

#include "codegen/cpu/target.h"
#include "ir/function.h"
#include "support/error.h"

namespace vicinal::cpu {

class ArithmeticEmitter {
 protected:
  using Args = std::span<llvm::Value* const>;
  using DType = ir::DType;
  using Node = ir::Node;
  using Op = ir::Op;

  ArithmeticEmitter(llvm::Module& module, const ir::Function& kernel, const Target& target)
      : module_(module), kernel_(kernel), target_(target), b_(module.getContext()) {}

  llvm::Type* scalar_type(DType dtype) {
    if (dtype == DType::F16) return b_.getHalfTy();
    // A bfloat16 is only ever converted, which takes integer instructions alone.
    if (is_float(dtype) && !is_half(dtype)) return dtype == DType::F32 ? b_.getFloatTy() : b_.getDoubleTy();
    return b_.getIntNTy(dtype == DType::Bool ? 1 : 8 * bytes_of(dtype));
  }
  llvm::Type* stored_type(DType dtype) { return dtype == DType::Bool ? b_.getInt8Ty() : scalar_type(dtype); }
  static llvm::Type* lanes_of(llvm::Type* scalar, int64_t lanes) {
    return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
  }
  llvm::Type* type_of(const ir::Type& type) { return lanes_of(scalar_type(type.dtype), type.elements()); }

  /// The vector of `make(lane)` for each lane.
  template <typename Make>
  llvm::Value* each_lane(llvm::Type* scalar, int64_t lanes, const Make& make) {
    if (lanes == 1) return make(0);
    llvm::Value* vector = llvm::PoisonValue::get(lanes_of(scalar, lanes));
    for (int64_t lane = 0; lane < lanes; ++lane) vector = b_.CreateInsertElement(vector, make(lane), lane);
    return vector;
  }
  llvm::Value* lane_of(llvm::Value* x, int64_t lane) {
    return x->getType()->isVectorTy() ? b_.CreateExtractElement(x, lane) : x;
  }

  llvm::Value* arithmetic(const Node& node, Args x) {
    const DType from = kernel_[node.args.back()].type.dtype;
    const bool real = is_float(from);
    const auto binary = [&](llvm::Instruction::BinaryOps if_real, llvm::Instruction::BinaryOps otherwise) {
      return b_.CreateBinOp(real ? if_real : otherwise, x[0], x[1]);
    };
    using Cmp = llvm::CmpInst;
    const auto compare = [&](Cmp::Predicate if_real, Cmp::Predicate otherwise) {
      if (!real && from == DType::Bool && Cmp::isSigned(otherwise))
        otherwise = llvm::ICmpInst::getUnsignedPredicate(otherwise);
      return b_.CreateCmp(real ? if_real : otherwise, x[0], x[1]);
    };
    const auto extreme = [&](llvm::Value* first_wins) {
      llvm::Value* winner = select(first_wins, x[0], x[1]);
      return real ? select(b_.CreateFCmpUNO(x[0], x[0]), x[0], winner) : winner;
    };
    using Ins = llvm::Instruction;
    switch (node.op) {
      case Op::Neg: return real ? b_.CreateFNeg(x[0]) : b_.CreateNeg(x[0]);
      case Op::Abs:
        return real ? b_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x[0])
                    : b_.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x[0], b_.getFalse());
      case Op::Floor: return b_.CreateUnaryIntrinsic(llvm::Intrinsic::floor, x[0]);
      case Op::Sqrt: return b_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x[0]);
      case Op::Add: return binary(Ins::FAdd, Ins::Add);
      case Op::Sub: return binary(Ins::FSub, Ins::Sub);
      case Op::Mul: return binary(Ins::FMul, Ins::Mul);
      case Op::Div: return real ? b_.CreateFDiv(x[0], x[1]) : divide(x[0], x[1]);
      case Op::Fma:
        if (!target_.has_fma) return b_.CreateFAdd(b_.CreateFMul(x[0], x[1]), x[2]);
        return b_.CreateIntrinsic(x[0]->getType(), llvm::Intrinsic::fma, {x[0], x[1], x[2]});
      case Op::Min: return extreme(compare(Cmp::FCMP_OLT, Cmp::ICMP_SLT));
      case Op::Max: return extreme(compare(Cmp::FCMP_OGT, Cmp::ICMP_SGT));
      case Op::Not: return b_.CreateNot(x[0]);
      case Op::And: return b_.CreateAnd(x[0], x[1]);
      case Op::Or: return b_.CreateOr(x[0], x[1]);
      case Op::Xor: return b_.CreateXor(x[0], x[1]);
      case Op::Shl: return b_.CreateShl(x[0], x[1]);
      case Op::Shr: return b_.CreateLShr(x[0], x[1]);
      case Op::Lt: return compare(Cmp::FCMP_OLT, Cmp::ICMP_SLT);
      case Op::Le: return compare(Cmp::FCMP_OLE, Cmp::ICMP_SLE);
      case Op::Eq: return compare(Cmp::FCMP_OEQ, Cmp::ICMP_EQ);
      case Op::Ne: return compare(Cmp::FCMP_UNE, Cmp::ICMP_NE);
      case Op::Select: return select(x[0], x[1], x[2]);
      case Op::Bitcast: return b_.CreateBitCast(x[0], type_of(node.type));
      case Op::Cast: return convert(x[0], from, node.type);
      default: return call_libm(node, x);
    }
  }

  /// A choice between scalars would become a branch, which data makes hard to foresee.
  llvm::Value* select(llvm::Value* condition, llvm::Value* a, llvm::Value* b) {
    if (a->getType()->isFloatTy() || a->getType()->isDoubleTy())
      return lane_of(b_.CreateSelect(as_mask(condition), as_vector(a), as_vector(b)), 0);
    llvm::Value* result = b_.CreateSelect(condition, a, b);
    if (auto* instruction = llvm::dyn_cast<llvm::SelectInst>(result))
      instruction->setMetadata(llvm::LLVMContext::MD_unpredictable, llvm::MDNode::get(b_.getContext(), {}));
    return result;
  }

  llvm::Value* as_vector(llvm::Value* scalar) {
    return b_.CreateInsertElement(llvm::PoisonValue::get(lanes_of(scalar->getType(), 2)), scalar,
                                  uint64_t{0});
  }

  /// `condition` again, without leaving the vector registers where it compares floats.
  llvm::Value* as_mask(llvm::Value* condition, int depth = 4) {
    if (auto* comparison = llvm::dyn_cast<llvm::FCmpInst>(condition)) {
      return b_.CreateFCmp(comparison->getPredicate(), as_vector(comparison->getOperand(0)),
                           as_vector(comparison->getOperand(1)));
    }
    auto* logic = llvm::dyn_cast<llvm::BinaryOperator>(condition);
    if (logic == nullptr || depth == 0) return b_.CreateVectorSplat(2, condition);
    llvm::Value* left = as_mask(logic->getOperand(0), depth - 1);
    return b_.CreateBinOp(logic->getOpcode(), left, as_mask(logic->getOperand(1), depth - 1));
  }

  /// The two divisors that can make the instruction trap never reach it.
  llvm::Value* divide(llvm::Value* a, llvm::Value* b) {
    llvm::Value* one = llvm::ConstantInt::get(b->getType(), 1);
    llvm::Value* is_own_inverse =
        b_.CreateICmpULE(b_.CreateAdd(b, one), llvm::ConstantInt::get(b->getType(), 2));
    return b_.CreateSelect(is_own_inverse, b_.CreateMul(a, b),
                           b_.CreateSDiv(a, b_.CreateSelect(is_own_inverse, one, b)));
  }

  /// From float32, to the nearest and on a tie the even one.
  llvm::Value* round_to_bfloat(llvm::Value* x, const ir::Type& to) {
    llvm::Value* bits = b_.CreateBitCast(x, type_of(to.with(DType::I32)));
    const auto number = [&](uint64_t value) { return llvm::ConstantInt::get(bits->getType(), value); };
    llvm::Value* half = b_.CreateAdd(b_.CreateAnd(b_.CreateLShr(bits, 16), 1), number(0x7fff));
    return b_.CreateTrunc(
        b_.CreateSelect(b_.CreateFCmpUNO(x, x), number(0x7fc0), b_.CreateLShr(b_.CreateAdd(bits, half), 16)),
        type_of(to));
  }

  llvm::Value* convert(llvm::Value* x, DType from, const ir::Type& to) {
    if (to.dtype == DType::BF16) return round_to_bfloat(x, to);
    if (from == DType::BF16)
      return b_.CreateBitCast(b_.CreateShl(b_.CreateZExt(x, type_of(to.with(DType::I32))), 16), type_of(to));
    llvm::Value* zero = llvm::Constant::getNullValue(x->getType());
    if (to.dtype == DType::Bool) return is_float(from) ? b_.CreateFCmpUNE(x, zero) : b_.CreateICmpNE(x, zero);
    llvm::Value* result = b_.CreateCast(
        llvm::CastInst::getCastOpcode(x, from != DType::Bool, type_of(to), true), x, type_of(to));
    // A float that no integer can hold gives some integer, as in PyTorch, and not undefined behaviour.
    return is_float(from) && !is_float(to.dtype) ? b_.CreateFreeze(result) : result;
  }

  /// The functions that `expand_math` leaves have the C library's names.
  llvm::Value* call_libm(const Node& node, Args x) {
    ensure(info(node.op).rule == ir::Rule::Float, "an operation was not lowered");
    llvm::Type* scalar = scalar_type(node.type.dtype);
    const std::string name = std::string(info(node.op).name) + (node.type.dtype == DType::F32 ? "f" : "");
    const llvm::FunctionCallee callee = module_.getOrInsertFunction(
        name, llvm::FunctionType::get(scalar, std::vector(x.size(), scalar), false));
    return each_lane(scalar, node.type.elements(), [&](int64_t lane) {
      std::vector<llvm::Value*> args;
      for (llvm::Value* arg : x) args.push_back(lane_of(arg, lane));
      return b_.CreateCall(callee, args);
    });
  }

  llvm::Module& module_;
  const ir::Function& kernel_;
  const Target& target_;
  llvm::IRBuilder<> b_;
};

}  // namespace vicinal::cpu
