// Spreads a launch over the GPU's threads. `Job` is written for each launch by entry.rs, and
// `load`s, `compute`s and `store`s N neighbouring invocations.

enum { THREADS = 256, SPREAD = 4 };

// Mirrors `push_nest` in arguments.rs. The innermost count and the total are in groups of invocations.
template <int COUNTERS, int RANK> struct LoopNest {
    u64 total, inner_len;
    // Unless IS_WIDE, the upper half of each is its reciprocal.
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
usize coordinate(Offset counter) { return Count(counter) & GREATEST_COORDINATE; }

// Division by a multiplication (Granlund and Montgomery, 1994), for a dividend below 2^31.
u32 quotient(u32 dividend, u64 count) { return (__umulhi(dividend, u32(count >> 32)) + dividend) >> (32 - __clz(u32(count) - 1)); }
u64 quotient(u64 dividend, u64 count) { return dividend / count; }

template <int N, typename Job> Pack<typename Job::Result, N> step(const Job& job, Faults& faults, const Offset* at) {
    auto elements = job.template load<N>(at);
    const auto results = job.template compute<N>(faults, at, elements);
    job.template store<N>(at, elements, results);
    return results;
}

// Adds the offsets of a group, and returns its first position in the innermost loop.
template <int WIDTH, int COUNTERS, int RANK>
Count advance(const LoopNest<COUNTERS, RANK>& nest, Count group, Array<Offset, COUNTERS>& at) {
    Count first = 0;
#pragma unroll
    for (int level = RANK - 1; level >= 0; level--) {
        Count position = group;
        if (level > 0) {
            group = quotient(group, nest.counts[level]);
            position -= group * Count(nest.counts[level]);
        }
        if (level == RANK - 1) first = position *= WIDTH;
#pragma unroll
        for (int counter = 0; counter < COUNTERS; counter++) at.items[counter] += position * Count(nest.steps[level][counter]);
    }
    return first;
}

// Runs a group, and gives `sink` each return value with its position.
template <int WIDTH, typename Job, int COUNTERS, int RANK, typename Sink>
void visit(const Job& job, Faults& faults, const LoopNest<COUNTERS, RANK>& nest, Count group,
           Array<Offset, COUNTERS> at, Sink sink) {
    Count first = advance<WIDTH>(nest, group, at);
    if (WIDTH == 1 || first + WIDTH <= Count(nest.inner_len)) {
        const auto values = step<WIDTH>(job, faults, at.items);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) sink(values.items[i], at.items[COUNTERS - 1] + i * nest.steps[RANK - 1][COUNTERS - 1]);
        return;
    }
#pragma unroll 1
    for (; first < Count(nest.inner_len); first++) {
        sink(step<1>(job, faults, at.items).items[0], at.items[COUNTERS - 1]);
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
        visit<Job::KEPT_WIDTH>(job, faults, job.kept, group, Array<Offset, Job::COUNTERS>{}, [](typename Job::Result, i64) {});
    }
    report(job.frame, faults);
}

// `map` for invocations that cannot share wide accesses. A thread runs several, and starts all their loads before its
// first store, since narrow loads reach the memory's speed only if many are in flight.
template <typename Job> void spread(const Job& job) {
    Faults faults = {};
    const Count total = Count(job.kept.total);
    for (Count first = Count(blockIdx.x) * (THREADS * SPREAD) + threadIdx.x; first < total; first += Count(gridDim.x) * (THREADS * SPREAD)) {
        Array<Offset, Job::COUNTERS> at[SPREAD] = {};
        if (first + (SPREAD - 1) * THREADS >= total) {
#pragma unroll 1
            for (Count own = first; own < total; own += THREADS) visit<1>(job, faults, job.kept, own, at[0], [](typename Job::Result, i64) {});
            break;
        }
        typename Job::template Elements<1> elements[SPREAD];
        Pack<typename Job::Result, 1> results[SPREAD];
#pragma unroll
        for (int i = 0; i < SPREAD; i++) {
            advance<1>(job.kept, first + i * THREADS, at[i]);
            elements[i] = job.template load<1>(at[i].items);
        }
#pragma unroll
        for (int i = 0; i < SPREAD; i++) results[i] = job.template compute<1>(faults, at[i].items, elements[i]);
#pragma unroll
        for (int i = 0; i < SPREAD; i++) job.template store<1>(at[i].items, elements[i], results[i]);
    }
    report(job.frame, faults);
}

