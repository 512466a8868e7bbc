// From a gene tree's profiles to a surrogate's table. sampler/surrogate/potentials.py is the CPU's form.
//
// Here a branch's rows say what each step gains over staying conserved, and the rows of the root have the rest.
// So most branches of a draw add nothing.

constexpr int ROOT = NODES - 1, TOP_ROWS = NODES * STEPS, TABLE = (TOP_ROWS + TOPS) * GRID;

// From bits, since lanes that read different entries of a constant array take turns.
__device__ __forceinline__ int state_after(int step) { return STATE_AFTER_BITS >> 2 * step & 3; }

// One draw's steps, packed as the digest has them. Its words lie WIDTH apart.
struct Steps {
    const unsigned* words;

    __device__ static int in(unsigned word, int place) { return word >> STEP_BITS * place & (1 << STEP_BITS) - 1; }
    __device__ int operator[](unsigned branch) const {
        return in(words[branch / STEPS_A_WORD * WIDTH], branch % STEPS_A_WORD);
    }
};

// A chain's gene tree, inside the species tree.
struct Genealogy {
    const Edge* edges;
    const Gene* genes;
    const Branch* branches;

    __device__ Genealogy(long long tree, const Edge* all_edges, const Gene* all_genes, const Branch* all_branches)
        : edges(all_edges + tree * NODES), genes(all_genes + tree * NODES), branches(all_branches + tree * NODES) {}

    __device__ const Gene& end_of(int node) const { return genes[edges[node].parent]; }

    // The part of a node's edge that lies in a branch which it crosses.
    __device__ float time_in(int branch, int node) const {
        return fmin(branches[branch].top, end_of(node).height) - fmax(branches[branch].bottom, genes[node].height);
    }

    __device__ float duration(int node) const {
        return fmaxf(edges[node].parent == NONE ? 0 : end_of(node).height - genes[node].height, SHORTEST_EDGE);
    }

    template <class Rate>
    __device__ float length(int node, Rate rate_of) const {
        float sum = 0;
        if (edges[node].parent != NONE) {
            for (int branch = genes[node].branch; branch <= end_of(node).branch; branch = branches[branch].parent) {
                sum += time_in(branch, node) * rate_of(branch);
            }
        }
        return fmaxf(sum, SHORTEST_EDGE);
    }

    // The data know only the sum of the root's two edges, so the left one stands for both.
    __device__ float profiled_duration(int node, int root) const {
        return duration(node) + (node == edges[root].left ? duration(edges[root].right) : 0);
    }
};

// The log rates that the polynomials cover.
struct RateRange {
    float middle, half;

    // A whole warp works it out together.
    __device__ RateRange(const Surrogate& surrogate, const float* reference) {
        float slowest = surrogate.slowest, fastest = surrogate.fastest;
        for (int branch = threadIdx.x % WARP; branch < NODES; branch += WARP) {
            slowest = fminf(slowest, reference[branch]);
            fastest = fmaxf(fastest, reference[branch]);
        }
        slowest = -largest_over<WARP>(-slowest), fastest = largest_over<WARP>(fastest);
        const float low = logf(fmaxf(slowest, 1e-4f)), high = logf(fastest);
        middle = (low + high) / 2;
        half = (high - low) / 2 + 0.01f;
    }
};

// An edge's profile, as a polynomial in its log length.
struct Curve {
    float coefficients[KNOTS], factor, shift;

    __device__ Curve(const float* polynomial, float duration, RateRange range)
        : factor(1 / range.half), shift(-(logf(duration) + range.middle) / range.half) {
        for (int term = 0; term < KNOTS; ++term) coefficients[term] = polynomial[term];
    }

    __device__ float at(float length) const {
        const float x = fminf(fmaxf(__logf(fmaxf(length, 1e-20f)) * factor + shift, -1.f), 1.f);
        float value = coefficients[0];
        for (int term = 1; term < KNOTS; ++term) value = value * x + coefficients[term];
        return value;
    }
};

