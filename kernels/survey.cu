// The survey of many chains at once. sampler/survey.py is the CPU's form.
//
// A job is one surrogate of one chain. Its table stays on the device, for as long as the gene tree and the surrogate
// stay the same. Its sixteen draws go back to the host on a sheet.
#include "messages.cuh"
#include "potentials.cuh"
#include "hidden_tree.cuh"
#include "density.cuh"

__device__ __forceinline__ long long surrogate_of(const Job& job) {
    return (long long)job.locus * MAX_SURROGATES + job.set;
}

// One warp per job, and a lane per edge: its length at the reference rates, and the lengths at which to profile it.
extern "C" __global__ void place_knots(const Job* profile_jobs, const Request* requests, const Edge* edges,
                                       const Gene* genes, const Branch* branches, const Surrogate* surrogates,
                                       const float* references, Profile* profiles, int count) {
    const long long index = thread_number() / WARP;
    if (index >= count) return;
    const Job job = profile_jobs[index];
    const Genealogy tree(job.tree, edges, genes, branches);
    const float* reference = references + surrogate_of(job) * NODES;
    const RateRange range(surrogates[surrogate_of(job)], reference);
    const auto rate_of = [=](int branch) { return reference[branch]; };
    const int root = requests[job.tree].root, left = tree.edges[root].left, right = tree.edges[root].right;
    for (int node = threadIdx.x % WARP; node < NODES; node += WARP) {
        Profile& profile = profiles[index * NODES + node];
        profile.length = node == right ? SHORTEST_EDGE : tree.length(node, rate_of);
        if (node == left) profile.length += tree.length(right, rate_of);
        const float duration = tree.profiled_duration(node, root);
        for (int knot = 0; knot < KNOTS; ++knot) {
            profile.knots[knot] = duration * expf(range.middle + range.half * (float)CHEBYSHEV_NODES[knot]);
        }
    }
}

// One warp per job, and a lane per point of the rates' grid.
extern "C" __global__ void tabulate(const Job* profile_jobs, const Request* requests, const Edge* edges,
                                    const Gene* genes, const Branch* branches, const Species* species,
                                    const Rules* rules, const Surrogate* surrogates, const float* references,
                                    const float* deletions, Profile* profiles, float* tables, int count) {
    const long long index = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (index >= count) return;
    profiles += index * NODES;
    for (int node = lane; node < NODES; node += WARP) fit_polynomial(profiles[node]);
    __syncwarp();

    const Job job = profile_jobs[index];
    const Surrogate& surrogate = surrogates[surrogate_of(job)];
    const float* reference = references + surrogate_of(job) * NODES;
    const RateRange range(surrogate, reference);
    for (int point = lane; point < GRID; point += WARP) {
        float* column = tables + (long long)job.table * TABLE + point;
        for (int branch = 0; branch < NODES; ++branch) {
            const float deletion = deletions[(long long)job.locus * NODES + branch];
            for (int step = 0; step < STEPS; ++step) {
                const float prior = branch == ROOT ? (float)rules->root_log_prior[step >= STAYS_CONSERVED] : 0;
                column[(branch * STEPS + step) * GRID] = prior + (STATE_AFTER[step] == CONSERVED ? deletion : 0);
            }
        }
        const Genealogy tree(job.tree, edges, genes, branches);
        add_edges(tree, requests[job.tree].root, species, surrogate, reference, range, profiles, point, column);
    }
}

// One warp per job, and a lane per point of both grids: their distribution, and the log of the whole sum.
extern "C" __global__ void sum_states(const Job* profile_jobs, const Species* species,
                                      const unsigned short* species_order, const Rules* rules,
                                      const Surrogate* surrogates, const float* tables, float* cumulative,
                                      float* log_totals, int count) {
    const long long index = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (index >= count) return;
    const Job job = profile_jobs[index];
    const Surrogate& surrogate = surrogates[surrogate_of(job)];
    const HiddenTree tree = {species, species_order, surrogate, tables + (long long)job.table * TABLE, rules->reversal};
    const int points = surrogate.switch_points * GRID;
    cumulative += (long long)job.table * POINTS;

    float largest = NEVER;
    for (int point = lane; point < points; point += WARP) {
        float tops[TOPS];
        const float weight =
            surrogate.log_weights[point % GRID] + surrogate.switch_logs[STEPS * MAX_SWITCH_POINTS + point / GRID];
        cumulative[point] = tree.upward(point, tops, [](int, const Clade&) {}) + weight;
        largest = fmaxf(largest, cumulative[point]);
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        largest = fmaxf(largest, __shfl_xor_sync(0xffffffffu, largest, distance));
    }
    for (int point = lane; point < points; point += WARP) cumulative[point] = expf(cumulative[point] - largest);
    __syncwarp();
    if (lane > 0) return;
    double running = 0;
    for (int point = 0; point < points; ++point) cumulative[point] = running += cumulative[point];
    log_totals[job.table] = largest + logf(running);
}

