// The likelihood of gene trees, and the profiles of their edges.
#include "messages.cuh"
#include "repeats.cuh"
#include "scoring.cuh"
#include "profiles.cuh"

// One thread per gene tree: the order in which pruning visits its nodes.
//
// The order is a post-order that takes the larger child first, so that pruning never holds more than
// log2(tips) + 1 partial results. `scratch` has three columns of one entry per node, interleaved across trees so
// that neighbouring threads touch neighbouring memory.
extern "C" __global__ void order_trees(const Request* requests, const Edge* edges, unsigned short* scratch,
                                       unsigned short* orders, int trees) {
    const long long tree = thread_number(), stride = trees;
    if (tree >= trees) return;
    edges += tree * NODES;
    unsigned short* top_down = scratch + tree;
    unsigned short* size = top_down + NODES * stride;
    unsigned short* position = size + NODES * stride;

    top_down[0] = requests[tree].root;
    for (int index = 0, count = 1; index < NODES; ++index) {
        const int node = top_down[index * stride];
        if (node >= TIPS) {
            top_down[count++ * stride] = edges[node].left;
            top_down[count++ * stride] = edges[node].right;
        }
    }
    for (int index = NODES - 1; index >= 0; --index) {
        const int node = top_down[index * stride];
        size[node * stride] = node < TIPS ? 1 : 1 + size[edges[node].left * stride] + size[edges[node].right * stride];
    }
    position[requests[tree].root * stride] = NODES - 1;
    for (int index = 0; index < NODES; ++index) {
        const int node = top_down[index * stride], at = position[node * stride];
        orders[tree * NODES + at] = node;
        if (node >= TIPS) {
            const int left = edges[node].left, right = edges[node].right;
            const int smaller = size[left * stride] < size[right * stride] ? left : right;
            position[smaller * stride] = at - 1;
            position[(left + right - smaller) * stride] = at - 1 - size[smaller * stride];
        }
    }
}

// One warp per job.
extern "C" __global__ void find_repeats(const Job* tree_jobs, const unsigned short* orders, const Span* spans,
                                        const unsigned char* bases, const float* weights, unsigned long long* joins,
                                        int count) {
    if (thread_number() / WARP >= count) return;
    const Job job = tree_jobs[thread_number() / WARP];
    list_joins(orders + (long long)job.tree * NODES, Sites(spans[job.locus], bases, weights),
               reinterpret_cast<Join*>(joins) + (long long)job.first_row * ROW);
}

// Each job's tree under WIDTH sets of edge lengths. A block is one warp, since its slots take so much shared memory.
extern "C" __global__ void __launch_bounds__(WARP)
score_draws(const Job* draw_jobs, const Request* requests, const unsigned short* orders, const Spectrum* spectra,
            const unsigned long long* joins, const float* lengths, double* logliks) {
    const long long index = blockIdx.x / (WIDTH / DRAWS_A_WARP);
    const int draw = blockIdx.x % (WIDTH / DRAWS_A_WARP) * DRAWS_A_WARP + threadIdx.x % DRAWS_A_WARP;
    const Job job = draw_jobs[index];
    score_tree(reinterpret_cast<const Join*>(joins) + (long long)job.first_row * ROW,
               orders + (long long)job.tree * NODES, lengths + index * NODES * WIDTH + draw,
               spectra[requests[job.tree].composition], logliks + index * BLOCKS * WIDTH + draw);
}

// Each job's patterns are dealt into PARTS. A warp takes one part at a time, in scratch space of its own.
extern "C" __global__ void profile_trees(const Job* profile_jobs, const Request* requests, const Edge* edges,
                                         const unsigned short* orders, const Spectrum* spectra, const Span* spans,
                                         const unsigned char* bases, const float* weights, Room* rooms,
                                         Profile* profiles, int count, int warps) {
    const long long warp = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (warp >= warps) return;
    for (long long turn = warp; turn < (long long)count * PARTS; turn += warps) {
        const long long index = turn % count, tree = profile_jobs[index].tree;
        const int part = turn / count;
        const Spectrum& spectrum = spectra[requests[tree].composition];
        const Sites sites(spans[profile_jobs[index].locus], bases, weights);
        Profile* own = profiles + index * NODES;
        for (int node = lane; node < NODES; node += WARP) {
            if (part * WARP < sites.width) rooms[warp].matrices[node] = matrix_of(spectrum, own[node].length);
            for (int knot = 0; knot < KNOTS; ++knot) own[node].gains[part][knot] = 0;
        }
        __syncwarp();
        for (int first = part * WARP; first < sites.width; first += PARTS * WARP) {
            const Passes passes = {edges + tree * NODES, sites, min(first + lane, sites.width - 1),
                                   rooms[warp].matrices, rooms[warp].messages + lane};
            add_patterns(passes, orders + tree * NODES, spectrum, first, own, part);
        }
    }
}
