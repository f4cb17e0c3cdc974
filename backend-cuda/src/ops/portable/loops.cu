// Spreads a launch over the GPU's threads. `Job` is written for each launch by entry.rs, and its
// `step<N>` runs N neighbouring invocations.

enum { THREADS = 256 };

// Mirrors `push_nest` in arguments.rs. The innermost count and the total are in groups of invocations.
template <int COUNTERS, int RANK> struct LoopNest {
    u64 total, inner_len;
    u64 counts[RANK];
    i64 steps[RANK][COUNTERS];
    const i64* inner_steps() const { return steps[RANK - 1]; }
};

// Mirrors `Frame` in arguments.rs.
struct Frame {
    // Null if nothing asks for faults.
    u32* flag;
    void* results;
    void* partial;
    // How many values each result has, and in how many parts the first pass adds them.
    u64 count, parts;
    // How many of a block's threads share a result, and whether they are neighbours.
    u64 lanes, lanes_are_adjacent;
    u64 is_second_pass;
};

// The mask changes nothing, but tells the compiler that sums and products of it need only 32 bits.
usize coordinate(i64 counter) { return counter & GREATEST_COORDINATE; }

// Adds the offsets of a group, and returns its first position in the innermost loop.
template <int WIDTH, int COUNTERS, int RANK>
u64 advance(const LoopNest<COUNTERS, RANK>& nest, Count group, Array<i64, COUNTERS>& at) {
    u64 first = 0;
#pragma unroll
    for (int level = RANK - 1; level >= 0; level--) {
        u64 position = group;
        if (level > 0) {
            const Count count = Count(nest.counts[level]), outer = group / count;
            position = group - outer * count;
            group = outer;
        }
        if (level == RANK - 1) first = position *= WIDTH;
#pragma unroll
        for (int counter = 0; counter < COUNTERS; counter++) at.items[counter] += i64(position) * nest.steps[level][counter];
    }
    return first;
}

// Runs a group, and gives `sink` each return value with its position.
template <int WIDTH, typename Job, int COUNTERS, int RANK, typename Sink>
void visit(const Job& job, Faults& faults, const LoopNest<COUNTERS, RANK>& nest, Count group,
           Array<i64, COUNTERS> at, Sink sink) {
    u64 first = advance<WIDTH>(nest, group, at);
    if (WIDTH == 1 || first + WIDTH <= nest.inner_len) {
        const auto values = job.template step<WIDTH>(faults, at.items);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) sink(values.items[i], at.items[COUNTERS - 1] + i * nest.steps[RANK - 1][COUNTERS - 1]);
        return;
    }
#pragma unroll 1
    for (; first < nest.inner_len; first++) {
        sink(job.template step<1>(faults, at.items).items[0], at.items[COUNTERS - 1]);
#pragma unroll
        for (int counter = 0; counter < COUNTERS; counter++) at.items[counter] += nest.steps[RANK - 1][counter];
    }
}

void report(const Frame& frame, Faults faults) {
    if (faults.code > Faults::ELSEWHERE && frame.flag) *(volatile u32*)frame.flag = faults.code;
}

template <typename Job> void map(const Job& job) {
    Faults faults = {};
    for (Count group = Count(blockIdx.x) * THREADS + threadIdx.x; group < job.kept.total; group += Count(gridDim.x) * THREADS) {
        visit<Job::KEPT_WIDTH>(job, faults, job.kept, group, Array<i64, Job::COUNTERS>{}, [](typename Job::Result, i64) {});
    }
    report(job.frame, faults);
}

// Each invocation is a whole block.
template <typename Job> void blocks(const Job& job) {
    Faults faults = {};
    for (Count block = blockIdx.x; block < job.kept.total; block += gridDim.x) {
        visit<1>(job, faults, job.kept, block, Array<i64, Job::COUNTERS>{}, [](typename Job::Result, i64) {});
    }
    report(job.frame, faults);
}

