// The steps of pruning that the kernels share. The launcher declares the records and the constants, from Python's.

__device__ __forceinline__ long long thread_number() { return (long long)blockIdx.x * THREADS + threadIdx.x; }

constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr double LN2 = 0.6931471805599453;

// Over each group of so many neighbouring lanes, or over those of them that lie a STRIDE apart. All get the sum.
template <int LANES, int STRIDE = 1, class Number>
__device__ __forceinline__ Number sum_over(Number value) {
    for (int distance = LANES / 2; distance >= STRIDE; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

template <int LANES, class Number>
__device__ __forceinline__ Number largest_over(Number value) {
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        const Number other = __shfl_xor_sync(ALL_LANES, value, distance);
        value = other > value ? other : value;
    }
    return value;
}

__device__ __forceinline__ float dot(const Bases x, const Bases y) {
    return x.a * y.a + x.c * y.c + x.g * y.g + x.t * y.t;
}

__device__ __forceinline__ Bases bases_of(const float* x) { return {x[0], x[1], x[2], x[3]}; }

__device__ __forceinline__ Bases product(const Bases x, const Bases y) {
    return {x.a * y.a, x.c * y.c, x.g * y.g, x.t * y.t};
}

// Scales by a power of two, which is exact, so that the largest entry lies in [1, 2).
__device__ __forceinline__ Bases joined(const Bases x, const Bases y, int& exponent) {
    const Bases p = product(x, y);
    const int shift = (__float_as_int(fmaxf(fmaxf(p.a, p.c), fmaxf(p.g, p.t))) >> 23) - 127;
    const float scale = __int_as_float((127 - shift) << 23);
    exponent += shift;
    return {p.a * scale, p.c * scale, p.g * scale, p.t * scale};
}

// Column j has the chances of ending in base j.
__device__ __forceinline__ Bases passed(const Matrix& matrix, const Bases x) {
    const Bases a = matrix.columns[0], c = matrix.columns[1], g = matrix.columns[2], t = matrix.columns[3];
    return {dot({a.a, c.a, g.a, t.a}, x), dot({a.c, c.c, g.c, t.c}, x), dot({a.g, c.g, g.g, t.g}, x),
            dot({a.t, c.t, g.t, t.t}, x)};
}

// P = I + sum of expm1(eigenvalue x length) x projector. With exp, short edges would cancel in single precision.
__device__ __forceinline__ Matrix matrix_of(const Spectrum& spectrum, float length) {
    float decays[3];
    for (int term = 0; term < 3; ++term) decays[term] = expm1f(spectrum.eigenvalues[term] * length);
    Matrix matrix;
    for (int to = 0; to < 4; ++to) {
        float column[4] = {};
        for (int from = 0; from < 4; ++from) {
            for (int term = 0; term < 3; ++term)
                column[from] += decays[term] * spectrum.projectors[term][4 * from + to];
            column[from] = fmaxf(column[from] + (from == to), SMALLEST_PROBABILITY);
        }
        matrix.columns[to] = bases_of(column);
    }
    return matrix;
}

__device__ __forceinline__ Bases members_of(int set) {
    return {set & 1 ? 1.f : 0.f, set & 2 ? 1.f : 0.f, set & 4 ? 1.f : 0.f, set & 8 ? 1.f : 0.f};
}

__device__ __forceinline__ double site_loglik(const Spectrum& spectrum, const Bases whole, int exponent) {
    return logf(dot(bases_of(spectrum.frequencies), whole)) + exponent * LN2;
}

// One locus's site patterns. Loci lie end to end, so a short one costs no more than its length.
struct Sites {
    const unsigned char* bases;
    const float* weights;
    const int* block_starts;
    int width;

    __device__ Sites(const Span& span, const unsigned char* all_bases, const float* all_weights)
        : bases(all_bases + (long long)span.start * TIPS), weights(all_weights + span.start),
          block_starts(span.block_starts), width(span.block_starts[BLOCKS]) {}

    __device__ int set_of(int tip, int pattern) const { return bases[tip * width + pattern]; }
    __device__ Bases observed(int tip, int pattern) const { return members_of(set_of(tip, pattern)); }
};
