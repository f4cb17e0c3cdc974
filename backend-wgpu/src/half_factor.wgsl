// Copies one step of a factor to shared memory, where it lies as it does in its tensor. It is a template for each.

@group(0) @binding(BINDING) var<storage, ACCESS> NAME_values: array<UNIT>;
const NAME_INNER = select(TILE, DEPTH, HAS_DENSE_LINES);
const NAME_PITCH = NAME_INNER + PADDING;
var<workgroup> NAME_tile: array<f16, TILE * DEPTH / NAME_INNER * NAME_PITCH>;

// The line and the term of a load's first number, and how many of its four exist.
fn NAME_locate(first_line: u32, first_term: u32, load: u32) -> vec3<u32> {
    let own = vec2((load * THREADS + thread) * 4u / NAME_INNER, thread * 4u % NAME_INNER);
    let at = vec2(first_line, first_term) + select(own.yx, own, HAS_DENSE_LINES);
    let left_over = select(NAME(LINES) - at.x, TERMS - at.y, HAS_DENSE_LINES);
    return vec3(at, select(0u, left_over, (at.x < NAME(LINES)) & (at.y < TERMS)));
}

// What does not exist is read from the origin. After a branch, each load would be waited for in turn.
fn NAME_fetch(item: u32, first_line: u32, first_term: u32, load: u32) -> vec4<f16> {
    let at = NAME_locate(first_line, first_term, load);
    let offset = item * NAME(ITEM_STEP) + at.x * NAME(LINE_STEP) + at.y * NAME(TERM_STEP);
    let step = select(NAME(LINE_STEP), NAME(TERM_STEP), HAS_DENSE_LINES);
    let indices = NAME(ORIGIN) + select(vec4(0u), offset + ITEMS * step, ITEMS < vec4(at.z));
    return FETCH;
}

fn NAME_put(first_line: u32, first_term: u32, load: u32, fetched: vec4<f16>) {
    // Lines that do not exist reach no result, but terms would.
    var four = fetched;
    if first_term + DEPTH > TERMS { four = select(vec4<f16>(), four, ITEMS < vec4(NAME_locate(first_line, first_term, load).z)); }
    let first = (load * THREADS + thread) * 4u / NAME_INNER * NAME_PITCH + thread * 4u % NAME_INNER;
    NAME_tile[first] = four.x;
    NAME_tile[first + 1u] = four.y;
    NAME_tile[first + 2u] = four.z;
    NAME_tile[first + 3u] = four.w;
}

fn NAME_place(line: u32, term: u32) -> u32 {
    return select(term * NAME_PITCH + line, line * NAME_PITCH + term, HAS_DENSE_LINES);
}
