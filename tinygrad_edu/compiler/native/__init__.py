"""The "numba" back end: a recorded step as machine code, by way of llvmlite, which is Numba's binding to LLVM.

`lowering` rewrites the program into the few kinds of operation in `arrays`, with `indexing` and `multiplying`, and
`fusion` gathers those into loops. `loops` and `products` write each as a kernel in LLVM's language, with `kernel` and
`arithmetic`. A kernel takes its arrays as addresses, so layers that are alike share one. `listing` writes the calls
of a step and lays out their memory, `driver` runs them on every core, and `runner` calls that. `helpers` starts the
threads, and `machine` compiles.
"""
