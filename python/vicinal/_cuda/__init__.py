"""What running kernels on NVIDIA GPUs needs from PyTorch."""
