// Each locus's overlaps times each control's changes: traits/product.py has the CPU's twin.
//
// A thread takes one column and LOCI loci, so it uses each change that it reads LOCI times. The column varies fastest,
// so a warp reads neighbouring changes, and mostly the same overlaps.

// `overlaps` is [loci][nodes], `changes` is [nodes][columns], and `sums` is [loci][columns].
extern "C" __global__ void trait_sums(const double* __restrict__ overlaps, const double* __restrict__ changes,
                                      double* __restrict__ sums, int loci, int nodes, int columns) {
    const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
    const long long first = thread / columns * LOCI, column = thread % columns;
    if (first >= loci) return;

    double totals[LOCI] = {};
    for (long long node = 0; node < nodes; ++node) {
        const double change = changes[node * columns + column];
#pragma unroll
        for (int own = 0; own < LOCI; ++own)
            if (first + own < loci) totals[own] += overlaps[(first + own) * nodes + node] * change;
    }
#pragma unroll
    for (int own = 0; own < LOCI; ++own)
        if (first + own < loci) sums[(first + own) * columns + column] = totals[own];
}
