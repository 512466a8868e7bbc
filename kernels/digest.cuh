// From a chain's survey to its digest. sampler/weights.py and sampler/digest.py are the CPU's form.
// A warp takes one chain, and each lane takes one draw of every second set.

constexpr int SETS_A_LANE = MAX_SURROGATES * WIDTH / WARP;

struct Switch {
    int taken, passed;

    __device__ Switch(const unsigned short* counts, int which, int model) {
        const int free = STEPS + 2 * model;
        taken = counts[WIDTH * (which == BETA ? free + 1 : which == BETA2 ? TURNS_BACK : TURNS_CONSERVED)];
        passed = counts[WIDTH * (which == BETA ? free : which == BETA2 ? STAYS_FAST : STAYS_BACKGROUND)];
    }
};

// One draw of a survey.
struct Draw {
    const Densities& densities;
    Sheet& sheet;
    Steps steps;
    const double* loglik;
    int lane;

    __device__ float log_rate(int rate) const { return sheet.log_rates[rate * WIDTH + lane]; }
    __device__ float log_density(int surrogate) const { return densities.logs[surrogate][lane]; }
    __device__ float& weight(int model) const { return sheet.weights[model * WIDTH + lane]; }
    __device__ int state(int branch) const { return state_after(steps[branch]); }
    __device__ Switch counts(int which, int model) const { return Switch(sheet.counts + lane, which, model); }

    __device__ float log_mixture(int sets) const {
        float total = log_density(0);
        for (int other = 1; other < sets; ++other) total = log_add(total, log_density(other));
        return total;
    }

    // With the switch's probability summed out.
    __device__ double switch_log_prior(const double* log_gammas, int which, int model) const {
        const Switch own = counts(which, model);
        log_gammas += which * 3 * NODES;
        return log_gammas[own.taken] + log_gammas[NODES + own.passed] - log_gammas[2 * NODES + own.taken + own.passed];
    }

    // The likelihood, and all of the prior that the models share.
    __device__ double shared_log_joint(const Rules& rules, const RatePrior* priors, const double* log_gammas,
                                       const float* deletions) const {
        double sum = rules.root_log_prior[state(ROOT)] + switch_log_prior(log_gammas, ALPHA, 0);
        for (int block = 0; block < BLOCKS; ++block) sum += loglik[block * WIDTH];
        for (int rate = 0; rate < 2; ++rate) {
            const double x = log_rate(rate);
            sum += priors[rate].log_constant + priors[rate].shape * x - priors[rate].rate * exp(x);
        }
        if (rules.reversal) sum += switch_log_prior(log_gammas, BETA2, 0);
        for (int branch = 0; rules.log_deleted_weight != 0 && branch < NODES; ++branch) {
            sum += deletions[branch] * (state(branch) == CONSERVED);
        }
        return sum;
    }
};

// A chain's sets of draws.
struct Survey {
    const Densities* densities;
    Sheet* sheets;
    const unsigned* steps;
    const double* logliks;

    __device__ Draw draw(int set, int lane) const {
        return {densities[set],
                sheets[set],
                {steps + set * WORDS * WIDTH + lane},
                logliks + set * BLOCKS * WIDTH + lane,
                lane};
    }
};

// Fills in the sheets' weights and log-likelihoods.
__device__ void weigh(const Turn& turn, const Rules& rules, const RatePrior* priors, const double* log_gammas,
                      const float* deletions, const Survey& survey) {
    const int lane = threadIdx.x % WIDTH, first_set = threadIdx.x % WARP / WIDTH;
    const Draw held = survey.draw(0, HELD);
    int host = -1;
    for (float left = turn.threshold; left > 0 && host < turn.sets - 1;) {
        left -= expf(held.log_density(++host) - held.log_mixture(turn.sets));
    }
    double shared[SETS_A_LANE];
    for (int k = 0, set = first_set; k < SETS_A_LANE; ++k, set += 2) {
        shared[k] = -1e300;
        if (set >= turn.sets || lane == (set == host ? 0 : HELD)) continue;
        const Draw draw = survey.draw(set, lane);
        shared[k] = draw.shared_log_joint(rules, priors, log_gammas, deletions) - draw.log_mixture(turn.sets);
    }
    for (int model = 0; model < MODELS; ++model) {
        double logs[SETS_A_LANE], largest = -1e300;
        for (int k = 0, set = first_set; k < SETS_A_LANE; ++k, set += 2) {
            const Draw draw = survey.draw(min(set, turn.sets - 1), lane);
            const bool is_allowed = draw.counts(BETA, model).taken == draw.sheet.counts[TURNS_FAST * WIDTH + lane];
            logs[k] = is_allowed ? shared[k] + draw.switch_log_prior(log_gammas, BETA, model) : -1e300;
            largest = fmax(largest, logs[k]);
        }
        largest = largest_over<WARP>(largest);
        float weights[SETS_A_LANE], total = 0;
        for (int k = 0; k < SETS_A_LANE; ++k) {
            total += weights[k] = logs[k] - largest < -40 || logs[k] < -1e299 ? 0 : expf(logs[k] - largest);
        }
        total = sum_over<WARP>(total);
        for (int k = 0, set = first_set; k < SETS_A_LANE; ++k, set += 2) {
            if (set < turn.sets) survey.draw(set, lane).weight(model) = weights[k] > 0 ? weights[k] / total : 0;
        }
        if (threadIdx.x % WARP == 0) survey.sheets[0].logliks[model] = largest + logf(total / (WIDTH - 1));
    }
}

