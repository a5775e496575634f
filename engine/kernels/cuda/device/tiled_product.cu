// The matrix product, and with it the three convolutions as implicit products.
//
// A thread keeps a patch of outputs in registers, and each output is one fma chain over ascending terms: the order of
// an ordinary GEMM, and that of the contract. While a slice of both operands is multiplied out of shared memory, the
// next is on its way from global memory, and while one term is multiplied the next is on its way from shared memory.
#include "engine/kernels/cuda/device/matrix.cuh"

namespace {

// The four spare floats turn each term's row in the banks, so that a transposing store has few conflicts.
template <int rows, int terms> struct alignas(16) slice { float at[terms][rows + 4]; };

// A thread's part in copying slices of an operand. It reads one term, or four in a row, of several rows, so that it
// has only one column to find for each slice.
template <int rows, int terms, int threads, sb_reading reading> class copier {
    static constexpr int width = reading == SB_SINGLY ? 1 : 4, loads = rows * terms / (width * threads);
    static constexpr int term_width = reading == SB_FOURS_ALONG_SUM ? 4 : 1, row_width = width / term_width;
    static constexpr int term_threads = terms / term_width, row_threads = threads / term_threads;
    static constexpr int row_step = row_threads * row_width;

    uint32_t term, row;
    place places[loads];
    floats<width> values[loads];

  public:
    SB_DEVICE copier(const sb_device_matrix &matrix, uint32_t group, uint32_t first_row) {
        // Neighbouring threads read neighbouring memory.
        bool along = reading == SB_SINGLY ? matrix.columns.stride[0] == 1 : reading == SB_FOURS_ALONG_SUM;
        term = (along ? threadIdx.x % term_threads : threadIdx.x / row_threads) * term_width;
        row = (along ? threadIdx.x / term_threads : threadIdx.x % row_threads) * row_width;
        SB_UNROLL_FULLY
        for (int i = 0; i < loads; i++)
            places[i] = place_of_row(matrix, group, first_row + row + i * row_step, row_width);
    }

    // The branch saves a plain matrix its tests. It also keeps ptxas from sinking the loads down to where they are
    // used.
    SB_DEVICE void fetch(const sb_device_matrix &matrix, uint32_t first_term, uint32_t end) {
        if (!matrix.bounded && first_term + terms <= end) {
            uint32_t column = place_of(matrix.columns, first_term + term).offset;
            SB_UNROLL_FULLY
            for (int i = 0; i < loads; i++)
                values[i] = floats_at<width>(matrix.data + (places[i].offset + column));
            return;
        }
        place column = place_of_term(matrix, first_term + term, end);
        SB_UNROLL_FULLY
        for (int i = 0; i < loads; i++)
            values[i] = read<width>(matrix, places[i] + column);
    }

    SB_DEVICE void stash(slice<rows, terms> &to) const {
        SB_UNROLL_FULLY
        for (int i = 0; i < loads; i++) {
            if constexpr (reading == SB_FOURS_ALONG_SUM) {
                SB_UNROLL_FULLY
                for (int j = 0; j < width; j++)
                    to.at[term + j][row + i * row_step] = values[i].at[j];
            } else {
                floats_at<width>(&to.at[term][row + i * row_step]) = values[i];
            }
        }
    }
};

// A thread's share of a tile's rows, or of its columns: fours, spread evenly, so that a warp's reads adjoin.
template <int side, int count> struct share {
    static constexpr int threads = side / count;
    uint32_t first;

    SB_DEVICE uint32_t operator[](int i) const {
        return first + i / 4 * (4 * threads) + i % 4;
    }

    SB_DEVICE void load(float *from, float (&to)[count]) const {
        SB_UNROLL_FULLY
        for (int i = 0; i < count; i += 4) {
            floats<4> four = floats_at<4>(from + (*this)[i]);
            SB_UNROLL_FULLY
            for (int j = 0; j < 4; j++)
                to[i + j] = four.at[j];
        }
    }
};

// Where in the work a thread block is.
struct assignment {
    uint32_t group, first_row, first_column, span;
};

// A thread's outputs in C.
template <int rows, int columns> class patch {
    const sb_contraction_arguments &problem;
    uint32_t row_offsets[rows], column_offsets[columns];
    float bias[columns];
    int rows_inside = 0, columns_inside = 0;

    // Calls `action` with `width` outputs at a time, and their row and first column in the patch.
    template <int width, class function> SB_DEVICE void for_each(function action) const {
        SB_UNROLL_FULLY
        for (int i = 0; i < rows; i++) {
            SB_UNROLL_FULLY
            for (int j = 0; j < columns; j += width)
                if (i < rows_inside && j < columns_inside)
                    action(floats_at<width>(problem.c.data + (row_offsets[i] + column_offsets[j])), i, j);
        }
    }

  public:
    template <class row_share, class column_share>
    SB_DEVICE patch(const sb_contraction_arguments &whole, const assignment &work, row_share my_rows,
                    column_share my_columns, bool with_bias)
        : problem(whole) {
        SB_UNROLL_FULLY
        for (int i = 0; i < rows; i++) {
            uint32_t row = work.first_row + my_rows[i];
            rows_inside += row < problem.c.rows.length;
            row_offsets[i] = place_of_row(problem.c, work.group, row).offset;
        }
        SB_UNROLL_FULLY
        for (int j = 0; j < columns; j++) {
            uint32_t column = work.first_column + my_columns[j];
            bool inside = column < problem.c.columns.length;
            columns_inside += inside;
            column_offsets[j] = place_of(problem.c.columns, column).offset + work.span * problem.span_stride;
            bias[j] = with_bias && inside ? bias_of(problem, work.group, column) : 0.0F;
        }
    }

    // The totals live in C, and start as +0. All are read before any is written, so that the reads overlap.
    template <int width> SB_DEVICE void add_to_totals(float (&chains)[rows][columns], bool is_first) const {
        if (!is_first) {
            for_each<width>([&](floats<width> totals, int i, int j) {
                SB_UNROLL_FULLY
                for (int k = 0; k < width; k++)
                    chains[i][j + k] += totals.at[k];
            });
        }
        for_each<width>([&](floats<width> &totals, int i, int j) {
            floats<width> sums;
            SB_UNROLL_FULLY
            for (int k = 0; k < width; k++)
                sums.at[k] = 0.0F + chains[i][j + k] + bias[j + k];
            totals = sums;
        });
    }
};

template <int tile_rows, int tile_columns, int terms, int rows, int columns, int resident, sb_reading a_reading,
          sb_reading b_reading>
__global__ void __launch_bounds__(tile_rows *tile_columns / (rows * columns), resident)
    tiled_product(const sb_contraction_arguments problem) {
    constexpr int threads = tile_rows * tile_columns / (rows * columns);
    struct stages {
        slice<tile_rows, terms> a[2];
        slice<tile_columns, terms> b[2];
    };
    SB_SHARED(stages, shared);

    assignment work = {0, 0, 0, blockIdx.x};
    work.first_column = sb_split_off(&work.span, problem.across) * tile_columns;
    work.first_row = sb_split_off(&work.span, problem.down) * tile_rows;
    work.group = sb_split_off(&work.span, problem.groups);
    const uint32_t first = work.span * problem.span, end = min(first + problem.span, problem.a.columns.length);

    // A warp is 4 threads down and 8 across, so that each of its reads from shared memory is one transaction.
    constexpr int warps_across = tile_columns / columns / 8;
    const uint32_t warp = threadIdx.x / SB_WARP, lane = threadIdx.x % SB_WARP;
    const share<tile_rows, rows> my_rows = {4 * (warp / warps_across * 4 + lane / 8)};
    const share<tile_columns, columns> my_columns = {4 * (warp % warps_across * 8 + lane % 8)};

    copier<tile_rows, terms, threads, a_reading> a_copier(problem.a, work.group, work.first_row);
    copier<tile_columns, terms, threads, b_reading> b_copier(problem.b, work.group, work.first_column);
    a_copier.fetch(problem.a, first, end);
    b_copier.fetch(problem.b, first, end);
    a_copier.stash(shared.a[0]);
    b_copier.stash(shared.b[0]);
    __syncthreads();

    uint32_t term = first, stage = 0;
    do {
        const uint32_t block_start = term, block_end = min(term + problem.block_length, end);
        float chains[rows][columns] = {}, a[2][rows], b[2][columns];
        my_rows.load(shared.a[stage].at[0], a[0]);
        my_columns.load(shared.b[stage].at[0], b[0]);
        SB_DO_NOT_UNROLL
        for (; term < block_end; term += terms) {
            a_copier.fetch(problem.a, term + terms, end);
            b_copier.fetch(problem.b, term + terms, end);
            SB_UNROLL_FULLY
            for (int k = 0; k < terms; k++) {
                if (k == terms - 1) { // the last term is in registers, and hides the wait
                    stage ^= 1;
                    a_copier.stash(shared.a[stage]);
                    b_copier.stash(shared.b[stage]);
                    __syncthreads();
                }
                my_rows.load(shared.a[stage].at[(k + 1) % terms], a[(k + 1) % 2]);
                my_columns.load(shared.b[stage].at[(k + 1) % terms], b[(k + 1) % 2]);
                SB_UNROLL_FULLY
                for (int i = 0; i < rows; i++) {
                    SB_UNROLL_FULLY
                    for (int j = 0; j < columns; j++)
                        chains[i][j] = sb_fma(a[k % 2][i], b[k % 2][j], chains[i][j]);
                }
            }
        }
        const patch<rows, columns> mine(problem, work, my_rows, my_columns, block_end == end);
        if (problem.wide_stores)
            mine.template add_to_totals<4>(chains, block_start == first);
        else
            mine.template add_to_totals<1>(chains, block_start == first);
    } while (term < end);
}

template <bool reads_singly, int... tile> const void *kernel_for(sb_reading a, sb_reading b) {
    constexpr sb_reading along = SB_FOURS_ALONG_SUM, across = SB_FOURS_ACROSS_SUM;
    if (a == along)
        return b == along ? SB_ADDRESS_OF(tiled_product<tile..., along, along>)
                          : SB_ADDRESS_OF(tiled_product<tile..., along, across>);
    if (a == across)
        return b == along ? SB_ADDRESS_OF(tiled_product<tile..., across, along>)
                          : SB_ADDRESS_OF(tiled_product<tile..., across, across>);
    if constexpr (reads_singly)
        return SB_ADDRESS_OF(tiled_product<tile..., SB_SINGLY, SB_SINGLY>);
    return nullptr;
}

} // namespace

const void *sb_tiled_kernel(int rows, int columns, sb_reading a, sb_reading b) {
#define X(tile_rows, tile_columns, terms, thread_rows, thread_columns, resident, reads_singly, percent)                \
    if (rows == (tile_rows) && columns == (tile_columns))                                                              \
        return kernel_for<reads_singly, tile_rows, tile_columns, terms, thread_rows, thread_columns, resident>(a, b);
    SB_TILES(X)
#undef X
    return nullptr;
}