// One thread per draw: its states and rates, and its density under each of the chain's surrogates.
extern "C" __global__ void draw_states(const Job* draw_jobs, const Progress* progress, const Core* cores,
                                       const Branch* branches, const unsigned* keys, const Species* species,
                                       const unsigned short* species_order, const Rules* rules,
                                       const RatePrior* rate_priors, const Surrogate* surrogates, const float* tables,
                                       const float* cumulative, const float* log_totals, float* odds, Sheet* sheets,
                                       int count) {
    const long long index = thread_number() / WIDTH;
    const unsigned lane = threadIdx.x % WIDTH;
    if (index >= count || draw_jobs[index].set == MAX_SURROGATES) return;
    const Job job = draw_jobs[index];
    const long long first_table = job.table - job.set;
    const int sets = progress[job.locus].sets;
    const Uniforms uniform = {keys[(long long)job.tree * MAX_SURROGATES + job.set], lane};
    surrogates += (long long)job.locus * MAX_SURROGATES;
    Sheet& sheet = sheets[index];
    unsigned char* steps = sheet.steps + lane;

    if (lane == HELD) {
        branches += (long long)job.tree * NODES;
        for (int branch = 0; branch < NODES; ++branch) steps[branch * WIDTH] = branches[branch].step;
    } else {
        const long long own = job.table;
        const HiddenTree tree = {species, species_order, surrogates[job.set], tables + own * TABLE, rules->reversal};
        tree.draw(cumulative + own * POINTS, uniform, odds + index * NODES * 3 * WIDTH + lane, steps);
    }
    count_steps(species, steps, sheet.counts + lane);
    for (int other = 0; other < sets; ++other) {
        describe(species, rate_priors, surrogates[other], tables + (first_table + other) * TABLE,
                 log_totals[first_table + other], steps, sheet.counts + lane, sheet.proposals[other] + lane);
    }

    float log_rates[2];
    for (int rate = 0; rate < 2; ++rate) {
        const CutLogistic own = CutLogistic::loaded(sheet.proposals[job.set] + lane, rate);
        const float drawn = own.draw(rate_priors[rate], uniform(NODES + 1 + rate));
        sheet.log_rates[rate * WIDTH + lane] = log_rates[rate] = lane == HELD ? cores[job.tree].log_rates[rate] : drawn;
    }
    for (int other = 0; other < sets; ++other) {
        const float* proposal = sheet.proposals[other] + lane;
        sheet.log_densities[other * WIDTH + lane] = proposal[0] +
                                                    CutLogistic::loaded(proposal, 0).log_density(log_rates[0]) +
                                                    CutLogistic::loaded(proposal, 1).log_density(log_rates[1]);
    }
}

// One warp per draw: the likelihood of the gene tree under its rates. The set after the surrogates' has the rungs.
extern "C" __global__ void score_draws(const Job* draw_jobs, const Request* requests, const Edge* edges,
                                       const Gene* genes, const Branch* branches, const unsigned short* orders,
                                       const Spectrum* spectra, const Span* spans, const unsigned char* bases,
                                       const float* weights, const float* rung_rates, Sheet* sheets, int count) {
    const long long index = thread_number() / WARP / WIDTH;
    const int draw = thread_number() / WARP % WIDTH;
    if (index >= count) return;
    const Job job = draw_jobs[index];
    Sheet& sheet = sheets[index];
    const bool is_rung = job.set == MAX_SURROGATES;
    const float r1 = is_rung ? 0 : expf(sheet.log_rates[draw]), r2 = is_rung ? 0 : expf(sheet.log_rates[WIDTH + draw]);
    const auto rate_of = [&](int branch) {
        if (is_rung) return rung_rates[((long long)job.locus * NODES + branch) * WIDTH + draw];
        const int state = STATE_AFTER[sheet.steps[branch * WIDTH + draw]];
        return state < CONSERVED ? 1.f : state == CONSERVED ? r1 : r2;
    };
    const Genealogy tree(job.tree, edges, genes, branches);
    score_tree(orders + (long long)job.tree * NODES, [&](int node) { return tree.length(node, rate_of); },
               spectra[requests[job.tree].composition], Sites(spans[job.locus], bases, weights), sheet.loglik + draw,
               WIDTH);
}
