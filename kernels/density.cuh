// The density with which a surrogate proposes states and rates. sampler/surrogate/density.py is the CPU's form.

// `counts` is one draw's, so its entries lie WIDTH apart.
__device__ void count_steps(const Species* species, const unsigned (&words)[WORDS], unsigned short* counts) {
    int sums[COUNTS] = {};
    for (int branch = 0; branch < ROOT; ++branch) {
        const int taken = Steps::in(words[branch / STEPS_A_WORD], branch % STEPS_A_WORD);
        for (int step = 0; step < STEPS; ++step) sums[step] += taken == step;
        for (int model = 1; model < MODELS; ++model) {
            sums[STEPS + 2 * model] += species[branch].is_free[model] & (taken == STAYS_CONSERVED);
            sums[STEPS + 2 * model + 1] += species[branch].is_free[model] & (taken == TURNS_FAST);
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

    __device__ float draw(const RatePrior& prior, float uniform) const {
        const float quantile = fminf(below + inside * uniform, 1 - 0x1p-24f);
        return fminf(fmaxf(centre + scale * logf(quantile / (1 - quantile)), prior.lowest), prior.highest);
    }

    __device__ float log_density(float log_rate) const {
        const float z = (log_rate - centre) / scale;
        return z - 2 * log_add(0, z) - logf(scale * inside);
    }
};

// How a surrogate would propose a draw's states, and one of its rates. The lanes of a team take turns at the two rates.
struct Proposal {
    float log_probability;
    CutLogistic rate;
};

// The log weights of the states at a lane's points, where `table` starts.
__device__ __forceinline__ void add_up_steps(const Species* species, const float* table, Steps steps,
                                             float (&by_point)[4]) {
    const auto add_row = [&](int row) {
        const Bases four = *reinterpret_cast<const Bases*>(table + row * GRID);
        by_point[0] += four.a, by_point[1] += four.c, by_point[2] += four.g, by_point[3] += four.t;
    };
    for (int at = 0; at < WORDS; ++at) {
        const unsigned word = steps.words[at * WIDTH];
        if (word == ALL_CONSERVED) continue;
#pragma unroll
        for (int place = 0; place < STEPS_A_WORD; ++place) {
            const int step = Steps::in(word, place);
            if (step != STAYS_CONSERVED) add_row((at * STEPS_A_WORD + place) * STEPS + step);
        }
    }
    add_row(TOP_ROWS + steps[ROOT] / 2 + steps[species[ROOT].left] % 2 * 2 + steps[species[ROOT].right] % 2 * 4);
}

__device__ Proposal describe(const Species* species, const RatePrior* priors, const Surrogate& surrogate,
                             const float* table, float log_total, Steps steps, const unsigned short* counts) {
    const int first = threadIdx.x % TEAM * 4, rate = threadIdx.x % 2;
    float by_point[4];
    for (int k = 0; k < 4; ++k) by_point[k] = surrogate.log_weights[first + k];
    add_up_steps(species, table + first, steps, by_point);

    const int team_start = threadIdx.x % WARP / TEAM * TEAM;
    const float central = __shfl_sync(ALL_LANES, by_point[CENTRAL_POINT % 4], team_start + CENTRAL_POINT / 4);
    float fits[4] = {};  // the slope and the curvature of each rate
    for (int column = 0; column < 4; ++column) {
        for (int k = 0; k < 4; ++k) fits[column] += (by_point[k] - central) * surrogate.gamma_fit[first + k][column];
        fits[column] = sum_over<TEAM>(fits[column]);
    }
    const CutLogistic fit = CutLogistic::fitted(priors[rate], surrogate.middle[rate], rate ? fits[2] : fits[0],
                                                rate ? fits[3] : fits[1]);

    const int free = STEPS + 2 * surrogate.model - STAYS_CONSERVED;
#pragma unroll
    for (int step = 0; step <= STEPS; ++step) {
        const int row = step == STAYS_CONSERVED || step == TURNS_FAST ? free + step : step;
        const float count = step < STEPS ? counts[row * WIDTH] : 1;
        for (int k = 0; k < 4; ++k) by_point[k] += count * surrogate.switch_logs[step * GRID + first + k];
    }
    const float own = log_sum(by_point), largest = largest_over<TEAM>(own);
    const float log_weight = largest + logf(sum_over<TEAM>(__expf(own - largest)));
    const bool is_allowed = counts[(free + TURNS_FAST) * WIDTH] == counts[TURNS_FAST * WIDTH];
    return {is_allowed ? log_weight - log_total : NEVER, fit};
}
