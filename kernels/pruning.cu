// One warp per gene tree, and one lane per site pattern: the log-likelihood of each block of sites.
//
// The newest message stays in registers, and those that wait for a sibling are on a stack in shared memory. Each lane
// has a stack of its own, so no barrier is needed.

__device__ __forceinline__ float dot(const Bases x, const Bases y) {
    return x.a * y.a + x.c * y.c + x.g * y.g + x.t * y.t;
}

// Scales by a power of two, which is exact, so that the largest entry lies in [1, 2).
__device__ __forceinline__ Bases rescaled_product(const Bases x, const Bases y, int& exponent) {
    const Bases p = {x.a * y.a, x.c * y.c, x.g * y.g, x.t * y.t};
    const int shift = (__float_as_int(fmaxf(fmaxf(p.a, p.c), fmaxf(p.g, p.t))) >> 23) - 127;
    const float scale = __int_as_float((127 - shift) << 23);
    exponent += shift;
    return {p.a * scale, p.c * scale, p.g * scale, p.t * scale};
}

__device__ __forceinline__ double warp_sum(double value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_down_sync(0xffffffffu, value, distance);
    return value;
}

// A locus's slot has `width` weights, TIPS rows of `width` bases, and `blocks` + 1 block starts.
extern "C" __global__ void pruning(const Request* __restrict__ requests, const unsigned short* __restrict__ orders,
                                   const Bases* __restrict__ all_rows, const Spectrum* __restrict__ spectra,
                                   const unsigned char* __restrict__ all_bases, const float* __restrict__ weights,
                                   const int* __restrict__ block_starts, double* __restrict__ loglik, int trees,
                                   int width, int blocks) {
    __shared__ Bases stack[STACK_DEPTH][THREADS];
    const long long tree = ((long long)blockIdx.x * THREADS + threadIdx.x) / WARP;
    if (tree >= trees || requests[tree].locus == IDLE) return;
    const long long locus = requests[tree].locus;
    const int lane = threadIdx.x % WARP;
    const unsigned short* order = orders + tree * NODES;
    const unsigned char* bases = all_bases + locus * TIPS * width;
    const int* starts = block_starts + locus * (blocks + 1);
    const float* pi = spectra[requests[tree].composition].frequencies;

    for (int block = 0; block < blocks; ++block) {
        double sum = 0;
        for (int pattern = starts[block] + lane; pattern < starts[block + 1]; pattern += WARP) {
            const Bases* rows = all_rows + tree * NODES * 4;
            Bases message = {}, partial = {};
            int waiting = 0, exponent = 0;
            for (int step = 0; step < NODES; ++step, rows += 4) {
                const int node = order[step];
                if (node < TIPS) {
                    if (step > 0) stack[waiting++][threadIdx.x] = message;
                    const int set = bases[(long long)node * width + pattern];
                    partial = {set & 1 ? 1.f : 0.f, set & 2 ? 1.f : 0.f, set & 4 ? 1.f : 0.f, set & 8 ? 1.f : 0.f};
                } else {
                    partial = rescaled_product(stack[--waiting][threadIdx.x], message, exponent);
                }
                message = {dot(rows[0], partial), dot(rows[1], partial), dot(rows[2], partial), dot(rows[3], partial)};
            }
            const double site = logf(dot({pi[0], pi[1], pi[2], pi[3]}, partial)) + exponent * 0.6931471805599453;
            sum += weights[locus * width + pattern] * site;
        }
        sum = warp_sum(sum);
        if (lane == 0) loglik[tree * blocks + block] = sum;
    }
}
