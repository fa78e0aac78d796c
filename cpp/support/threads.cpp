#include "support/threads.h"

#include <unistd.h>

namespace vicinal {
namespace {

const pid_t kLoadingProcess = getpid();

}  // namespace

int usable_threads(int requested) { return requested > 1 && getpid() == kLoadingProcess ? requested : 1; }

}  // namespace vicinal
