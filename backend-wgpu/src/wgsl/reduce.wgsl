// A block adds one part of the values of some groups of results. If there are several parts, a second pass merges them.

struct Share { group: u32, part: u32, lane: u32, lanes: u32, step: u32, origin: At }

fn run(block: u32) {
    let lanes = 1u << lane_bits();
    let side_by_side = THREADS >> lane_bits();
    let is_adjacent = lanes_are_adjacent() != 0u;
    let lane = select((thread << lane_bits()) / THREADS, thread & (lanes - 1u), is_adjacent);
    let slot = select(thread & (side_by_side - 1u), thread >> lane_bits(), is_adjacent);
    let group = block % blocks_per_part() * side_by_side + slot;
    let origin = locate_kept(min(group, kept_groups() - 1u), At());
    let share = Share(group, block / blocks_per_part(), lane, lanes, select(side_by_side, 1u, is_adjacent), origin);

    var sums = start_sums();
    if group < kept_groups() && is_second_pass() == 0u {
        let stride = parts() * lanes;
        for (var next = share.part * lanes + lane; next < reduced_groups(); next += ITEMS * stride) {
            accumulate(&sums, origin, next, stride);
        }
    }
    finish_sums(sums, share);
}

fn finish_sum(sum: State, item: u32, share: Share) {
    var state = sum;
    let exists = share.group < kept_groups();
    let first_part = (share.group * KEPT_WIDTH + item) * parts();
    if exists && is_second_pass() != 0u {
        for (var part = share.lane; part < parts(); part += share.lanes) { state = merge(state, load_part(first_part + part)); }
    }
    state = merge_lanes_sums(state, share.lane, share.lanes, share.step);
    if KEPT_WIDTH > 1u { workgroupBarrier(); }
    if exists && share.lane == 0u {
        if parts() > 1u && is_second_pass() == 0u {
            store_part(first_part + share.part, state);
        } else {
            store_result(state, share.origin, item);
        }
    }
}
