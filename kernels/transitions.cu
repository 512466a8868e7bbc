// One thread per row of a transition matrix. A tree's matrices are stored in the order that pruning reads them.
//
// P = I + sum of expm1(eigenvalue x length) x projector. With exp, short edges would cancel in single precision.
extern "C" __global__ void transitions(const Request* requests, const Edge* edges, const unsigned short* orders,
                                       const Spectrum* spectra, Bases* rows, int trees) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long step = index / 4, tree = step / NODES;
    const int from = index % 4;
    if (tree >= trees || requests[tree].locus == IDLE) return;
    const Spectrum& spectrum = spectra[requests[tree].composition];
    const float length = edges[tree * NODES + orders[step]].length;

    float row[4] = {};
    for (int term = 0; term < 3; ++term) {
        const float decay = expm1f(spectrum.eigenvalues[term] * length);
        for (int to = 0; to < 4; ++to) row[to] += decay * spectrum.projectors[term][4 * from + to];
    }
    for (int to = 0; to < 4; ++to) row[to] = fmaxf(row[to] + (from == to), SMALLEST_PROBABILITY);
    rows[index] = {row[0], row[1], row[2], row[3]};
}
