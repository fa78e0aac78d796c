"""Runs a kernel as Python, one vertex or edge at a time, independently of the compiler that it checks."""
