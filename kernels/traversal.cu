// One thread per gene tree: the order in which pruning visits its nodes.
//
// The order is a post-order that takes the larger child first, so that pruning never holds more than
// log2(tips) + 1 partial results. `scratch` has three columns of one entry per node, interleaved across trees so
// that neighbouring threads touch neighbouring memory.
extern "C" __global__ void traversal(const Request* requests, const Edge* all_edges, unsigned short* scratch,
                                     unsigned short* orders, int trees) {
    const long long tree = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (tree >= trees || requests[tree].locus == IDLE) return;
    const Edge* edges = all_edges + tree * NODES;
    const long long stride = trees;
    unsigned short* top_down = scratch + tree;
    unsigned short* size = top_down + NODES * stride;
    unsigned short* position = size + NODES * stride;

    top_down[0] = requests[tree].root;
    for (int index = 0, count = 1; index < NODES; ++index) {
        const int node = top_down[index * stride];
        if (node >= TIPS) {
            top_down[count++ * stride] = edges[node].left;
            top_down[count++ * stride] = edges[node].right;
        }
    }
    for (int index = NODES - 1; index >= 0; --index) {
        const int node = top_down[index * stride];
        size[node * stride] = node < TIPS ? 1 : 1 + size[edges[node].left * stride] + size[edges[node].right * stride];
    }
    position[requests[tree].root * stride] = NODES - 1;
    for (int index = 0; index < NODES; ++index) {
        const int node = top_down[index * stride], at = position[node * stride];
        orders[tree * NODES + at] = node;
        if (node >= TIPS) {
            const int left = edges[node].left, right = edges[node].right;
            const int smaller = size[left * stride] < size[right * stride] ? left : right;
            position[smaller * stride] = at - 1;
            position[(left + right - smaller) * stride] = at - 1 - size[smaller * stride];
        }
    }
}
