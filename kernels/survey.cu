// The survey of many chains at once. sampler/survey.py is the CPU's form.
//
// A job is one surrogate of one chain. Its table stays on the device, for as long as the gene tree and the surrogate
// stay the same. Only a digest of its sixteen draws goes back to the host.
#include "messages.cuh"
#include "scoring.cuh"
#include "potentials.cuh"
#include "hidden_tree.cuh"
#include "density.cuh"
#include "digest.cuh"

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
                column[(branch * STEPS + step) * GRID] = prior + (state_after(step) == CONSERVED ? deletion : 0);
            }
        }
        const Genealogy tree(job.tree, edges, genes, branches);
        add_edges(tree, requests[job.tree].root, species, surrogate, reference, range, profiles, point, column);
    }
}

// One warp per job, and a lane per point of the grid: the odds that draws need, and the log of the whole sum.
extern "C" __global__ void sum_states(const Job* profile_jobs, const Species* species,
                                      const unsigned short* species_order, const Rules* rules,
                                      const Surrogate* surrogates, const float* tables, float* odds, float* log_totals,
                                      int count) {
    static_assert(GRID == WARP, "GRID");
    const long long index = thread_number() / WARP;
    const int point = threadIdx.x % WARP;
    if (index >= count) return;
    const Job job = profile_jobs[index];
    const Surrogate& surrogate = surrogates[surrogate_of(job)];
    odds += (long long)job.table * ODDS;

    const float total = upward(species, species_order, surrogate.model, rules->reversal, surrogate.switch_logs + point,
                               tables + (long long)job.table * TABLE + point, odds + point) +
                        (surrogate.log_weights[point] + surrogate.switch_logs[STEPS * GRID + point]);
    const float largest = largest_over<WARP>(total);
    odds[CUMULATIVE + point] = expf(total - largest);
    __syncwarp();
    if (point > 0) return;
    double running = 0;
    for (int at = CUMULATIVE; at < ODDS; ++at) odds[at] = running += odds[at];
    log_totals[job.table] = largest + logf(running);
}

// One thread per draw: its states and rates, and its density under each of the chain's surrogates.
extern "C" __global__ void draw_states(const Job* draw_jobs, const Turn* turns, const unsigned char* held_steps,
                                       const Species* species, const RatePrior* rate_priors,
                                       const Surrogate* surrogates, const float* tables, const float* odds,
                                       const float* log_totals, Survey* surveys, int count) {
    const long long index = thread_number() / WIDTH;
    const unsigned lane = threadIdx.x % WIDTH;
    if (index >= count || draw_jobs[index].set == MAX_SURROGATES) return;
    const Job job = draw_jobs[index];
    const long long first_table = job.table - job.set;
    const Turn& turn = turns[job.tree];
    const int sets = turn.sets;
    const Uniforms uniform = {turn.keys[job.set], lane};
    surrogates += (long long)job.locus * MAX_SURROGATES;
    Survey& survey = surveys[index];
    unsigned char* steps = survey.steps + lane;

    if (lane == HELD) {
        held_steps += (long long)job.tree * NODES;
        for (int branch = 0; branch < NODES; ++branch) steps[branch * WIDTH] = held_steps[branch];
    } else {
        draw_steps(species, odds + (long long)job.table * ODDS, uniform, steps);
    }
    count_steps(species, steps, survey.counts + lane);
    for (int other = 0; other < sets; ++other) {
        describe(species, rate_priors, surrogates[other], tables + (first_table + other) * TABLE,
                 log_totals[first_table + other], steps, survey.counts + lane, survey.proposals[other] + lane);
    }

    float log_rates[2];
    for (int rate = 0; rate < 2; ++rate) {
        const CutLogistic own = CutLogistic::loaded(survey.proposals[job.set] + lane, rate);
        const float drawn = own.draw(rate_priors[rate], uniform(NODES + 1 + rate));
        survey.log_rates[rate * WIDTH + lane] = log_rates[rate] = lane == HELD ? turn.log_rates[rate] : drawn;
    }
    for (int other = 0; other < sets; ++other) {
        const float* proposal = survey.proposals[other] + lane;
        survey.log_densities[other * WIDTH + lane] = proposal[0] +
                                                    CutLogistic::loaded(proposal, 0).log_density(log_rates[0]) +
                                                    CutLogistic::loaded(proposal, 1).log_density(log_rates[1]);
    }
}

