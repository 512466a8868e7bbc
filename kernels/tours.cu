// The device sampler's tours. A warp takes one chain through the moves of a cycle.
#include "messages.cuh"

// The sampler's own code, from drivers/tours.py. It keeps or undoes the last move, makes the next one, and plans its
// rescoring. It returns 0 when the tours are done.
extern "C" __device__ int take_step(Core* core, Request* request, Edge* edges, Gene* genes, Branch* branches,
                                    unsigned char* steps, FocusCounts* counts, FocusNode* nodes, Pass* passes,
                                    const double* log_prior, double* loglik, int size, int compositions, int blocks);

// A chain's messages, by buffer and pattern. likelihood/rescoring.py is the CPU's form.
// They bypass the first cache, which is left to the gene trees.
struct Buffers {
    Bases* messages;
    int* exponents;
    int width;

    __device__ Bases load(int buffer, int pattern, int& exponent) const {
        exponent += __ldcg(exponents + buffer * width + pattern);
        const float4 message = __ldcg(reinterpret_cast<const float4*>(messages + buffer * width + pattern));
        return {message.x, message.y, message.z, message.w};
    }

    __device__ void store(int buffer, int pattern, const Bases message, int exponent) const {
        __stcg(exponents + buffer * width + pattern, exponent);
        __stcg(reinterpret_cast<float4*>(messages + buffer * width + pattern),
               {message.a, message.c, message.g, message.t});
    }

    __device__ Bases join(int first, int second, int pattern, int& exponent) const {
        const Bases one = load(first, pattern, exponent), other = load(second, pattern, exponent);
        return joined(one, other, exponent);
    }
};

// A lane keeps its patterns from pass to pass, so the lanes need not wait for each other. It loads several at once.
__device__ __forceinline__ void make_pass(const Pass pass, const Matrix& matrix, const Sites& sites,
                                          const Buffers& buffers) {
    for (int first = threadIdx.x % WARP; first < sites.width; first += AT_ONCE * WARP) {
        Bases below[AT_ONCE];
        int exponents[AT_ONCE] = {};
        const auto pattern_of = [&](int k) { return first + k * WARP < sites.width ? first + k * WARP : first; };
        if (pass.second == NONE) {
            for (int k = 0; k < AT_ONCE; ++k) below[k] = sites.observed(pass.first, pattern_of(k));
        } else {
            Bases others[AT_ONCE];
            for (int k = 0; k < AT_ONCE; ++k) {
                below[k] = buffers.load(pass.first, pattern_of(k), exponents[k]);
                others[k] = buffers.load(pass.second, pattern_of(k), exponents[k]);
            }
            for (int k = 0; k < AT_ONCE; ++k) below[k] = joined(below[k], others[k], exponents[k]);
        }
        const Matrix own = matrix;
        for (int k = 0; k < AT_ONCE && first + k * WARP < sites.width; ++k) {
            buffers.store(pass.target, first + k * WARP, passed(own, below[k]), exponents[k]);
        }
    }
}

__device__ __forceinline__ double loglik_at_focus(const unsigned short* meeting, const Spectrum& spectrum,
                                                  const Sites& sites, const Buffers& buffers, int block) {
    double sum = 0;
    const int end = sites.block_starts[block + 1];
    for (int pattern = sites.block_starts[block] + threadIdx.x % WARP; pattern < end; pattern += WARP) {
        int exponent = 0;
        const Bases inside = buffers.join(meeting[1], meeting[2], pattern, exponent);
        const Bases whole = product(inside, buffers.load(meeting[0], pattern, exponent));
        sum += sites.weights[pattern] * site_loglik(spectrum, whole, exponent);
    }
    return sum_over<WARP>(sum);
}

// Once a quorum of the chains has finished, the others pause, so that a few long ones hold no pool up. They carry on
// in the next launch, with the same result.
extern "C" __global__ void __launch_bounds__(THREADS, TOUR_BLOCKS)
    tour_chains(const int* moving, Core* cores, Request* requests, Edge* edges, Gene* genes, Branch* branches,
                unsigned char* held_steps, FocusCounts* focus_counts, FocusNode* focus_nodes, Pass* passes,
                const double* composition_log_prior, const Spectrum* spectra, const Span* spans,
                const unsigned char* bases, const float* weights, Matrix* matrices, Bases* messages, int* exponents,
                double* loglik, unsigned* finished, int quorum, int count) {
    if (thread_number() / WARP >= count) return;
    const long long tree = moving[thread_number() / WARP];
    const int lane = threadIdx.x % WARP;
    const Span& span = spans[tree / CHAINS];
    const Sites sites(span, bases, weights);
    const long long first = ((long long)span.start * CHAINS + tree % CHAINS * sites.width) * BUFFERS;
    const Buffers buffers = {messages + first, exponents + first, sites.width};
    FocusCounts& counts = focus_counts[tree];
    edges += tree * NODES, focus_nodes += tree * NODES, passes += tree * NODES;
    matrices += tree * 2 * NODES, loglik += tree * BLOCKS;

    for (bool goes_on = true; goes_on;) {
        int has_moved = 0;
        if (lane == 0) {
            has_moved = take_step(cores + tree, requests + tree, edges, genes + tree * NODES, branches + tree * NODES,
                                  held_steps + tree * NODES, &counts, focus_nodes, passes, composition_log_prior,
                                  loglik, NODES, COMPOSITIONS, BLOCKS);
        }
        __syncwarp();
        if (!__shfl_sync(ALL_LANES, has_moved, 0)) {
            if (lane == 0) atomicAdd(finished, 1);
            return;
        }
        const unsigned others_finished = *(volatile unsigned*)finished;

        const Spectrum& spectrum = spectra[requests[tree].composition];
        for (int index = lane; index < counts.flipped; index += WARP) {
            const int node = focus_nodes[index].flipped;
            matrices[focus_nodes[node].matrix] = matrix_of(spectrum, edges[node].length);
        }
        for (int pattern = lane; counts.has_new_root && pattern < sites.width; pattern += WARP) {
            buffers.store(2 * NODES, pattern, {1, 1, 1, 1}, 0);
        }
        __syncwarp();
        const int planned = counts.passes;
        for (int index = 0; index < planned; ++index) {
            make_pass(passes[index], matrices[passes[index].matrix], sites, buffers);
        }
        __syncwarp();
        for (int block = 0; block < BLOCKS; ++block) {
            const double sum = loglik_at_focus(counts.meeting, spectrum, sites, buffers, block);
            if (lane == 0) loglik[block] = sum;
        }
        goes_on = __shfl_sync(ALL_LANES, others_finished, 0) < quorum;
        __syncwarp();
    }
}
