// Scoring a gene tree from its list of joins. A lane takes one place in each row, under one draw's edge lengths.

constexpr int DRAWS_A_WARP = WARP / ROW, BATCHES = (NODES + ROW - 1) / ROW;

// One draw's slots. Those of a warp's draws are interleaved.
struct Slots {
    char* first;

    __device__ Bases& operator[](unsigned slot) const {
        return *reinterpret_cast<Bases*>(first + slot * (unsigned)sizeof(Bases[DRAWS_A_WARP]));
    }
};

// A lane's place in each row in turn. The warp loads a join to a lane, long before they are needed.
struct Rows {
    const Join* joins;
    Join* loaded;
    Join coming, present;
    int at;

    __device__ Rows(const Join* all, Join* loaded, int place)
        : joins(all + threadIdx.x), loaded(loaded), coming(*joins), at(WARP + place) {
        advance();
    }

    // The warp must have met since the last call.
    __device__ void advance() {
        if (at >= WARP) {
            loaded[threadIdx.x] = coming, coming = *(joins += WARP), at -= WARP;
            __syncwarp();
        }
        present = loaded[at], at += ROW;
    }
};

// Works out the matrices of ROW steps at a time, round and round the tree. It asks early for what it will need.
struct MatrixMaker {
    const unsigned short* order;
    const float* lengths;
    int place, batch, next_batch = 0, later_node;
    float next_length;

    __device__ MatrixMaker(const unsigned short* order, const float* lengths, int place)
        : order(order), lengths(lengths), place(place), batch(NONE) {
        next_length = lengths[node_in(0) * WIDTH], later_node = node_in(1);
    }

    __device__ int node_in(int batch) const { return order[min(batch % BATCHES * ROW + place, NODES - 1)]; }

    __device__ void make_next(const Spectrum& spectrum, Slots slots) {
        const float length = next_length;
        batch = next_batch, next_batch = (batch + 1) % BATCHES;
        next_length = lengths[later_node * WIDTH], later_node = node_in(batch + 2);
        const Matrix matrix = matrix_of(spectrum, length);
        for (int base = 0; base < 4; ++base) slots[column_slot(batch * ROW + place, base)] = matrix.columns[base];
        __syncwarp();
    }
};

// Writes a number for each block of sites. `lengths` and `loglik` are one draw's, so their entries lie WIDTH apart.
__device__ __forceinline__ void score_tree(const Join* joins, const unsigned short* order, const float* lengths,
                                           const Spectrum spectrum, double* loglik) {
    __shared__ Bases all_slots[SLOTS * DRAWS_A_WARP];
    const Slots slots = {reinterpret_cast<char*>(all_slots + threadIdx.x % DRAWS_A_WARP)};
    const int place = threadIdx.x / DRAWS_A_WARP;
    for (int set = place; set <= MISSING; set += ROW) slots[FIRST_SET + set] = members_of(set);

    MatrixMaker maker(order, lengths, place);
    __shared__ Join loaded[WARP];
    Rows rows(joins, loaded, place);
    for (int block = 0; block < BLOCKS; ++block, rows.advance()) {
        double sum = 0;
        int exponents = 0;  // of all sites together, so that no message need carry its own
        const auto make = [&](const Join join) {
            int shift = 0;
            const Bases below = joined(slots[join.first()], slots[join.second()], shift);
            exponents += shift * join.sites();
            __syncwarp();
            rows.advance();
            return below;
        };
        for (int step = rows.present.step(); step != END_OF_BLOCK; step = rows.present.step()) {
            if (step / ROW != maker.batch) maker.make_next(spectrum, slots);
            if (step == NODES - 1) {
                const int sites = rows.present.sites();
                sum += sites * site_loglik(spectrum, make(rows.present), 0);
                continue;
            }
            Matrix matrix;
            for (int base = 0; base < 4; ++base) matrix.columns[base] = slots[column_slot(step, base)];
            do {
                const Join join = rows.present;
                slots[join.target()] = passed(matrix, make(join));
            } while (rows.present.step() == step);
            __syncwarp();
        }
        sum = sum_over<WARP, DRAWS_A_WARP>(sum + exponents * LN2);
        if (place == 0) loglik[block * WIDTH] = sum;
    }
}
