"""What a reader must know about the machine to make sense of a time."""

import platform
import re
from pathlib import Path

import torch


def describe(device: str) -> str:
    if device == "cuda":
        return f"{torch.cuda.get_device_name()} (CUDA {torch.version.cuda}), PyTorch {torch.__version__}"
    # Arm kernels give no model name.
    models = re.findall(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = models[0] if models else platform.machine()
    return f"{processor} ({torch.backends.cpu.get_cpu_capability()}), PyTorch {torch.__version__}"
