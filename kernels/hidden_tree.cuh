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

// By point of the grid: the chance of each branch's faster step, given each state of its parent; that of each top; and
// the running sum of the points' own.
constexpr int OF_TOPS = 3 * NODES * GRID, CUMULATIVE = OF_TOPS + TOPS * GRID, CHANCES = CUMULATIVE + GRID;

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

// The log sum over the states at one point of the grid, where `column`, `switch_logs` and `chances` start.
// `order` takes the larger child first, as pruning does.
__device__ float upward(const Species* species, const unsigned short* order, int model, bool reversal,
                        const float* switch_logs, const float* column, float* chances) {
    float logs[STEPS], stack[STACK_DEPTH + 1][3], tops[TOPS];
    for (int step = 0; step < STEPS; ++step) logs[step] = switch_logs[step * GRID];
    Clade left = {}, right = {};
    for (int index = 0, waiting = 0; index < ROOT; ++index) {
        const int branch = order[index];
        const float* rows = column + branch * STEPS * GRID;
        float row[STEPS] = {};
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            if (step != STAYS_CONSERVED && (step != TURNS_BACK || reversal)) row[step] = rows[step * GRID];
        }
        float below[3] = {};
        if (species[branch].left != NONE) {
            waiting -= 2;
            for (int state = 0; state < 3; ++state) below[state] = stack[waiting][state] + stack[waiting + 1][state];
        }
        Clade clade;
        clade.choose(0, below[0] + row[0] + logs[0], below[1] + row[1] + logs[1]);
        const float conserved = below[1], fast = below[2] + row[5];
        if (species[branch].is_free[model]) {
            clade.choose(1, conserved + logs[2], below[2] + row[3] + logs[3]);
        } else {
            clade.force(1, conserved, NEVER);
        }
        if (reversal) {
            clade.choose(2, below[1] + row[4] + logs[4], fast + logs[5]);
        } else {
            clade.force(2, fast, -NEVER);
        }
        for (int state = 0; state < 3; ++state) {
            stack[waiting][state] = clade.weights[state];
            if (state < 2 || reversal) chances[(3 * branch + state) * GRID] = logistic(clade.odds[state]);
        }
        ++waiting;
        if (branch == species[ROOT].left) left = clade;
        if (branch == species[ROOT].right) right = clade;
    }
#pragma unroll
    for (int top = 0; top < TOPS; ++top) {
        const int state = top & 1;
        tops[top] = column[(TOP_ROWS + top) * GRID] + (state ? 0 : column[ROOT * STEPS * GRID]) +
                    left.given(state, top >> 1 & 1) + right.given(state, top >> 2);
    }
    const float total = log_sum(tops);
#pragma unroll
    for (int top = 0; top < TOPS; ++top) chances[OF_TOPS + top * GRID] = expf(fminf(tops[top] - total, 0));
    return total;
}

// A point of the grid, and then the states from the root down.
__device__ void draw_steps(const Species* species, bool reversal, const float* chances, Uniforms uniform,
                           unsigned (&words)[WORDS]) {
    const float pick = uniform(NODES) * chances[CUMULATIVE + GRID - 1];
    int point = 0;
    for (int span = GRID / 2; span > 0; span /= 2) point += chances[CUMULATIVE + point + span - 1] < pick ? span : 0;
    chances += point;

    int top = 0;  // the first is never forbidden, so it takes what rounding leaves
    float threshold = uniform(ROOT);
    for (int other = 1; other < TOPS; ++other) {
        const float chance = chances[OF_TOPS + other * GRID];
        if (threshold >= 0 && threshold < chance) top = other;
        threshold -= chance;
    }
    for (int at = WORDS - 1; at >= 0; --at) {
        // By place, a bit for each state of the parent. So the loads need not wait for the draws above.
        unsigned is_faster[STEPS_A_WORD], word = ALL_CONSERVED;
#pragma unroll
        for (int place = 0; place < STEPS_A_WORD; ++place) {
            const int branch = min(at * STEPS_A_WORD + place, ROOT - 1);
            const float* own = chances + 3 * branch * GRID;
            const float drawn = uniform(branch);
            is_faster[place] = (drawn < own[0]) | (drawn < own[GRID]) << 1 | (!reversal || drawn < own[2 * GRID]) << 2;
        }
#pragma unroll
        for (int place = STEPS_A_WORD - 1; place >= 0; --place) {
            const int branch = at * STEPS_A_WORD + place;
            if (branch > ROOT) continue;
            unsigned step = 2 * (top & 1);
            if (branch < ROOT) {
                const unsigned parent = species[branch].parent, there = parent / STEPS_A_WORD;
                const int above = state_after(Steps::in(there == at ? word : words[there], parent % STEPS_A_WORD));
                const int side = branch == species[ROOT].left ? 1 : 2;
                step = 2 * above + ((parent == ROOT ? top >> side : is_faster[place] >> above) & 1);
            }
            word ^= (step ^ STAYS_CONSERVED) << STEP_BITS * place;
        }
        words[at] = word;
    }
}
