// Runs a fused kernel that reduces rows. `Job::LANES` threads share a row, which they read once and keep in registers.

template <typename Job> struct Row {
    enum { N = Job::REDUCED_WIDTH, LANES = Job::LANES, ITEMS = Job::ITEMS, WARP = 32 };
    const Job& job;
    typename Job::template Elements<N> elements[ITEMS];
    Array<Offset, Job::COUNTERS> at[ITEMS];
    // An item past the row's end repeats its last group. With no branches, the compiler shares work between reductions.
    bool exists[ITEMS];

    // The first thread of each run of `COUNT` gets the run's total.
    template <typename Reducer, int COUNT> static typename Reducer::State merge_across(typename Reducer::State state) {
#pragma unroll
        for (int half = 1; half < COUNT; half *= 2) state = Reducer::merge(state, shuffle(state, threadIdx.x % WARP ^ half));
        return state;
    }

    template <typename Reducer, typename Value> typename Reducer::Output reduce(Value value) {
        typedef typename Reducer::State State;
        State state = Reducer::start();
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            const usize first = (item * LANES + threadIdx.x % LANES) * N;
            State group = Reducer::lift(value(elements[item], 0), first);
#pragma unroll
            for (int i = 1; i < N; i++) group = Reducer::merge(group, Reducer::lift(value(elements[item], i), first + i));
            const State merged = Reducer::merge(state, group);
            state = exists[item] ? merged : state;
        }
        state = merge_across<Reducer, (LANES < WARP ? LANES : WARP)>(state);
        if constexpr (LANES <= WARP) {
            return shuffle(Reducer::finish(state, job.frame.count), threadIdx.x % WARP / LANES * LANES);
        } else {
            enum { WARPS = LANES / WARP };
            __shared__ State of_warps[Job::BLOCK / WARP];
            __shared__ typename Reducer::Output of_rows[Job::BLOCK / LANES];
            if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = state;
            __syncthreads();
            // Long rows are short of instructions before bandwidth, so one warp finishes for all.
            if (threadIdx.x < WARP) {
                state = merge_across<Reducer, WARPS>(of_warps[threadIdx.x % (Job::BLOCK / WARP)]);
                if (threadIdx.x < Job::BLOCK / WARP && threadIdx.x % WARPS == 0) {
                    of_rows[threadIdx.x / WARPS] = Reducer::finish(state, job.frame.count);
                }
            }
            __syncthreads();
            return of_rows[threadIdx.x / LANES];
        }
    }
};

template <typename Job> void rows(const Job& job) {
    enum { N = Job::REDUCED_WIDTH, LANES = Job::LANES, ITEMS = Job::ITEMS, SIDE_BY_SIDE = Job::BLOCK / LANES };
    // The row of a block that starts soon. Further ahead, it would leave the cache before its turn.
    enum { AHEAD = (1 << 16) / LANES };
    const Count total = Count(job.kept.total), groups = Count(job.reduced.total);
    Faults faults = {};
    for (Count first = Count(blockIdx.x) * SIDE_BY_SIDE; first < total; first += Count(gridDim.x) * SIDE_BY_SIDE) {
        const Count own = first + threadIdx.x / LANES;
        Array<Offset, Job::COUNTERS> origin = {};
        advance<1>(job.kept, own < total ? own : total - 1, origin);
        Row<Job> row{job};
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            const Count group = item * LANES + threadIdx.x % LANES;
            // Only the last item can be past the end.
            row.exists[item] = item < ITEMS - 1 || group < groups;
            row.at[item] = origin;
            advance<N>(job.reduced, row.exists[item] ? group : groups - 1, row.at[item]);
            row.elements[item] = job.template load<N>(row.at[item].items);
        }
        // Few of such large blocks run together, so the memory would be idle while they compute.
        if (LANES >= 512 && own + AHEAD < total) {
            Array<Offset, Job::COUNTERS> later = {};
            advance<1>(job.kept, own + AHEAD, later);
            const Count group = threadIdx.x % LANES * ITEMS;
            advance<N>(job.reduced, group < groups ? group : groups - 1, later);
            job.prefetch(later.items);
        }
        const auto totals = job.reduce_rows(faults, row);
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            if (own >= total || !row.exists[item]) continue;
            const Offset* const at = row.at[item].items;
            job.template load_rest<N>(at, row.elements[item]);
            const auto results = job.template compute<N>(faults, at, row.elements[item], totals);
            job.template store<N>(at, row.elements[item], results);
        }
    }
    report(job.frame, faults);
}
