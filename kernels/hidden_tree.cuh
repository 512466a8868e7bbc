// A surrogate's sum over all patterns of states, and a draw of one. sampler/surrogate/hidden_tree.py is the CPU's form.

__device__ __forceinline__ float log_add(float x, float y) {
    return fmaxf(x, y) + __logf(1 + __expf(-fabsf(x - y)));
}

__device__ __forceinline__ float logistic(float x) {
    const float odds = expf(-fabsf(x));
    return (x < 0 ? odds : 1) / (1 + odds);
}

template <int SIZE>
__device__ __forceinline__ float log_sum(const float (&values)[SIZE]) {
    float largest = NEVER, sum = 0;
    for (int index = 0; index < SIZE; ++index) largest = fmaxf(largest, values[index]);
    for (int index = 0; index < SIZE; ++index) sum += __expf(values[index] - largest);
    return largest + logf(sum);
}

// One lane of the CPU's `lanes.uniform`.
struct Uniforms {
    unsigned key, lane;

    __device__ float operator()(int serial) const {
        unsigned bits = (serial * WIDTH + lane) * 0x9E3779B9u + key;
        bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        return ((bits ^ bits >> 16) >> 8 | 1) * 0x1p-24f;
    }
};

constexpr int ODDS_OF_TOPS = 3 * NODES * GRID, CUMULATIVE = ODDS_OF_TOPS + TOPS * GRID, ODDS = CUMULATIVE + GRID;

// For each state of its parent: a clade's log weight, and the log odds of its branch's faster step.
struct Clade {
    float weights[3], odds[3];

    __device__ void choose(int state, float slower, float faster) {
        weights[state] = log_add(slower, faster);
        odds[state] = faster - slower;
    }

    __device__ void force(int state, float weight, float log_odds) {
        weights[state] = weight;
        odds[state] = log_odds;
    }

    __device__ float given(int state, int is_faster) const {
        return weights[state] - log_add(0, is_faster ? -odds[state] : odds[state]);
    }
};

// The log sum over the states at one point of the grid, where `column`, `switch_logs` and `odds` start.
// `order` takes the larger child first, as pruning does.
__device__ float upward(const Species* species, const unsigned short* order, int model, bool reversal,
                        const float* switch_logs, const float* column, float* odds) {
    float logs[STEPS], stack[STACK_DEPTH + 1][3], tops[TOPS];
    for (int step = 0; step < STEPS; ++step) logs[step] = switch_logs[step * GRID];
    Clade left = {}, right = {};
    for (int index = 0, waiting = 0; index < ROOT; ++index) {
        const int branch = order[index];
        const float* row = column + branch * STEPS * GRID;
        float below[3] = {};
        if (species[branch].left != NONE) {
            waiting -= 2;
            for (int state = 0; state < 3; ++state) below[state] = stack[waiting][state] + stack[waiting + 1][state];
        }
        Clade clade;
        clade.choose(0, below[0] + row[0] + logs[0], below[1] + row[GRID] + logs[1]);
        const float conserved = below[1] + row[2 * GRID], fast = below[2] + row[5 * GRID];
        if (species[branch].is_free[model]) {
            clade.choose(1, conserved + logs[2], below[2] + row[3 * GRID] + logs[3]);
        } else {
            clade.force(1, conserved, NEVER);
        }
        if (reversal) {
            clade.choose(2, below[1] + row[4 * GRID] + logs[4], fast + logs[5]);
        } else {
            clade.force(2, fast, -NEVER);
        }
        for (int state = 0; state < 3; ++state) {
            stack[waiting][state] = clade.weights[state];
            odds[(3 * branch + state) * GRID] = clade.odds[state];
        }
        ++waiting;
        if (branch == species[ROOT].left) left = clade;
        if (branch == species[ROOT].right) right = clade;
    }
#pragma unroll
    for (int top = 0; top < TOPS; ++top) {
        const int state = top & 1;
        tops[top] = column[(TOP_ROWS + top) * GRID] + column[(ROOT * STEPS + 2 * state) * GRID] +
                    left.given(state, top >> 1 & 1) + right.given(state, top >> 2);
    }
    const float total = log_sum(tops);
#pragma unroll
    for (int top = 0; top < TOPS; ++top) odds[ODDS_OF_TOPS + top * GRID] = tops[top] - total;
    return total;
}

// A point of the grid, and then the states from the root down. A lane's `steps` lie WIDTH apart.
__device__ void draw_steps(const Species* species, const float* odds, Uniforms uniform, unsigned char* steps) {
    const float pick = uniform(NODES) * odds[CUMULATIVE + GRID - 1];
    int point = 0;
    for (int span = GRID / 2; span > 0; span /= 2) point += odds[CUMULATIVE + point + span - 1] < pick ? span : 0;
    odds += point;

    int top = 0;  // the first is never forbidden, so it takes what rounding leaves
    float threshold = uniform(ROOT);
    for (int other = 1; other < TOPS; ++other) {
        const float chance = expf(fminf(odds[ODDS_OF_TOPS + other * GRID], 0));
        if (threshold >= 0 && threshold < chance) top = other;
        threshold -= chance;
    }
    steps[ROOT * WIDTH] = 2 * (top & 1);
    for (int branch = ROOT - 1; branch >= 0; --branch) {
        const int parent = species[branch].parent, above = state_after(steps[parent * WIDTH]);
        const bool is_faster = parent == ROOT ? top >> (branch == species[ROOT].left ? 1 : 2) & 1
                                              : uniform(branch) < logistic(odds[(3 * branch + above) * GRID]);
        steps[branch * WIDTH] = 2 * above + is_faster;
    }
}
