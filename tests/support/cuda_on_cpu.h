// Enough of CUDA to run our kernels on one CPU core, with a fiber for each thread of a warp.
// It covers one-dimensional launches, static shared memory, and shuffles and barriers of a full warp. Warps run one
// after another, and a lane runs as far ahead of the others as CUDA allows.
#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __constant__ const
#define __launch_bounds__(...)
#define __logf logf
#define __log2f log2f
#define __expf expf
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define fmaxf larger_of
#define fminf smaller_of

// As in CUDA, a number wins against NaN. The library's versions would be calls, which take a tenth of the time.
__attribute__((always_inline)) static inline float larger_of(float x, float y) { return x > y || y != y ? x : y; }
__attribute__((always_inline)) static inline float smaller_of(float x, float y) { return x < y || y != y ? x : y; }

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim;

namespace emulator {
constexpr int LANES = 32, STACK_BYTES = 1 << 16;
static jmp_buf scheduler, fibers[LANES];  // swapcontext would make two system calls at each switch
static int returned;
static double offered[LANES], published[LANES];
static void (*kernel)(void**);
static void** kernel_arguments;

__attribute__((noinline)) static void switch_to(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

static void yield() { switch_to(fibers[threadIdx.x % LANES], scheduler); }

static void run_lane() {
    for (yield(); true; yield()) {
        kernel(kernel_arguments);
        ++returned;
    }
}

static void start_fiber(int lane) {
    static char stacks[LANES][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[lane];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_lane, 0);
    threadIdx.x = lane;
    if (!_setjmp(scheduler)) setcontext(&context);
}

// False if some lanes return while others wait for them, which is undefined on a GPU.
static bool run_warp(unsigned first_thread, bool backwards) {
    for (returned = 0; !returned; std::memcpy(published, offered, sizeof offered)) {
        for (int turn = 0; turn < LANES; ++turn) {
            const int lane = backwards ? LANES - 1 - turn : turn;
            threadIdx.x = first_thread + lane;
            switch_to(scheduler, fibers[lane]);
        }
    }
    return returned == LANES;
}

template <class... Parameters, std::size_t... Positions>
void call(void (*function)(Parameters...), void** arguments, std::index_sequence<Positions...>) {
    function(*static_cast<Parameters*>(arguments[Positions])...);
}

// As in cuLaunchKernel, `arguments` holds the address of each value. Threads that never wait need no fibers.
template <class... Parameters>
bool launch(void (*function)(Parameters...), unsigned blocks, unsigned threads, void** arguments, bool waits,
            bool backwards) {
    static void (*launched)(Parameters...);
    launched = function;
    kernel = [](void** values) { call(launched, values, std::index_sequence_for<Parameters...>()); };
    kernel_arguments = arguments;
    blockDim.x = threads;
    for (int lane = 0; waits && lane < LANES; ++lane) start_fiber(lane);
    const unsigned unit = waits ? LANES : 1, units = blocks * threads / unit;
    for (unsigned turn = 0; turn < units; ++turn) {
        const unsigned first = (backwards ? units - 1 - turn : turn) * unit;
        blockIdx.x = first / threads;
        threadIdx.x = first % threads;
        if (!waits) kernel(arguments);
        else if (!run_warp(first % threads, backwards)) return false;
    }
    return true;
}
}  // namespace emulator

static void __syncwarp() { emulator::yield(); }

template <class Number>
static Number __shfl_xor_sync(unsigned, Number value, int distance) {
    const int lane = threadIdx.x % emulator::LANES;
    emulator::offered[lane] = value;
    emulator::yield();
    return emulator::published[lane ^ distance];
}

template <class Number>
static Number __shfl_sync(unsigned mask, Number value, int source) {
    return __shfl_xor_sync(mask, value, threadIdx.x % emulator::LANES ^ source);
}

static unsigned __ballot_sync(unsigned, bool vote) {
    emulator::offered[threadIdx.x % emulator::LANES] = vote;
    emulator::yield();
    unsigned votes = 0;
    for (int lane = 0; lane < emulator::LANES; ++lane) votes |= unsigned(emulator::published[lane] != 0) << lane;
    return votes;
}

template <class Number>
static void atomicAdd(Number* sum, int value) { *sum += value; }

struct float4 { float x, y, z, w; };

template <class Value>
static Value __ldcg(const Value* address) { return *address; }

template <class Value>
static void __stcg(Value* address, Value value) { *address = value; }

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int place = 0; place < 4; ++place) result |= (bytes >> 8 * (selectors >> 4 * place & 7) & 0xff) << 8 * place;
    return result;
}

static int min(int x, int y) { return x < y ? x : y; }
static int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
static float __int_as_float(int value) { return __builtin_bit_cast(float, value); }