// Each invocation is a whole block, or a team.
template <typename Job> void blocks(const Job& job) {
    Faults faults = {};
    for (Count block = blockIdx.x * TEAMS + team(); block < job.kept.total; block += gridDim.x * TEAMS) {
        visit<1>(job, faults, job.kept, block, Array<Offset, Job::COUNTERS>{}, [](typename Job::Result, i64) {});
        barrier();
    }
    report(job.frame, faults);
}

// `blocks` for a grid that has the loops' own shape.
template <typename Job> void grid(const Job& job) {
    enum { RANK = sizeof job.kept.counts / sizeof(u64) };
    const u32 positions[] = {blockIdx.x, blockIdx.y, blockIdx.z};
    Offset at[Job::COUNTERS] = {};
#pragma unroll
    for (int level = 0; level < RANK; level++) {
#pragma unroll
        for (int counter = 0; counter < Job::COUNTERS; counter++) at[counter] += positions[RANK - 1 - level] * Count(job.kept.steps[level][counter]);
    }
    Faults faults = {};
    step<1>(job, faults, at);
    report(job.frame, faults);
}

// Adds a group of one result's values, or one value of each of several neighbouring results.
template <typename Reducer, typename Job>
void accumulate(const Job& job, Faults& faults, Count group, Array<Offset, Job::COUNTERS> at,
                typename Reducer::State* sums) {
    if (Job::KEPT_WIDTH == 1) {
        return visit<Job::REDUCED_WIDTH>(job, faults, job.reduced, group, at, [&](typename Job::Result value, i64 position) {
            sums[0] = Reducer::merge(sums[0], Reducer::lift(value, position));
        });
    }
    advance<1>(job.reduced, group, at);
    const auto values = step<Job::KEPT_WIDTH>(job, faults, at.items);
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
    // Both counts are powers of two.
    const u32 lanes = u32(frame.lanes), lane_bits = 31 - __clz(lanes), side_by_side = THREADS >> lane_bits, own = threadIdx.x;
    const bool adjacent = frame.lanes_are_adjacent;
    const u32 lane = adjacent ? own & (lanes - 1) : (own << lane_bits) / THREADS;
    const u32 slot = adjacent ? own >> lane_bits : own & (side_by_side - 1);
    Faults faults = {};
    for (Count first = Count(blockIdx.x) * side_by_side; first < job.kept.total; first += Count(gridDim.x) * side_by_side) {
        const Count neighbours = first + slot;
        const bool exists = neighbours < job.kept.total;
        State sums[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++) sums[i] = Reducer::start();
        Array<Offset, Job::COUNTERS> origin = {};
        if (exists) advance<WIDTH>(job.kept, neighbours, origin);
        if (exists && !frame.is_second_pass) {
            const Count total = Count(job.reduced.total), stride = gridDim.y * lanes;
            Count group = blockIdx.y * lanes + lane;
            // With no test between them, the loads of several rounds are in flight together.
            for (; Job::UNROLL > 1 && group + (Job::UNROLL - 1) * stride < total; group += Job::UNROLL * stride) {
#pragma unroll
                for (int i = 0; i < Job::UNROLL; i++) accumulate<Reducer>(job, faults, group + i * stride, origin, sums);
            }
#pragma unroll 1
            for (; group < total; group += stride) accumulate<Reducer>(job, faults, group, origin, sums);
        }
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            State state = sums[i], *const parts = (State*)frame.partial;
            const u64 first_part = (u64(neighbours) * WIDTH + i) * frame.parts;
            if (exists && frame.is_second_pass) {
                for (u64 part = lane; part < frame.parts; part += lanes) state = Reducer::merge(state, parts[first_part + part]);
            }
            u32 half = lanes / 2;
            for (; half >= (adjacent ? 32 : 1); half /= 2) {
                if (lane >= half && lane < 2 * half) states[own] = state;
                __syncthreads();
                if (lane < half) state = Reducer::merge(state, states[own + half * (adjacent ? 1 : side_by_side)]);
            }
            if (!adjacent || lanes > 32) __syncthreads();
            for (; half > 0; half /= 2) state = Reducer::merge(state, shuffle(state, own % 32 ^ half));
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
