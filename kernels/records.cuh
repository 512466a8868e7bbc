// The layouts that the host shares with the kernels. Tests check them against the NumPy dtypes.

constexpr int NONE = 0xFFFF;
constexpr int IDLE = -1;
constexpr int WARP = 32;

// likelihood/interface.py: EDGE and REQUEST
struct Edge {
    unsigned short left, right, parent, next_changed;
    float length;
};

struct Request {
    int locus, composition;
    unsigned short root, first_changed;
};

// model/substitution.py: SPECTRUM
struct Spectrum {
    float frequencies[4], eigenvalues[4], projectors[3][16], axes[3][4];
};

// The probabilities of A, C, G and T, or the likelihoods given them. Aligned to load in one instruction.
struct alignas(16) Bases {
    float a, c, g, t;
};
