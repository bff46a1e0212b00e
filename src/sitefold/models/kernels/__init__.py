"""Compiled loops over rows. Only this package knows LLVM, or the vector type in `lanes`."""
