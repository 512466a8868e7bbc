// Enough of CUDA to run our kernels on one CPU core, with a fiber for each thread of a warp.
// It covers one-dimensional launches, static shared memory and full-warp shuffles. Warps run one after another.
#include <math.h>
#include <ucontext.h>

#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim;

namespace emulator {
constexpr int LANES = 32, STACK_BYTES = 1 << 16;
enum Progress { AT_SHUFFLE, RETURNED };
static ucontext_t scheduler, fibers[LANES];
static Progress progress[LANES];
static double offered[LANES], published[LANES];
static std::function<void()> kernel;

static void run_lane() {
    kernel();
    progress[threadIdx.x % LANES] = RETURNED;
}

// False if some lanes return while others wait at a shuffle, which is undefined on a GPU.
static bool run_warp(unsigned first_thread, bool backwards) {
    static std::vector<char> stacks(LANES * STACK_BYTES);
    for (int lane = 0; lane < LANES; ++lane) {
        getcontext(&fibers[lane]);
        fibers[lane].uc_stack.ss_sp = &stacks[lane * STACK_BYTES];
        fibers[lane].uc_stack.ss_size = STACK_BYTES;
        fibers[lane].uc_link = &scheduler;
        makecontext(&fibers[lane], run_lane, 0);
    }
    while (true) {
        int returned = 0;
        for (int turn = 0; turn < LANES; ++turn) {
            const int lane = backwards ? LANES - 1 - turn : turn;
            threadIdx.x = first_thread + lane;
            swapcontext(&scheduler, &fibers[lane]);
            returned += progress[lane] == RETURNED;
        }
        if (returned) return returned == LANES;
        std::memcpy(published, offered, sizeof offered);
    }
}

template <class... Parameters, std::size_t... Positions>
void call(void (*function)(Parameters...), void** arguments, std::index_sequence<Positions...>) {
    function(*static_cast<Parameters*>(arguments[Positions])...);
}

// As in cuLaunchKernel, `arguments` holds the address of each value. Without shuffles, threads need no fibers.
template <class... Parameters>
bool launch(void (*function)(Parameters...), unsigned blocks, unsigned threads, void** arguments, bool shuffles,
            bool backwards) {
    kernel = [=] { call(function, arguments, std::index_sequence_for<Parameters...>()); };
    blockDim.x = threads;
    const unsigned unit = shuffles ? LANES : 1, units = blocks * threads / unit;
    for (unsigned turn = 0; turn < units; ++turn) {
        const unsigned first = (backwards ? units - 1 - turn : turn) * unit;
        blockIdx.x = first / threads;
        threadIdx.x = first % threads;
        if (!shuffles) kernel();
        else if (!run_warp(first % threads, backwards)) return false;
    }
    return true;
}
}  // namespace emulator

static double __shfl_down_sync(unsigned, double value, int distance) {
    const int lane = threadIdx.x % emulator::LANES;
    emulator::offered[lane] = value;
    emulator::progress[lane] = emulator::AT_SHUFFLE;
    swapcontext(&emulator::fibers[lane], &emulator::scheduler);
    return lane + distance < emulator::LANES ? emulator::published[lane + distance] : value;
}

static int __float_as_int(float value) { return __builtin_bit_cast(int, value); }
static float __int_as_float(int value) { return __builtin_bit_cast(float, value); }
