// Gives the first of `lanes` threads, which lie `step` apart, their states' total. It is a template for each reducer.

fn merge_lanes_NAME(own: STATE, lane: u32, lanes: u32, step: u32) -> STATE {
    var state = own;
    for (var half = lanes / 2u; half > 0u; half /= 2u) {
        if lane >= half && lane < 2u * half { share_NAME(state); }
        workgroupBarrier();
        if lane < half { state = MERGE(state, state_NAME(thread + half * step)); }
    }
    return state;
}
