#include "codegen/cpu/machine.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <stdexcept>

namespace vicinal::cpu {

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    const std::array options{"vicinal", kBackEndOption};
    llvm::cl::ParseCommandLineOptions(options.size(), options.data());
  });
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target) {
  initialize_llvm();
  llvm::orc::JITTargetMachineBuilder builder{llvm::Triple(llvm::sys::getProcessTriple())};
  builder.setCPU(target.cpu)
      .setFeatures(target.features)
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  // Multiply-adds are fused in the IR or not at all: backward must recompute forward's bits.
  builder.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return checked(builder.createTargetMachine());
}

Target find_target(const std::string& cpu) {
  Target target{.cpu = cpu, .features = {}};
  if (cpu.empty()) {
    auto host = checked(llvm::orc::JITTargetMachineBuilder::detectHost());
    std::vector<std::string> features = host.getFeatures().getFeatures();
    std::ranges::sort(features);
    target = {.cpu = host.getCPU(), .features = llvm::join(features, ",")};
  } else if (!make_machine({})->getMCSubtargetInfo()->isCPUStringValid(cpu)) {
    throw std::invalid_argument(fmt::format("LLVM knows no processor named '{}'", cpu));
  }
  const auto machine = make_machine(target);
  if (machine->getTargetTriple().isAArch64()) {
    target.vector_registers = 32;
    target.has_fma = true;
  } else if (machine->getTargetTriple().isX86()) {
    const auto has = [&](const char* features) {
      return machine->getMCSubtargetInfo()->checkFeatures(features);
    };
    const bool avx512 = has("+avx512f,+avx512vl,+avx512bw");
    target.vector_bytes = avx512 ? 64 : has("+avx2") ? 32 : 16;
    target.vector_registers = avx512 ? 32 : 16;
    target.has_fma = has("+fma");
    target.masks_loads = has("+avx2");
    target.masks_stores = avx512;
  }
  return target;
}

}  // namespace vicinal::cpu
