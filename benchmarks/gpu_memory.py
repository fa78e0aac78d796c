"""What `memory` is for the host, for the GPU. Every peer takes all of its memory from PyTorch's allocator."""

import torch


def resident() -> int:
    return torch.cuda.memory_allocated()


def peak() -> int:
    return torch.cuda.max_memory_allocated()


def reset_peak() -> None:
    torch.cuda.reset_peak_memory_stats()


def limit(num_bytes: int) -> None:
    _, total = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction(min(1.0, num_bytes / total))
