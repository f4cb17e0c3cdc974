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
// An *absent* tile of a result is not to be computed at all.
enum Flaw : u32 { NOT_FINITE = 1, SOME_TINY = 2, MOSTLY_TINY = 4, ABSENT = 8 };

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
    int tile_rows, tile_columns;  // those of one result, or of its folded triangle
    int tiles;                    // those of all the results
    float least;                  // a scaled size below this is tiny
    int reads_output;
    int triangle;  // 1 to write only the lower one, and -1 the upper
    int is_hermitian;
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
    const int matrix = tile / (job.tile_rows * job.tile_columns);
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
