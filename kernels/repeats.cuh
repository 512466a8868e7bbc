// Listing the joins that scoring a gene tree takes. likelihood/repeats.py is the CPU's form.
//
// Patterns that agree in a clade form a class, and share one message. All messages lie in numbered slots of shared
// memory, so a list of joins holds for any edge lengths. A warp makes a row of ROW joins at once.

// The first slots hold the columns of the latest matrices, which are also the messages of tips that have one base.
// A tip waits for at most two steps, so the ring is that much longer than a batch. An odd length spreads the banks.
constexpr int RING = ROW + 3;
// Then come the members of each set of bases. No tip has the empty set, so its slot takes what nothing will read.
constexpr int FIRST_SET = 4 * RING, UNREAD = FIRST_SET, ONES = FIRST_SET + MISSING;
constexpr int FIRST_STACKED = ONES + 1, SLOTS = 256;

constexpr int PATTERNS_A_LANE = 4, SLAB = PATTERNS_A_LANE * WARP, END_OF_BLOCK = NODES;
static_assert((STACK_DEPTH + 1) * ROW <= SLOTS - FIRST_STACKED, "the smallest slab must always fit");

// `step` is a place in the order of pruning, and `sites` counts those in the class.
struct alignas(8) Join {
    unsigned slots, step_and_sites;

    __device__ static Join of(unsigned sources, unsigned target, unsigned step, unsigned sites) {
        return {sources | target << 16, step | sites << 16};
    }

    __device__ unsigned first() const { return slots & 0xff; }
    __device__ unsigned second() const { return __byte_perm(slots, 0, 0x4441); }
    __device__ unsigned target() const { return slots >> 16; }
    __device__ int step() const { return step_and_sites & 0xffff; }
    __device__ int sites() const { return step_and_sites >> 16; }
};

__device__ __forceinline__ unsigned sources_of(unsigned first, unsigned second) { return first | second << 8; }

__device__ __forceinline__ unsigned column_slot(unsigned step, int base) { return step % RING + base * RING; }

// The classes of one node, in the order of their first patterns.
struct Classes {
    unsigned sources[SLAB], sites[SLAB];

    // Replaces each pattern's sources by the number of its class, and returns how many there are.
    __device__ int number(unsigned (&of_pattern)[PATTERNS_A_LANE], const int (&weights)[PATTERNS_A_LANE]) {
        constexpr unsigned NUMBERED = 1u << 31;
        int count = 0;
        __syncwarp();
#pragma unroll
        for (int k = 0; k < PATTERNS_A_LANE; ++k) {
            while (const unsigned lanes = __ballot_sync(ALL_LANES, weights[k] && of_pattern[k] < NUMBERED)) {
                const unsigned found = __shfl_sync(ALL_LANES, of_pattern[k], __ffs(lanes) - 1);
#pragma unroll
                for (int later = k; later < PATTERNS_A_LANE; ++later) {
                    if (of_pattern[later] == found) of_pattern[later] = NUMBERED | count;
                }
                if (threadIdx.x % WARP == 0) sources[count] = found, sites[count] = 0;
                ++count;
            }
        }
        __syncwarp();
#pragma unroll
        for (int k = 0; k < PATTERNS_A_LANE; ++k) {
            of_pattern[k] &= ~NUMBERED;
            if (weights[k]) atomicAdd(sites + of_pattern[k], weights[k]);
        }
        __syncwarp();
        return count;
    }
};

// For so many patterns from `first` on. Returns the end of the list, or null if their messages do not fit the slots.
//
// The messages that wait form a stack, whose levels take turns at the two ends of the slots. A node writes over its
// first child, from the last class down. That is safe, since a class never has a lower number than its part in the
// child.
__device__ Join* list_slab(const unsigned short* order, const Sites& sites, int first, int patterns, Join* joins) {
    __shared__ Classes all_classes[THREADS / WARP];
    Classes& classes = all_classes[threadIdx.x / WARP];
    const int lane = threadIdx.x % WARP;
    int weights[PATTERNS_A_LANE], sizes[STACK_DEPTH + 1], level = -1, used[2] = {};
    unsigned char stack[STACK_DEPTH + 1][PATTERNS_A_LANE];
    for (int k = 0; k < PATTERNS_A_LANE; ++k) {
        weights[k] = k * WARP + lane < patterns ? sites.weights[first + k * WARP + lane] : 0;
    }
    for (int step = 0; step < NODES; ++step) {
        const int node = order[step];
        unsigned of_pattern[PATTERNS_A_LANE];
        if (node < TIPS) {
            bool is_ambiguous = false;
            sizes[++level] = 0;
            for (int k = 0; k < PATTERNS_A_LANE; ++k) {
                const int set = weights[k] ? sites.set_of(node, first + k * WARP + lane) : MISSING;
                stack[level][k] = set == MISSING ? ONES : column_slot(step, __ffs(set) - 1);
                of_pattern[k] = sources_of(FIRST_SET + set, ONES);
                is_ambiguous |= set != MISSING && __popc(set) > 1;
            }
            if (!__ballot_sync(ALL_LANES, is_ambiguous)) continue;
        } else {
            --level;
            for (int k = 0; k < PATTERNS_A_LANE; ++k) of_pattern[k] = sources_of(stack[level][k], stack[level + 1][k]);
        }
        const int count = classes.number(of_pattern, weights), side = level % 2, below = used[side] - sizes[level];
        const auto slot_of = [=](int index) {
            return side ? SLOTS - 1 - below - index : FIRST_STACKED + below + index;
        };
        if (step < NODES - 1) {
            used[side] = below + count, sizes[level] = count;
            if (FIRST_STACKED + used[0] + used[1] > SLOTS) return nullptr;
            if (node >= TIPS) used[1 - side] -= sizes[level + 1];
        }
        for (int k = 0; k < PATTERNS_A_LANE; ++k) stack[level][k] = slot_of(of_pattern[k]);

        const int padded = (count + ROW - 1) / ROW * ROW;
        for (int index = lane; index < padded; index += WARP) {
            joins[padded - 1 - index] =
                index < count ? Join::of(classes.sources[index], slot_of(index) & 0xff, step, classes.sites[index])
                              : Join::of(sources_of(ONES, ONES), UNREAD, step, 0);
        }
        joins += padded;
    }
    return joins;
}

// Slabs are as wide as fits, since the wider they are, the more patterns share a class.
__device__ void list_joins(const unsigned short* order, const Sites& sites, Join* joins) {
    for (int block = 0; block < BLOCKS; ++block) {
        const int end = sites.block_starts[block + 1];
        for (int first = sites.block_starts[block], widest = SLAB; first < end;) {
            const int slabs = (end - first - 1) / widest + 1;
            const int patterns = ((end - first) / ROW + slabs - 1) / slabs * ROW;
            if (Join* after = list_slab(order, sites, first, patterns, joins)) {
                joins = after, first += patterns;
            } else {
                widest = patterns - ROW;
            }
            __syncwarp();
        }
        if (threadIdx.x % WARP < ROW) joins[threadIdx.x % WARP] = Join::of(0, UNREAD, END_OF_BLOCK, 0);
        joins += ROW;
    }
}
