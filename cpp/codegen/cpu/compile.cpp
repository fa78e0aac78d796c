#include "codegen/cpu/compile.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/BLAKE3.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/machine.h"

namespace vicinal::cpu {
namespace {

// The loops arrive unrolled and vectorised, so LLVM has only to put local arrays in registers and tidy up.
// Its full pipeline takes several times as long, and turns broadcasts from memory into slower shuffles.
constexpr std::string_view kPipeline =
    "function(sroa,early-cse,simplifycfg,loop-mssa(licm),instsimplify,adce)";

class Compilation {
 public:
  Compilation(const std::vector<ir::Function>& kernels, const Target& target)
      : machine_(make_machine(target)) {
    module_.setDataLayout(machine_->createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
    module_.setTargetTriple(machine_->getTargetTriple());
#else
    module_.setTargetTriple(machine_->getTargetTriple().str());
#endif
    for (size_t index = 0; index < kernels.size(); ++index)
      emit_kernel(module_, kernel_name(index), kernels[index], target);
  }

  std::string text() const {
    std::string text;
    llvm::raw_string_ostream(text) << module_;
    return text;
  }

  void optimize() {
    std::string faults;
    llvm::raw_string_ostream stream(faults);
    if (llvm::verifyModule(module_, &stream)) internal_error(faults);
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager call_graph;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine_.get());
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(call_graph);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, call_graph, modules);
    llvm::ModulePassManager passes;
    checked(builder.parsePassPipeline(passes, kPipeline));
    passes.run(module_, modules);
  }

  std::string generate(llvm::CodeGenFileType type) {
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    llvm::legacy::PassManager passes;
    ensure(!machine_->addPassesToEmitFile(passes, stream, nullptr, type),
           "LLVM cannot emit code for this machine");
    passes.run(module_);
    return std::string(bytes);
  }

 private:
  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::LLVMContext context_;
  llvm::Module module_{"vicinal", context_};
};

}  // namespace

ObjectCode compile_object(const std::vector<ir::Function>& kernels, const Target& target,
                          const DiskCache& cache) {
  Compilation compilation(kernels, target);
  const std::string recipe = fmt::format("{}\n{}\n{}\n{} {}\n{}", LLVM_VERSION_STRING, target.cpu,
                                         target.features, kPipeline, kBackEndOption, compilation.text());
  const std::string key = llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(recipe)), true);
  if (std::optional<std::string> bytes = cache.load(key)) return {std::move(*bytes), true};
  compilation.optimize();
  std::string bytes = compilation.generate(llvm::CodeGenFileType::ObjectFile);
  cache.store(key, bytes);
  return {std::move(bytes), false};
}

Listing list_code(const std::vector<ir::Function>& kernels, const Target& target) {
  Compilation compilation(kernels, target);
  compilation.optimize();
  std::string llvm = compilation.text();
  return {std::move(llvm), compilation.generate(llvm::CodeGenFileType::AssemblyFile)};
}

}  // namespace vicinal::cpu
