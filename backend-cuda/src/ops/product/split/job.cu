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

// Strides count floats.
struct Factor {
    const float* data;
    i64 line_stride, term_stride;
    char* halves;
    u32* greatest;  // the bits of each line's greatest size
    u32* unfit;     // for each tile, whether halves cannot stand for it
    int lines, tiles, conjugate, is_columns;
};

struct Job {
    Factor a, b;
    float* c;
    i64 row_stride, column_stride;
    float2 alpha, beta;
    int terms, chunks;
    float least;  // the smallest scaled size that keeps the error bound
    int reads_output;
};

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
__device__ inline int line_exponent(const Factor& f, int line) {
    const u32 bits = f.greatest[line];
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
__device__ inline int2 own_tile(const Job& job) {
    constexpr int BAND = 16;
    const int first = blockIdx.x / (BAND * job.b.tiles) * BAND, within = blockIdx.x - first * job.b.tiles;
    const int height = min(BAND, job.a.tiles - first);
    return make_int2(first + within % height, within / height);
}

__device__ inline bool is_unfit(const Job& job, int2 tile) { return job.a.unfit[tile.x] | job.b.unfit[tile.y]; }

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