// One thread per draw: the gene tree's edges under its rates. The set after the surrogates' has the rungs.
extern "C" __global__ void stretch_edges(const Job* draw_jobs, const Edge* edges, const Gene* genes,
                                         const Branch* branches, const float* rung_rates, const Survey* surveys,
                                         float* lengths, int count) {
    const long long index = thread_number() / WIDTH;
    const int draw = threadIdx.x % WIDTH;
    if (index >= count) return;
    const Job job = draw_jobs[index];
    const Survey& survey = surveys[index];
    const bool is_rung = job.set == MAX_SURROGATES;
    const float r1 = is_rung ? 0 : expf(survey.log_rates[draw]), r2 = is_rung ? 0 : expf(survey.log_rates[WIDTH + draw]);
    const auto rate_of = [&](int branch) {
        if (is_rung) return rung_rates[((long long)job.locus * NODES + branch) * WIDTH + draw];
        const int state = state_after(survey.steps[branch * WIDTH + draw]);
        return state < CONSERVED ? 1.f : state == CONSERVED ? r1 : r2;
    };
    const Genealogy tree(job.tree, edges, genes, branches);
    for (int node = 0; node < NODES; ++node) lengths[(index * NODES + node) * WIDTH + draw] = tree.length(node, rate_of);
}

// Half a warp per draw: the likelihood of the gene tree under its rates.
extern "C" __global__ void score_draws(const Job* draw_jobs, const Request* requests, const unsigned short* orders,
                                       const Spectrum* spectra, const Span* spans, const unsigned char* bases,
                                       const float* weights, const float* lengths, Survey* surveys, int count) {
    const long long index = thread_number() / HALF / WIDTH;
    const int draw = thread_number() / HALF % WIDTH;
    if (index >= count) return;
    const Job job = draw_jobs[index];
    lengths += index * NODES * WIDTH + draw;
    score_tree(orders + (long long)job.tree * NODES, [=](int node) { return lengths[node * WIDTH]; },
               spectra[requests[job.tree].composition], Sites(spans[job.locus], bases, weights),
               surveys[index].loglik + draw, WIDTH);
}

// One warp per chain.
extern "C" __global__ void digest_surveys(const Turn* turns, const Rules* rules, const RatePrior* rate_priors,
                                          const double* log_gammas, const Surrogate* surrogates, const float* deletions,
                                          const Survey* surveys, Sheet* sheets, unsigned* steps, float* rates,
                                          double* rungs, int count) {
    const long long tree = thread_number() / WARP, locus = tree / CHAINS;
    if (tree >= count) return;
    const Turn& turn = turns[tree];
    const long long first = turn.first_job;
    surveys += first, sheets += first;
    for (int at = threadIdx.x % WARP; turn.has_rungs && at < BLOCKS * WIDTH; at += WARP) {
        rungs[tree * BLOCKS * WIDTH + at] = surveys[turn.sets].loglik[at];
    }
    if (turn.sets == 0) return;
    weigh(turn, *rules, rate_priors, log_gammas, deletions + locus * NODES, surveys, sheets);
    for (int set = threadIdx.x % WARP / WIDTH; set < turn.sets; set += 2) {
        Draw{surveys[set], (int)threadIdx.x % WIDTH}.copy_to(sheets[set], steps + (first + set) * WORDS * WIDTH);
    }
    for (int own = 0; own < turn.sets; ++own) {
        add_up(own, turn.sets, *rules, surrogates + locus * MAX_SURROGATES, surveys, sheets,
               rates + (first + own) * NODES);
    }
}
