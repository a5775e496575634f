#include "capture/fingerprint.h"

#include <math.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "base/memory.h"
#include "capture/fingerprint_row.h"

static alignas(SB_ALIGNMENT) sb_row_keys keys;

static void make_keys(void) {
    for (int i = 0; i < SB_ROW_LENGTH; i++) {
        keys.hash[0][i] = sb_column_key(0, i);
        keys.hash[1][i] = sb_column_key(1, i);
        keys.sign[i] = sb_column_sign(i);
    }
}

// The definition of a row's sums, and the path of every row that holds a NaN or an infinity. Returns their count.
static int sum_row_plainly(const void *row, int length, sb_dtype dtype, sb_row_sums *sums) {
    uint32_t words[SB_ROW_LENGTH];
    memcpy(words, row, (size_t)length * sizeof words[0]);
    *sums = (sb_row_sums){0};
    int non_finite = 0;
    for (int i = 0; i < length; i++) {
        double value = 0;
        if (dtype == SB_F32 && (words[i] & SB_FLOAT_EXPONENT) == SB_FLOAT_EXPONENT) {
            words[i] = words[i] & SB_FLOAT_FRACTION ? SB_CANONICAL_NAN : words[i];
            non_finite++;
        } else if (dtype == SB_F32) {
            float real;
            memcpy(&real, &words[i], sizeof real);
            value = real;
        }
        sums->sum[i % SB_ROW_LANES] += value * keys.sign[i];
        sums->squares[i % SB_ROW_LANES] += value * value;
    }
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i + 1 < length; i += 2)
            sums->hash[pass] += (uint64_t)(words[i] + keys.hash[pass][i]) * (words[i + 1] + keys.hash[pass][i + 1]);
    return non_finite;
}

static sb_row_kernel *row_kernel(sb_isa isa) {
#if defined(__x86_64__)
    return isa == SB_ISA_AVX512 ? sb_fingerprint_row_avx512 : isa == SB_ISA_AVX2 ? sb_fingerprint_row_avx2 : NULL;
#else
    return isa == SB_ISA_NEON ? sb_fingerprint_row_neon : NULL;
#endif
}

typedef struct {
    uint64_t hash;
    int64_t non_finite;
    double sum[SB_SKETCH_SUMS], squares[SB_ROW_LANES];
} segment;

typedef struct {
    const sb_tensor *tensor;
    sb_row_kernel *kernel;
    bool sketched, dense;
    int64_t count, rows, segment_count;
    segment segments[SB_MOST_SEGMENTS];
} job;

static void add_row(const job *self, int64_t index, segment *total) {
    float copy[SB_ROW_LENGTH];
    int64_t first = index * SB_ROW_LENGTH, length = sb_min(SB_ROW_LENGTH, self->count - first);
    int padded = (int)sb_round_up(length, SB_ROW_LANES);
    const float *row = copy;
    if (self->dense && padded == length) {
        row = (const float *)self->tensor->data + first;
    } else {
        sb_read_elements(self->tensor, first, length, copy);
        memset(copy + length, 0, (size_t)(padded - length) * sizeof(float));
    }

    sb_row_sums sums;
    if (!self->kernel || !self->kernel(row, padded, &keys, self->sketched, &sums))
        total->non_finite += sum_row_plainly(row, padded, self->tensor->dtype, &sums);

    uint64_t row_key = sb_row_key(index);
    total->hash += sb_row_hash(row_key, sums.hash[0], sums.hash[1]);
    if (!self->sketched)
        return;
    for (int i = 0; i < SB_SKETCH_SUMS; i++)
        total->sum[sb_row_turn(row_key, i)] += sb_row_sign(row_key) * (sums.sum[i] + sums.sum[i + SB_SKETCH_SUMS]);
    for (int i = 0; i < SB_ROW_LANES; i++)
        total->squares[i] += sums.squares[i];
}

static void sum_segment(void *context, int64_t task, int thread) {
    (void)thread;
    job *self = context;
    segment total = {0};
    int64_t end = sb_part_start(self->rows, self->segment_count, task + 1);
    for (int64_t row = sb_part_start(self->rows, self->segment_count, task); row < end; row++)
        add_row(self, row, &total);
    self->segments[task] = total;
}

static sb_fingerprint_sums add_segments(const job *self) {
    sb_fingerprint_sums total = {0};
    for (const segment *part = self->segments; part < self->segments + self->segment_count; part++) {
        total.values += part->hash;
        total.non_finite += (uint64_t)part->non_finite;
        for (int i = 0; i < SB_SKETCH_SUMS; i++)
            total.sum[i] += part->sum[i];
        for (int i = 0; i < SB_ROW_LANES; i++)
            total.squares += part->squares[i];
    }
    return total;
}

sb_fingerprint_sums sb_fingerprint_sums_of(const sb_tensor *tensor, bool sketched, sb_isa isa, sb_pool *pool) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);

    job self = {.tensor = tensor, .kernel = row_kernel(isa), .dense = sb_is_dense(tensor)};
    self.sketched = sketched && tensor->dtype == SB_F32;
    self.count = sb_shape_count(&tensor->shape);
    self.rows = sb_divide_up(self.count, SB_ROW_LENGTH);
    self.segment_count = sb_segment_count(self.rows);

    sb_fpu_state found = sb_fpu_enter();
    sb_pool_run(pool, self.segment_count, sum_segment, &self);
    sb_fingerprint_sums sums = add_segments(&self);
    sb_fpu_leave(found);
    return sums;
}

sb_fingerprint sb_fingerprint_finish(const sb_tensor *tensor, const sb_fingerprint_sums *sums) {
    sb_fingerprint result = {.hash = sb_hash_append(0, tensor->dtype), .non_finite = (int64_t)sums->non_finite};
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        result.hash = sb_hash_append(result.hash, (uint64_t)tensor->shape.size[axis]);
    result.hash = sb_hash_append(result.hash, sums->values);
    memcpy(result.sketch.sum, sums->sum, sizeof sums->sum);
    sb_fpu_state found = sb_fpu_enter();
    volatile double squares = sums->squares, norm = sqrt(squares); // or the compiler may take the root outside
    sb_fpu_leave(found);
    result.sketch.norm = norm;
    return result;
}

sb_fingerprint sb_fingerprint_of(const sb_tensor *tensor, bool sketched, sb_isa isa, sb_pool *pool) {
    sb_fingerprint_sums sums = sb_fingerprint_sums_of(tensor, sketched, isa, pool);
    return sb_fingerprint_finish(tensor, &sums);
}

double sb_sketch_distance(const sb_sketch *a, const sb_sketch *b) {
    double squares = 0;
    for (int i = 0; i < SB_SKETCH_SUMS; i++)
        squares += (a->sum[i] - b->sum[i]) * (a->sum[i] - b->sum[i]);
    if (!(a->norm > 0) || !(squares > 0))
        return NAN;
    // The norms bound the distance from both sides, which tames the estimate when the tensors are far apart.
    double distance = sqrt(squares), least = fabs(a->norm - b->norm), most = a->norm + b->norm;
    return (distance < least ? least : distance > most ? most : distance) / a->norm;
}
