// The inside and the outside pass, with a lane to a pattern. likelihood/profiles.py is the CPU's form.
//
// With the other edges held, a pattern's likelihood as a function of an edge's length t, over its present likelihood,
// is the product of the edge's four *terms* with (1, expm1(eigenvalues x t)).

// A warp's patterns, and its scratch space.
struct Passes {
    const Edge* edges;
    const Sites& sites;
    int pattern;
    Matrix* matrices;
    Bases* messages;  // the lane's. Those of the inner nodes lie WARP apart

    __device__ Bases& message(int node) const { return messages[(node - TIPS) * WARP]; }
    __device__ Bases inside(int node) const { return node < TIPS ? sites.observed(node, pattern) : message(node); }
};

// Each lane takes one knot, and one of so many shares of the patterns.
constexpr int SHARES = WARP / KNOTS;

// Adds the warp's patterns to the gains of one edge.
__device__ __forceinline__ void add_gains(const Bases terms, float eigenvalue, const float (&weights)[KNOTS],
                                          const float* knots, float* gains) {
    static_assert(SHARES == 4, "the lanes of a knot work out one decay each");
    __shared__ Bases all_terms[THREADS];
    const int lane = threadIdx.x % WARP, knot = lane / SHARES, share = lane % SHARES;
    const float before = gains[knot], decay = expm1f(eigenvalue * knots[knot]);
    all_terms[threadIdx.x] = terms;
    __syncwarp();
    float decays[4] = {1}, gain = 0;
    for (int term = 0; term < 3; ++term) decays[1 + term] = __shfl_sync(ALL_LANES, decay, knot * SHARES + term);
#pragma unroll
    for (int k = 0; k < KNOTS; ++k) {
        const float ratio = dot(bases_of(decays), all_terms[threadIdx.x - lane + k * SHARES + share]);
        gain += weights[k] * __log2f(fmaxf(ratio, SMALLEST_PROBABILITY));
    }
    gain = sum_over<SHARES>(gain);
    if (share == 0) gains[knot] = before + gain * (float)LN2;
    __syncwarp();
}

// Of the patterns from `first` on, one to a lane, into each profile's gains of this part.
__device__ void add_patterns(const Passes& passes, const unsigned short* order, const Spectrum& spectrum, int first,
                             Profile* profiles, int part) {
    int unneeded = 0;  // scales cancel in a ratio
    for (int step = 0; step < NODES - 1; ++step) {
        const int node = order[step];
        if (node < TIPS) continue;
        const int left = passes.edges[node].left, right = passes.edges[node].right;
        const Bases one = passes.inside(left), other = passes.inside(right);
        passes.message(node) =
            joined(passed(passes.matrices[left], one), passed(passes.matrices[right], other), unneeded);
    }

    const Bases frequencies = bases_of(spectrum.frequencies);
    const float eigenvalue = spectrum.eigenvalues[threadIdx.x % SHARES];
    float weights[KNOTS];
    for (int k = 0; k < KNOTS; ++k) {
        const int pattern = first + k * SHARES + threadIdx.x % SHARES;
        weights[k] = pattern < passes.sites.width ? passes.sites.weights[pattern] : 0;
    }
    // On the way down, the message from outside a clade takes the place of the one from inside it.
    passes.message(order[NODES - 1]) = {1, 1, 1, 1};
    for (int step = NODES - 1; step >= 0; --step) {
        const int node = order[step];
        if (node < TIPS) continue;
        const int children[2] = {passes.edges[node].left, passes.edges[node].right};
        const Bases outside = passes.message(node),
                    insides[2] = {passes.inside(children[0]), passes.inside(children[1])};
        const Bases ups[2] = {passed(passes.matrices[children[0]], insides[0]),
                              passed(passes.matrices[children[1]], insides[1])};
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const int child = children[side];
            const Bases above = joined(outside, ups[1 - side], unneeded);
            if (child >= TIPS) passes.message(child) = passed(passes.matrices[child], above);
            const Bases weighted = product(frequencies, above);
            const float inverse = 1 / dot(weighted, ups[side]);
            float terms[4] = {dot(weighted, insides[side]) * inverse};
            for (int term = 0; term < 3; ++term) {
                const Bases axis = bases_of(spectrum.axes[term]);
                terms[1 + term] = dot(axis, above) * dot(axis, insides[side]) * inverse;
            }
            add_gains(bases_of(terms), eigenvalue, weights, profiles[child].knots, profiles[child].gains[part]);
        }
    }
}
