"""Kernels under `torch.compile`. Only `ticket` is imported before a call is first traced."""