// What one surrogate should follow: the sums on its sheet, and the `rates` of the branches.
__device__ void add_up(int own, int sets, const Rules& rules, const Surrogate* surrogates, const Survey& survey,
                       float* rates) {
    __shared__ float all_parts[THREADS * SETS_A_LANE][3];  // by draw: its share, times the rate of each state
    float(*parts)[3] = all_parts + threadIdx.x / WARP * WARP * SETS_A_LANE;
    const int lane = threadIdx.x % WIDTH, model = surrogates[own].model;
    double mass = 0, own_mass = 0, sums[PARAMETERS] = {}, squares[PARAMETERS] = {};
    __syncwarp();
    for (int set = threadIdx.x % WARP / WIDTH; set < sets; set += 2) {
        const Draw draw = survey.draw(set, lane);
        float rivals = draw.log_density(own);
        for (int other = 0; other < sets; ++other) {
            if (other != own && surrogates[other].model == model) rivals = log_add(rivals, draw.log_density(other));
        }
        float share = draw.weight(model) * expf(draw.log_density(own) - rivals);
        share = share > LEAST_SHARE ? share : 0;
        for (int state = 0; state < 3; ++state) {
            parts[set * WIDTH + lane][state] = share * (state ? expf(draw.log_rate(state - 1)) : 1);
        }
        mass += share;
        own_mass += draw.log_density(own) - draw.log_mixture(sets) > logf(ALONE) ? share : 0;
#pragma unroll
        for (int parameter = 0; parameter < PARAMETERS; ++parameter) {
            float mean, variance;
            if (parameter < 2) {
                const float spread = draw.densities.scales[own][parameter][lane];
                mean = draw.log_rate(parameter), variance = spread * spread / (2 * LOGISTIC_SCALE * LOGISTIC_SCALE);
            } else {
                const Switch counts = draw.counts(parameter - 2, model);
                const float a = counts.taken + (float)(rules.switch_prior[parameter - 2][0] + LEAST_SHAPE);
                const float b = counts.passed + (float)(rules.switch_prior[parameter - 2][1] + LEAST_SHAPE);
                mean = logf(a / b), variance = TRIGAMMA / a + TRIGAMMA / b;
            }
            sums[parameter] += (double)share * mean;
            squares[parameter] += (double)share * mean * mean + share * variance;
        }
    }
    const auto store_sum = [](double& target, double part) {
        const double sum = sum_over<WARP>(part);
        if (threadIdx.x % WARP == 0) target = sum;
    };
    Sheet& sheet = survey.sheets[own];
    store_sum(sheet.mass, mass), store_sum(sheet.own_mass, own_mass);
#pragma unroll
    for (int parameter = 0; parameter < PARAMETERS; ++parameter) {
        store_sum(sheet.sums[parameter], sums[parameter]);
        store_sum(sheet.squares[parameter], squares[parameter]);
    }
    __syncwarp();
    for (int branch = threadIdx.x % WARP; branch < NODES; branch += WARP) {
        float total = 0;
        for (int set = 0; set < sets; ++set) {
#pragma unroll
            for (int draw = 0; draw < WIDTH; ++draw)
                total += parts[set * WIDTH + draw][survey.draw(set, draw).state(branch)];
        }
        rates[branch] = total;
    }
}
