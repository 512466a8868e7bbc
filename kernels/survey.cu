// The survey of many chains at once. sampler/survey.py is the CPU's form.
//
// A job is one surrogate of one chain. Its table stays on the device, for as long as the gene tree and the surrogate
// stay the same. Only a digest of its sixteen draws goes back to the host.
#include "messages.cuh"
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

// One thread per edge of each job.
extern "C" __global__ void fit_polynomials(Profile* profiles, int count) {
    if (thread_number() < (long long)count * NODES) fit_polynomial(profiles[thread_number()]);
}

// One warp per job, and a lane per point of the rates' grid.
extern "C" __global__ void tabulate(const Job* table_jobs, const Request* requests, const Edge* edges,
                                    const Gene* genes, const Branch* branches, const Species* species,
                                    const Rules* rules, const Surrogate* surrogates, const float* references,
                                    const float* deletions, const Profile* profiles, float* tables, int count) {
    static_assert(GRID == WARP, "GRID");
    if (thread_number() / WARP >= count) return;
    const Job job = table_jobs[thread_number() / WARP];
    const Surrogate& surrogate = surrogates[surrogate_of(job)];
    const float* reference = references + surrogate_of(job) * NODES;
    const int point = threadIdx.x % WARP;
    float* column = tables + (long long)job.table * TABLE + point;
    float conserved = rules->root_log_prior[1];
    for (int branch = 0; branch < NODES; ++branch) {
        const float deletion = deletions[(long long)job.locus * NODES + branch];
        const float prior = branch == ROOT ? rules->root_log_prior[0] - rules->root_log_prior[1] : 0;
        conserved += deletion;
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            if (step == STAYS_CONSERVED) continue;
            column[(branch * STEPS + step) * GRID] = prior - (state_after(step) == CONSERVED ? 0 : deletion);
        }
    }
    add_edges(Genealogy(job.tree, edges, genes, branches), requests[job.tree].root, species, surrogate, reference,
              RateRange(surrogate, reference), profiles + (long long)job.profile * NODES, point, conserved, column);
}

// One warp per job, and a lane per point of the grid: the chances that draws need, and the log of the whole sum.
extern "C" __global__ void sum_states(const Job* table_jobs, const Species* species,
                                      const unsigned short* species_order, const Rules* rules,
                                      const Surrogate* surrogates, const float* tables, float* chances,
                                      float* log_totals, int count) {
    const long long index = thread_number() / WARP;
    const int point = threadIdx.x % WARP;
    if (index >= count) return;
    const Job job = table_jobs[index];
    const Surrogate& surrogate = surrogates[surrogate_of(job)];
    chances += (long long)job.table * CHANCES;

    const float total = upward(species, species_order, surrogate.model, rules->reversal, surrogate.switch_logs + point,
                               tables + (long long)job.table * TABLE + point, chances + point) +
                        (surrogate.log_weights[point] + surrogate.switch_logs[STEPS * GRID + point]);
    const float largest = largest_over<WARP>(total), own = expf(total - largest);
    double running = 0;
    for (int other = 0; other < GRID; ++other) {
        running += __shfl_sync(ALL_LANES, own, other);
        if (other == point) chances[CUMULATIVE + point] = running;
    }
    if (point == 0) log_totals[job.table] = largest + logf(running);
}

// One thread per draw.
extern "C" __global__ void draw_states(const Job* draw_jobs, const Turn* turns, const unsigned char* held_steps,
                                       const Species* species, const Rules* rules, const float* chances, Sheet* sheets,
                                       unsigned* steps, int count) {
    const long long index = thread_number() / WIDTH;
    const unsigned lane = threadIdx.x % WIDTH;
    if (index >= count || draw_jobs[index].set >= MAX_SURROGATES) return;
    const Job job = draw_jobs[index];
    unsigned words[WORDS];
    draw_steps(species, rules->reversal, chances + (long long)job.table * CHANCES,
               {turns[job.tree].keys[job.set], lane}, words);
    held_steps += (long long)job.tree * NODES;
    for (int at = 0; at < WORDS; ++at) {
        if (lane == HELD) {
            unsigned word = ALL_CONSERVED;
#pragma unroll
            for (int place = 0; place < STEPS_A_WORD; ++place) {
                const int branch = at * STEPS_A_WORD + place;
                if (branch < NODES) word ^= (held_steps[branch] ^ STAYS_CONSERVED) << STEP_BITS * place;
            }
            words[at] = word;
        }
        steps[(index * WORDS + at) * WIDTH + lane] = words[at];
    }
    count_steps(species, words, sheets[index].counts + lane);
}

