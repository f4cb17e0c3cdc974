// What the kernels of a split product share. The host defines COMPLEX as 0 or 1.
//
// They see a real product of *lines*: the rows of A, and the columns of B. A complex row is its parts
// in turn, and a complex column is two lines, which give the result's real and imaginary part.

typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr int TILE = 128;  // lines
constexpr int CHUNK = 64;  // terms
// One tile's chunk is a plane of high halves and then one of low halves, as the tensor cores read them.
constexpr int PLANE_BYTES = TILE * CHUNK * 2;
constexpr float LOW_SCALE = 2048.0f;

// What a factor's tile can hold that halves cannot stand for. A *tiny* element is far below its line's greatest.
enum Flaw : u32 { NOT_FINITE = 1, SOME_TINY = 2, MOSTLY_TINY = 4 };

// Strides count floats. The lines and the tiles are those of one matrix.
struct Factor {
    const float* data;
    i64 line_stride, term_stride, matrix_stride;
    char* halves;
    u32* greatest;  // the bits of each line's greatest size
    u32* flaws;     // for each tile
    int lines, tiles;
    int matrices;  // 1 if the whole batch shares it
    int conjugate, is_columns, is_read_once;
};

struct Job {
    Factor a, b;
    float* c;
    i64 row_stride, column_stride, matrix_stride;
    u32* redo;  // for each tile of the result, a bit for each half that has failed its check
    float2 alpha, beta;
    int terms, chunks;
    int tiles;    // those of all the results
    float least;  // a scaled size below this is tiny
    int reads_output;
};

__device__ inline Factor matrix_of(Factor f, int matrix, int chunks) {
    if (f.matrices == 1) matrix = 0;
    f.data += matrix * f.matrix_stride;
    f.halves += (i64)matrix * f.tiles * chunks * (2 * PLANE_BYTES);
    f.greatest += matrix * f.tiles * TILE, f.flaws += matrix * f.tiles;
    return f;
}

// The job for the one product that has this tile.
__device__ inline Job product_of(Job job, int tile) {
    const int matrix = tile / (job.a.tiles * job.b.tiles);
    job.a = matrix_of(job.a, matrix, job.chunks), job.b = matrix_of(job.b, matrix, job.chunks);
    job.c += matrix * job.matrix_stride;
    return job;
}

struct Place {
    const float* at;
    float sign;
};

__device__ inline Place place_of(const Factor& f, int line, int term) {
    if (!COMPLEX) return {f.data + line * f.line_stride + term * f.term_stride, 1};
    const int second = line & f.is_columns, part = (term & 1) ^ second;
    const bool is_negated = part & (f.conjugate ^ (f.is_columns & ~second));
    return {f.data + (line >> f.is_columns) * f.line_stride + (term >> 1) * f.term_stride + part, is_negated ? -1.0f : 1.0f};
}

// Zero outside the matrix.
__device__ inline float element(const Factor& f, int terms, int line, int term) {
    const Place place = place_of(f, line, term);
    return place.sign * (line < f.lines && term < terms ? __ldg(place.at) : 0);
}

// The power of two that the line is divided by, to put its greatest size just below f16's limit.
constexpr int EXPONENT_OF_ZEROS = -165;
__device__ inline int line_exponent(u32 bits) {
    // The addend moves what would round up to 2^16 into the next binade.
    return (bits >> 23 ? int((bits + 0x2000) >> 23) - 127 : -118 - __clz(bits + (bits >> 10))) - 15;
}

// x · 2^exponent, in two steps, since the power itself may be out of range.
__device__ inline float scaled(float x, int exponent) {
    exponent = max(exponent, -252);
    const int half = exponent >> 1;
    return x * __int_as_float((half + 127) << 23) * __int_as_float((exponent - half + 127) << 23);
}

// Blocks go down bands of rows, so that those at work together share their lines in the L2 cache.
__device__ inline int2 place_of_tile(const Job& job, int tile) {
    constexpr int BAND = 16;
    tile %= job.a.tiles * job.b.tiles;
    const int first = tile / (BAND * job.b.tiles) * BAND, within = tile - first * job.b.tiles;
    const int height = min(BAND, job.a.tiles - first);
    return make_int2(first + within % height, within / height);
}

// Those of both factors. There are none past the last tile.
__device__ inline uint2 flaws_of(const Job& whole, int tile) {
    if (tile >= whole.tiles) return make_uint2(0, 0);
    const Job job = product_of(whole, tile);
    const int2 place = place_of_tile(job, tile);
    return make_uint2(job.a.flaws[place.x], job.b.flaws[place.y]);
}

// Whether halves are not even worth a try.
__device__ inline bool is_unfit(uint2 flaws) { return ((flaws.x | flaws.y) & NOT_FINITE) | (flaws.x & flaws.y & MOSTLY_TINY); }

// Weighs and writes the sums for an even column and the next.
__device__ inline void store(const Job& job, int row, int column, float2 sum) {
    if (row >= job.a.lines || column >= job.b.lines) return;
    const float2 alpha = job.alpha, beta = job.beta;
    float* const at = job.c + row * job.row_stride + (column >> COMPLEX) * job.column_stride;
    if (COMPLEX) {
        // A real weight must not turn an infinite part into NaN.
        const auto times = [](float2 w, float2 x) {
            return w.y == 0 ? make_float2(w.x * x.x, w.x * x.y)
                            : make_float2(w.x * x.x - w.y * x.y, w.x * x.y + w.y * x.x);
        };
        sum = times(alpha, sum);
        if (job.reads_output) {
            const float2 old = times(beta, *(float2*)at);
            sum = make_float2(sum.x + old.x, sum.y + old.y);
        }
        *(float2*)at = sum;
        return;
    }
    const bool has_next = column + 1 < job.b.lines;
    sum = make_float2(alpha.x * sum.x, alpha.x * sum.y);
    if (job.reads_output) {
        sum.x += beta.x * at[0];
        if (has_next) sum.y += beta.x * at[job.column_stride];
    }
    if (has_next && job.column_stride == 1 && (u64)at % 8 == 0) {
        *(float2*)at = sum;
    } else {
        at[0] = sum.x;
        if (has_next) at[job.column_stride] = sum.y;
    }
}
