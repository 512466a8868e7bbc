// The density with which a surrogate proposes states and rates. sampler/surrogate/density.py is the CPU's form.
// All pointers are to one lane of a survey, so their entries lie WIDTH apart.

__device__ void count_steps(const Species* species, const unsigned char* steps, float* counts) {
    float sums[COUNTS] = {};
    for (int branch = 0; branch < ROOT; ++branch) {
        const int taken = steps[branch * WIDTH];
        for (int step = 0; step < STEPS; ++step) sums[step] += taken == step;
        for (int model = 1; model < MODELS; ++model) {
            sums[STEPS + 2 * model] += species[branch].is_free[model] && taken == STAYS_CONSERVED;
            sums[STEPS + 2 * model + 1] += species[branch].is_free[model] && taken == TURNS_FAST;
        }
    }
    for (int row = 0; row < COUNTS; ++row) counts[row * WIDTH] = sums[row];
}

// A logistic distribution of a log rate, cut to the prior's range.
struct CutLogistic {
    float centre, scale, below, inside;

    __device__ static CutLogistic fitted(const RatePrior& prior, float middle, float slope, float curvature) {
        const float lowest = prior.lowest, highest = prior.highest;
        curvature = fmaxf(curvature, (float)prior.rate * expf(middle) / 2);
        const float shape = fmaxf(slope + curvature, (float)prior.shape / 2), variance = (1 + 0.5f / shape) / shape;
        const float scale = fminf(sqrtf(variance) * LOGISTIC_SCALE, highest - lowest);
        const float wanted = logf(shape / curvature) + middle - 0.5f / shape;
        const float centre = fminf(fmaxf(wanted, lowest - 3 * scale), highest + 3 * scale);
        const float below = logistic((lowest - centre) / scale);
        return {centre, scale, below, logistic((highest - centre) / scale) - below};
    }

    __device__ static CutLogistic loaded(const float* proposal, int rate) {
        const float* fit = proposal + (1 + 4 * rate) * WIDTH;
        return {fit[0], fit[WIDTH], fit[2 * WIDTH], fit[3 * WIDTH]};
    }

    __device__ void store(float* proposal, int rate) const {
        float* fit = proposal + (1 + 4 * rate) * WIDTH;
        fit[0] = centre, fit[WIDTH] = scale, fit[2 * WIDTH] = below, fit[3 * WIDTH] = inside;
    }

    __device__ float draw(const RatePrior& prior, float uniform) const {
        const float quantile = fminf(below + inside * uniform, 1 - 0x1p-24f);
        return fminf(fmaxf(centre + scale * logf(quantile / (1 - quantile)), prior.lowest), prior.highest);
    }

    __device__ float log_density(float log_rate) const {
        const float z = (log_rate - centre) / scale;
        return z - 2 * log_add(0, z) - logf(scale * inside);
    }
};

// Four points at a time, since a `Bases` loads in one instruction.
__device__ __forceinline__ void add_row(const float* row, float (&by_point)[GRID]) {
    static_assert(GRID % 4 == 0, "GRID");
#pragma unroll
    for (int point = 0; point < GRID; point += 4) {
        const Bases four = *reinterpret_cast<const Bases*>(row + point);
        by_point[point] += four.a, by_point[point + 1] += four.c;
        by_point[point + 2] += four.g, by_point[point + 3] += four.t;
    }
}

// False if the surrogate's model forbids these states.
__device__ __forceinline__ bool add_switches(const Surrogate& surrogate, const float* counts, float (&by_point)[GRID]) {
    const int free = STEPS + 2 * surrogate.model - STAYS_CONSERVED;
    for (int step = 0; step <= STEPS; ++step) {
        const int row = step == STAYS_CONSERVED || step == TURNS_FAST ? free + step : step;
        const float count = step < STEPS ? counts[row * WIDTH] : 1;
#pragma unroll
        for (int point = 0; point < GRID; ++point) by_point[point] += count * surrogate.switch_logs[step * GRID + point];
    }
    return counts[(free + TURNS_FAST) * WIDTH] == counts[TURNS_FAST * WIDTH];
}

// How the surrogate would propose these states, and rates for them.
__device__ void describe(const Species* species, const RatePrior* priors, const Surrogate& surrogate,
                         const float* table, float log_total, const unsigned char* steps, const float* counts,
                         float* proposal) {
    const int top = steps[ROOT * WIDTH] / 2 + steps[species[ROOT].left * WIDTH] % 2 * 2 +
                    steps[species[ROOT].right * WIDTH] % 2 * 4;
    float by_point[GRID];
    for (int point = 0; point < GRID; ++point) by_point[point] = surrogate.log_weights[point];
    add_row(table + (TOP_ROWS + top) * GRID, by_point);
    for (int branch = 0; branch < NODES; ++branch) {
        add_row(table + (branch * STEPS + steps[branch * WIDTH]) * GRID, by_point);
    }
    for (int rate = 0; rate < 2; ++rate) {
        float slope = 0, curvature = 0;
#pragma unroll
        for (int point = 0; point < GRID; ++point) {
            slope += (by_point[point] - by_point[CENTRAL_POINT]) * surrogate.gamma_fit[point][2 * rate];
            curvature += (by_point[point] - by_point[CENTRAL_POINT]) * surrogate.gamma_fit[point][2 * rate + 1];
        }
        CutLogistic::fitted(priors[rate], surrogate.middle[rate], slope, curvature).store(proposal, rate);
    }
    proposal[0] = add_switches(surrogate, counts, by_point) ? log_sum(by_point) - log_total : NEVER;
}
