// A tile of an `f16` product for each block. Each subgroup keeps a patch of it in cooperative matrices.

const TILE = 128u;
const DEPTH = 32u;
const PATCHES = 8u;
const PATCH_ROWS = 32u;
const PATCH_COLUMNS = 64u;
// It keeps a matrix's rows in different banks.
const PADDING = 8u;

@group(0) @binding(1) var<storage, read_write> output: array<f16>;
var<workgroup> staged: array<f32, PATCHES * SIDE * SIDE>;
var<private> subgroup: u32;
var<private> subgroups: u32;

// Stores the matrices that the subgroups have staged, each of which lies at `corner` in its patch.
fn store(item: u32, tile: vec2<u32>, first_patch: u32, corner: vec2<u32>) {
    workgroupBarrier();
    for (var i = thread; i < min(subgroups, PATCHES) * SIDE * SIDE; i += THREADS) {
        let own = first_patch + i / (SIDE * SIDE);
        let at = tile + vec2(own / 2u * PATCH_ROWS, own % 2u * PATCH_COLUMNS) + corner + vec2(i / SIDE % SIDE, i % SIDE);
        if at.x < left(LINES) && at.y < right(LINES) {
            let index = result(ORIGIN) + item * result(ITEM_STEP) + at.x * result(LINE_STEP) + at.y * result(TERM_STEP);
            var value = bitcast<f32>(ALPHA) * staged[i];
            if (BETA << 1u) != 0u { value += bitcast<f32>(BETA) * f32(output[index]); }
            output[index] = f16(unpack2x16float(to_f16(value)).x);
        }
    }
    workgroupBarrier();
}
