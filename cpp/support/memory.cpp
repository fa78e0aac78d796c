#include "support/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace vicinal {

void advise_huge_pages(void* data, size_t bytes) {
  if (bytes < kHugePageBytes) return;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  std::align(page, page, data, bytes);
  // Only advice: where the kernel declines, the buffer works as before.
  madvise(data, bytes - bytes % page, MADV_HUGEPAGE);
}

constexpr std::align_val_t kLine{64};

void FreeLines::operator()(std::byte* memory) const { ::operator delete(memory, kLine); }
Lines allocate_lines(size_t bytes) { return Lines(static_cast<std::byte*>(::operator new(bytes, kLine))); }

}  // namespace vicinal
