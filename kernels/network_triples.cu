// The folded pseudo-likelihood of a batch of networks, and its slopes: networks/pseudo/haploid.py has the CPU's twin.
//
// One thread per network and pair of species (a, b) walks over every third species. It sums the slope in F(a, b) over
// all those triples, so no atomics are needed, and the log-likelihood over those whose third species is the last.
// The network varies fastest, so a warp reads neighbouring moments, and mostly the same counts.

constexpr double SMALLEST = 1e-300;  // as on the CPU, a floor under probabilities that round to zero

// How many triples precede (a, b, c) in lexical order.
__device__ __forceinline__ long long triple_rank(long long a, long long b, long long c, long long n) {
    const long long after_a = n - 1 - a, after_b = n - 1 - b;
    const long long from_here = after_a * (after_a - 1) * (after_a - 2) / 6 + after_b * (after_b - 1) / 2 + (n - c);
    return n * (n - 1) * (n - 2) / 6 - from_here;
}

// `moments` is [species][species][networks] and symmetric, `pairs` is [pair][2], and the outputs are [pair][networks].
// `counts` is [triple][4]: the constant patterns, and then those in which the first, second or third species is alone.
extern "C" __global__ void network_triples(const double* __restrict__ moments, const double* __restrict__ counts,
                                           const int* __restrict__ pairs, double* __restrict__ logliks,
                                           double* __restrict__ slopes, int species, int networks, double pq,
                                           int conditioned) {
    const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x, pair = thread / networks;
    if (pair >= (long long)species * (species - 1) / 2) return;
    const int a = pairs[2 * pair], b = pairs[2 * pair + 1];
    const double* of_a = moments + (long long)a * species * networks + thread % networks;
    const double* of_b = moments + (long long)b * species * networks + thread % networks;
    const double ab = of_a[(long long)b * networks], offset = conditioned ? 0 : 1, sign = conditioned ? -1 : 1;

    double loglik = 0, slope = 0;
    for (int c = 0; c < species; ++c) {
        if (c == a || c == b) continue;
        const double ac = of_a[(long long)c * networks], bc = of_b[(long long)c * networks];
        const double constant = fmax(offset - sign * pq * (3 - ab - ac - bc), SMALLEST);
        const double only_a = fmax(pq * ((1 - ab) - (ac - bc)), SMALLEST);
        const double only_b = fmax(pq * ((1 - ab) + (ac - bc)), SMALLEST);
        const double only_c = fmax(pq * ((1 + ab) - (ac + bc)), SMALLEST);

        const int place_a = c < a, place_b = 1 + (c < b), place_c = 3 - place_a - place_b;
        const double* seen = counts + 4 * triple_rank(c < a ? c : a, c < a ? a : c < b ? c : b, c < b ? b : c, species);
        const double n = seen[0], n_a = seen[1 + place_a], n_b = seen[1 + place_b], n_c = seen[1 + place_c];
        slope += sign * n / constant - n_a / only_a - n_b / only_b + n_c / only_c;
        if (c > b) loglik += n * log(constant) + n_a * log(only_a) + n_b * log(only_b) + n_c * log(only_c);
    }
    logliks[thread] = loglik;
    slopes[thread] = pq * slope;
}