// One team per draw: its rates, and its density under each of the chain's surrogates, starting with its own.
extern "C" __global__ void draw_rates(const Job* draw_jobs, const Turn* turns, const Species* species,
                                      const RatePrior* rate_priors, const Surrogate* surrogates, const float* tables,
                                      const float* log_totals, const unsigned* steps, Sheet* sheets,
                                      Densities* densities, int count) {
    const long long index = thread_number() / TEAM / WIDTH;
    const unsigned lane = thread_number() / TEAM % WIDTH, rate = threadIdx.x % 2;
    if (index >= count || draw_jobs[index].set >= MAX_SURROGATES) return;
    const Job job = draw_jobs[index];
    const Turn& turn = turns[job.tree];
    const bool writes = threadIdx.x % TEAM < 2;
    float log_rate = turn.log_rates[rate];
    for (int done = 0, other = job.set; done < turn.sets; ++done, other = other + 1 < turn.sets ? other + 1 : 0) {
        const long long table = job.table - job.set + other;
        const Proposal proposal = describe(species, rate_priors, surrogates[surrogate_of(job) - job.set + other],
                                           tables + table * TABLE, log_totals[table],
                                           {steps + index * WORDS * WIDTH + lane}, sheets[index].counts + lane);
        if (done == 0 && lane != HELD) {
            log_rate = proposal.rate.draw(rate_priors[rate], Uniforms{turn.keys[job.set], lane}(NODES + 1 + rate));
        }
        const float log_density = proposal.log_probability + sum_over<2>(proposal.rate.log_density(log_rate));
        if (writes) densities[index].scales[other][rate][lane] = proposal.rate.scale;
        if (writes && rate == 0) densities[index].logs[other][lane] = log_density;
    }
    if (writes) sheets[index].log_rates[rate * WIDTH + lane] = log_rate;
}

// One block per job: the gene tree's edges under the rates of each draw, rung or trial.
extern "C" __global__ void stretch_edges(const Job* draw_jobs, const Edge* edges, const Gene* genes,
                                         const Branch* branches, const Rules* rules, const float* rung_rates,
                                         const Sheet* sheets, const unsigned* steps, float* lengths) {
    const long long index = blockIdx.x;
    const int draw = threadIdx.x % WIDTH;
    const Job job = draw_jobs[index];
    const bool is_drawn = job.set < MAX_SURROGATES;
    const float* log_rates = sheets[index].log_rates + draw;
    const float r1 = is_drawn ? expf(log_rates[0]) : 0, r2 = is_drawn ? expf(log_rates[WIDTH]) : 0;
    const Steps own = {steps + index * WORDS * WIDTH + draw};
    const auto rate_of = [&](int branch) {
        if (job.set == TRIALS) return rules->trial_rates[draw];
        if (job.set == RUNGS) return rung_rates[((long long)job.locus * NODES + branch) * WIDTH + draw];
        const int state = state_after(own[branch]);
        return state < CONSERVED ? 1.f : state == CONSERVED ? r1 : r2;
    };
    const Genealogy tree(job.tree, edges, genes, branches);
    for (int node = threadIdx.x / WIDTH; node < NODES; node += THREADS / WIDTH) {
        lengths[(index * NODES + node) * WIDTH + draw] = tree.length(node, rate_of);
    }
}

// One warp per chain.
extern "C" __global__ void digest_surveys(const Turn* turns, const Rules* rules, const RatePrior* rate_priors,
                                          const double* log_gammas, const Surrogate* surrogates, const float* deletions,
                                          const Densities* densities, const unsigned* steps, const double* logliks,
                                          Sheet* sheets, float* rates, double* rungs, int count) {
    const long long tree = thread_number() / WARP, locus = tree / CHAINS;
    if (tree >= count) return;
    const Turn& turn = turns[tree];
    const long long first = turn.first_job;
    const Survey survey = {densities + first, sheets + first, steps + first * WORDS * WIDTH,
                           logliks + first * BLOCKS * WIDTH};
    for (int at = threadIdx.x % WARP; turn.has_rungs && at < BLOCKS * WIDTH; at += WARP) {
        rungs[tree * BLOCKS * WIDTH + at] = survey.logliks[turn.sets * BLOCKS * WIDTH + at];
    }
    if (turn.sets == 0) return;
    weigh(turn, *rules, rate_priors, log_gammas, deletions + locus * NODES, survey);
    for (int own = 0; own < turn.sets; ++own) {
        add_up(own, turn.sets, *rules, surrogates + locus * MAX_SURROGATES, survey, rates + (first + own) * NODES);
    }
}