// `blocks` for a grid that has the loops' own shape.
template <typename Job> void grid(const Job& job) {
    enum { RANK = sizeof job.kept.counts / sizeof(u64) };
    const u32 positions[] = {blockIdx.x, blockIdx.y, blockIdx.z};
    i64 at[Job::COUNTERS] = {};
#pragma unroll
    for (int level = 0; level < RANK; level++) {
#pragma unroll
        for (int counter = 0; counter < Job::COUNTERS; counter++) at[counter] += positions[RANK - 1 - level] * job.kept.steps[level][counter];
    }
    Faults faults = {};
    job.template step<1>(faults, at);
    report(job.frame, faults);
}

// Adds a group of one result's values, or one value of each of several neighbouring results.
template <typename Reducer, typename Job>
void accumulate(const Job& job, Faults& faults, Count group, Array<i64, Job::COUNTERS> at,
                typename Reducer::State* sums) {
    if (Job::KEPT_WIDTH == 1) {
        return visit<Job::REDUCED_WIDTH>(job, faults, job.reduced, group, at, [&](typename Job::Result value, i64 position) {
            sums[0] = Reducer::merge(sums[0], Reducer::lift(value, position));
        });
    }
    advance<1>(job.reduced, group, at);
    const auto values = job.template step<Job::KEPT_WIDTH>(faults, at.items);
#pragma unroll
    for (int i = 0; i < Job::KEPT_WIDTH; i++) {
        sums[i] = Reducer::merge(sums[i], Reducer::lift(values.items[i], at.items[Job::COUNTERS - 1]));
    }
}

// Each row of the grid adds one part of the values. If there are several, a second pass merges them.
template <typename Reducer, typename Job> void reduce(const Job& job) {
    typedef typename Reducer::State State;
    enum { WIDTH = Job::KEPT_WIDTH, RESULTS = Job::COUNTERS - 2 };
    __shared__ State states[THREADS];
    const Frame& frame = job.frame;
    const u32 lanes = u32(frame.lanes), side_by_side = THREADS / lanes, own = threadIdx.x;
    const bool adjacent = frame.lanes_are_adjacent;
    const u32 lane = adjacent ? own % lanes : own / side_by_side, slot = adjacent ? own / lanes : own % side_by_side;
    Faults faults = {};
    for (Count first = Count(blockIdx.x) * side_by_side; first < job.kept.total; first += Count(gridDim.x) * side_by_side) {
        const Count neighbours = first + slot;
        const bool exists = neighbours < job.kept.total;
        State sums[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) sums[i] = Reducer::start();
        Array<i64, Job::COUNTERS> origin = {};
        if (exists) advance<WIDTH>(job.kept, neighbours, origin);
        if (exists && !frame.is_second_pass) {
            const Count total = Count(job.reduced.total), stride = gridDim.y * lanes;
#pragma unroll Job::UNROLL
            for (Count group = blockIdx.y * lanes + lane; group < total; group += stride) {
                accumulate<Reducer>(job, faults, group, origin, sums);
            }
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            State state = sums[i], *const parts = (State*)frame.partial;
            const u64 first_part = (u64(neighbours) * WIDTH + i) * frame.parts;
            if (exists && frame.is_second_pass) {
                for (u64 part = lane; part < frame.parts; part += lanes) state = Reducer::merge(state, parts[first_part + part]);
            }
            for (u32 half = lanes / 2; half > 0; half /= 2) {
                if (lane >= half && lane < 2 * half) states[own] = state;
                __syncthreads();
                if (lane < half) state = Reducer::merge(state, states[own + half * (adjacent ? 1 : side_by_side)]);
            }
            __syncthreads();
            if (!exists || lane != 0) continue;
            if (gridDim.y > 1) {
                parts[first_part + blockIdx.y] = state;
            } else {
                const i64 at = origin.items[RESULTS] + i * job.kept.inner_steps()[RESULTS];
                ((typename Reducer::Output*)frame.results)[at] = Reducer::finish(state, frame.count);
            }
        }
    }
    report(frame, faults);
}
