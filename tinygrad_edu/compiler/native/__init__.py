"""The "numba" back end: a recorded step as machine code, by way of llvmlite, which is Numba's binding to LLVM.

`lowering` rewrites the program into a few kinds of operation, and `fusion` gathers those into loops. `loops` and
`products` write each as a kernel in LLVM's language, with `kernel` and `arithmetic`. A kernel takes its arrays as
addresses, so layers that are alike share one. `runner` lays out the memory and the table of tasks, `driver` walks
that table on every core, and `machine` compiles, and keeps the result on disk.
"""
