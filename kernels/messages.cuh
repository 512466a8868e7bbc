// The steps of pruning that the kernels share. The launcher declares the records and the constants, from Python's.

__device__ __forceinline__ long long thread_number() { return (long long)blockIdx.x * THREADS + threadIdx.x; }

__device__ __forceinline__ float dot(const Bases x, const Bases y) {
    return x.a * y.a + x.c * y.c + x.g * y.g + x.t * y.t;
}

__device__ __forceinline__ Bases bases_of(const float* x) { return {x[0], x[1], x[2], x[3]}; }

__device__ __forceinline__ Bases product(const Bases x, const Bases y) {
    return {x.a * y.a, x.c * y.c, x.g * y.g, x.t * y.t};
}

// Scales by a power of two, which is exact, so that the largest entry lies in [1, 2).
__device__ __forceinline__ Bases joined(const Bases x, const Bases y, int& exponent) {
    const Bases p = product(x, y);
    const int shift = (__float_as_int(fmaxf(fmaxf(p.a, p.c), fmaxf(p.g, p.t))) >> 23) - 127;
    const float scale = __int_as_float((127 - shift) << 23);
    exponent += shift;
    return {p.a * scale, p.c * scale, p.g * scale, p.t * scale};
}

__device__ __forceinline__ Bases passed(const Bases* matrix, const Bases x) {
    return {dot(matrix[0], x), dot(matrix[1], x), dot(matrix[2], x), dot(matrix[3], x)};
}

// P = I + sum of expm1(eigenvalue x length) x projector. With exp, short edges would cancel in single precision.
__device__ __forceinline__ void fill_matrix(const Spectrum& spectrum, float length, Bases* matrix) {
    float decays[3];
    for (int term = 0; term < 3; ++term) decays[term] = expm1f(spectrum.eigenvalues[term] * length);
    for (int from = 0; from < 4; ++from) {
        float row[4] = {};
        for (int to = 0; to < 4; ++to) {
            for (int term = 0; term < 3; ++term) row[to] += decays[term] * spectrum.projectors[term][4 * from + to];
            row[to] = fmaxf(row[to] + (from == to), SMALLEST_PROBABILITY);
        }
        matrix[from] = bases_of(row);
    }
}

// One locus's site patterns. Loci lie end to end, so a short one costs no more than its length.
struct Sites {
    const unsigned char* bases;
    const float* weights;
    const int* block_starts;
    int width;

    __device__ Sites(const Span& span, const unsigned char* all_bases, const float* all_weights)
        : bases(all_bases + (long long)span.start * TIPS), weights(all_weights + span.start),
          block_starts(span.block_starts), width(span.block_starts[BLOCKS]) {}

    __device__ Bases observed(int tip, int pattern) const {
        const int set = bases[(long long)tip * width + pattern];
        return {set & 1 ? 1.f : 0.f, set & 2 ? 1.f : 0.f, set & 4 ? 1.f : 0.f, set & 8 ? 1.f : 0.f};
    }
};

// A warp scores one tree, with a lane for each site pattern, and writes a number for each block of sites.
//
// The lanes first work out the matrices of the next 32 nodes, one each, so that no matrix goes to global memory. The
// newest message stays in registers, and those that wait for a sibling are on the lane's own stack.
template <class Length>
__device__ void score_tree(const unsigned short* order, Length length_of, const Spectrum& spectrum, const Sites sites,
                           double* loglik, int stride) {
    __shared__ Bases stack[STACK_DEPTH][THREADS], matrices[THREADS][4];
    const int lane = threadIdx.x % WARP;
    for (int block = 0; block < BLOCKS; ++block) {
        const int end = sites.block_starts[block + 1];
        double sum = 0;
        for (int first = sites.block_starts[block]; first < end; first += WARP) {
            const int pattern = min(first + lane, end - 1);
            Bases message = {}, partial = {};
            int waiting = 0, exponent = 0;
            for (int tile = 0; tile < NODES; tile += WARP) {
                __syncwarp();
                if (tile + lane < NODES) fill_matrix(spectrum, length_of(order[tile + lane]), matrices[threadIdx.x]);
                __syncwarp();
                for (int step = tile; step < min(tile + WARP, NODES); ++step) {
                    const int node = order[step];
                    if (node < TIPS) {
                        if (step > 0) stack[waiting++][threadIdx.x] = message;
                        partial = sites.observed(node, pattern);
                    } else {
                        partial = joined(stack[--waiting][threadIdx.x], message, exponent);
                    }
                    message = passed(matrices[threadIdx.x - lane + step - tile], partial);
                }
            }
            const double site = logf(dot(bases_of(spectrum.frequencies), partial)) + exponent * 0.6931471805599453;
            if (first + lane < end) sum += sites.weights[pattern] * site;
        }
        for (int distance = WARP / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffffu, sum, distance);
        if (lane == 0) loglik[block * stride] = sum;
    }
}