// The knots have served by now, and the polynomial takes their place.
__device__ void fit_polynomial(Profile& profile) {
    double gains[KNOTS] = {};
    for (int part = 0; part < PARTS; ++part) {
        for (int knot = 0; knot < KNOTS; ++knot) gains[knot] += profile.gains[part][knot];
    }
    for (int term = 0; term < KNOTS; ++term) {
        double sum = 0;
        for (int knot = 0; knot < KNOTS; ++knot) sum += TO_POLYNOMIAL[term * KNOTS + knot] * gains[knot];
        profile.knots[term] = sum;
    }
}

// Adds the edges' profiles to one point's column of the table, and fills in the joint rows of the root.
// `conserved` is what else staying conserved on all branches is worth.
__device__ void add_edges(const Genealogy tree, int root, const Species* species, const Surrogate& surrogate,
                          const float* reference, RateRange range, const Profile* profiles, int point,
                          float conserved, float* column) {
    const float rates[3] = {surrogate.rates[point], surrogate.rates[GRID + point], surrogate.rates[2 * GRID + point]};
    const int root_edge = tree.edges[root].left, left = species[ROOT].left, right = species[ROOT].right;
    float in_root = 0, in_left = 0, in_right = 0;
    for (int node = 0; node < NODES; ++node) {
        if (node == root) continue;
        const bool is_at_root = tree.edges[node].parent == root;
        const int edge = is_at_root ? root_edge : node, last = tree.end_of(node).branch;
        const Curve curve(profiles[edge].knots, tree.profiled_duration(edge, root), range);
        for (int branch = tree.genes[node].branch; branch <= last; branch = species[branch].parent) {
            const int parent = species[branch].parent;
            const float own = tree.time_in(branch, node);
            if (is_at_root && (branch == ROOT || parent == ROOT)) {
                in_root += branch == ROOT ? own : 0;
                in_left += branch == left ? own : 0;
                in_right += branch == right ? own : 0;
            } else if (own > 0) {
                const float above = branch == last ? 0 : tree.time_in(parent, node), usual = own * reference[branch];
                const float rest = profiles[edge].length - usual - (above > 0 ? above * reference[parent] : 0);
                const int steps = species[branch].may_be_fast[surrogate.model] ? STEPS : TURNS_FAST;
                float* rows = column + branch * STEPS * GRID;
                float gains[STEPS], before[STEPS];
#pragma unroll
                for (int step = 0; step < STEPS; ++step) {
                    if (step < steps && step != STAYS_CONSERVED) before[step] = rows[step * GRID];
                }
#pragma unroll
                for (int state = 0; state < 3; ++state) {
                    if (2 * state >= steps) break;
                    const float base = rates[state] * above + rest, without = above > 0 ? curve.at(base + usual) : 0;
                    gains[2 * state] = curve.at(base + rates[state > 0] * own) - without;
                    if (2 * state + 1 < steps)
                        gains[2 * state + 1] = curve.at(base + rates[1 + (state > 0)] * own) - without;
                }
                conserved += gains[STAYS_CONSERVED];
#pragma unroll
                for (int step = 0; step < STEPS; ++step) {
                    if (step < steps && step != STAYS_CONSERVED) {
                        rows[step * GRID] = before[step] + (gains[step] - gains[STAYS_CONSERVED]);
                    }
                }
            }
        }
    }

    const Curve curve(profiles[root_edge].knots, tree.profiled_duration(root_edge, root), range);
    const float usual = in_root * reference[ROOT] + in_left * reference[left] + in_right * reference[right];
#pragma unroll
    for (int top = 0; top < TOPS; ++top) {
        const int state = top & 1;
        const float below = rates[state + (top >> 1 & 1)] * in_left + rates[state + (top >> 2)] * in_right;
        column[(TOP_ROWS + top) * GRID] =
            conserved + curve.at(profiles[root_edge].length - usual + rates[state] * in_root + below);
    }
}
