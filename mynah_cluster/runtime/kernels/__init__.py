"""Our own CPU kernels: the back end that compiles a graph to vector code, through LLVM."""
