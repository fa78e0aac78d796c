#pragma once

namespace vicinal {

/// How many threads an OpenMP region may use when the host asks for `requested`.
/// One in a forked child, where GNU OpenMP would wait for ever on its parent's threads.
int usable_threads(int requested);

}  // namespace vicinal
