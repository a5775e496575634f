#include "capture/fingerprint.h"

#include <math.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

#include "base/fpu.h"
#include "base/integers.h"
#include "base/memory.h"
#include "capture/fingerprint_parts.h"
#include "capture/fingerprint_row.h"

static alignas(SB_ALIGNMENT) sb_row_keys keys;

static void make_keys(void) {
    for (int i = 0; i < SB_ROW_LENGTH; i++) {
        keys.hash[0][i] = sb_column_key(0, i);
        keys.hash[1][i] = sb_column_key(1, i);
        keys.sign[i] = sb_column_sign(i);
    }
}

// The definition of a row's sums, which the vector kernels are tested against.
static void sum_row_plainly(const sb_row *row, const sb_row_keys *key, sb_row_sums *sums) {
    uint32_t words[2 * SB_ROW_LENGTH];
    int bytes = sb_encoding_bytes(row->encoding), count = 0;
    *sums = (sb_row_sums){0};
    for (int64_t i = 0; i < row->length; i++) {
        uint64_t bits = 0;
        memcpy(&bits, (const char *)row->elements + i * bytes, (size_t)bytes);
        double value = 0;
        if (row->encoding == SB_FLOAT64) {
            memcpy(&value, &bits, sizeof value);
            bits = sb_canonical_long(bits);
        } else if (sb_is_floating(row->encoding)) {
            uint32_t word = sb_canonical_word(sb_word_of((uint32_t)bits, row->encoding));
            float real;
            memcpy(&real, &word, sizeof real);
            value = real;
            bits = word;
        }
        words[count++] = (uint32_t)bits;
        if (bytes == 8)
            words[count++] = (uint32_t)(bits >> 32);
        if (!isfinite(value)) {
            sums->non_finite++;
            continue;
        }
        sums->sum[i % SB_ROW_LANES] += value * key->sign[i];
        sums->squares[i % SB_ROW_LANES] += value * value;
    }

    int64_t index = bytes == 8 ? 2 * row->index : row->index;
    for (int first = 0; first < count; first += SB_ROW_LENGTH, index++) {
        uint64_t products[2] = {0};
        for (int pass = 0; pass < 2; pass++)
            for (int i = 0; i < SB_ROW_LENGTH && first + i + 1 < count; i += 2)
                products[pass] +=
                    (uint64_t)(words[first + i] + key->hash[pass][i]) * (words[first + i + 1] + key->hash[pass][i + 1]);
        sums->hash += sb_row_hash(sb_row_key(index), products[0], products[1]);
    }
}

static const sb_row_kernels *kernels_for(sb_isa isa) {
    static const sb_row_kernels plain = {.sum = sum_row_plainly};
#if defined(__x86_64__)
    return isa == SB_ISA_AVX512 ? &sb_row_kernels_avx512 : isa == SB_ISA_AVX2 ? &sb_row_kernels_avx2 : &plain;
#else
    return isa == SB_ISA_NEON ? &sb_row_kernels_neon : &plain;
#endif
}

static void add_row(const sb_fingerprint_parts *self, sb_gatherer *gatherer, int64_t index,
                    sb_fingerprint_segment *total) {
    alignas(SB_ALIGNMENT) char copy[SB_ROW_LENGTH * sizeof(double)];
    int64_t first = index * SB_ROW_LENGTH, length = sb_min(SB_ROW_LENGTH, self->count - first);
    sb_row row = {.elements = sb_gather_elements(gatherer, first, length, copy),
                  .length = (int)sb_round_up(length, SB_ROW_LANES),
                  .index = index,
                  .encoding = self->array.encoding,
                  .sketched = self->sketched};
    if (row.length > length) {
        int64_t bytes = sb_encoding_bytes(row.encoding);
        memmove(copy, row.elements, (size_t)(length * bytes));
        memset(copy + length * bytes, 0, (size_t)((row.length - length) * bytes));
        row.elements = copy;
    }

    sb_row_sums sums;
    kernels_for(self->isa)->sum(&row, &keys, &sums);
    total->hash += sums.hash;
    total->non_finite += sums.non_finite;
    if (!self->sketched)
        return;
    uint64_t row_key = sb_row_key(index);
    for (int i = 0; i < SB_SKETCH_SUMS; i++)
        total->sum[sb_row_turn(row_key, i)] += sb_row_sign(row_key) * (sums.sum[i] + sums.sum[i + SB_SKETCH_SUMS]);
    for (int i = 0; i < SB_ROW_LANES; i++)
        total->squares[i] += sums.squares[i];
}

static void add_rows(sb_fingerprint_parts *self, sb_gatherer *gatherer, int64_t segment, int64_t row, int64_t end) {
    for (; row < end; row++)
        add_row(self, gatherer, row, &self->segments[segment]);
}

static void start(sb_fingerprint_parts *self, bool sketched, sb_isa isa) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);
    self->isa = isa;
    self->sketched = sketched && sb_is_floating(self->array.encoding);
    self->count = sb_array_count(&self->array);
    self->segment_count = sb_segment_count(sb_divide_up(self->count, SB_ROW_LENGTH));
    memset(self->segments, 0, (size_t)self->segment_count * sizeof *self->segments);
}

void sb_start_fingerprint(sb_fingerprint_parts *parts, const sb_tensor *dense, bool sketched, sb_isa isa) {
    sb_array_of_tensor(dense, &parts->array);
    start(parts, sketched, isa);
}

void sb_add_fingerprint_rows(sb_fingerprint_parts *parts, int64_t segment, int64_t first_row, int64_t end_row) {
    add_rows(parts, &(sb_gatherer){.array = &parts->array}, segment, first_row, end_row);
}

sb_fingerprint_sums sb_add_fingerprint_parts(const sb_fingerprint_parts *parts) {
    sb_fpu_state found = sb_fpu_enter();
    sb_fingerprint_sums total = {0};
    for (const sb_fingerprint_segment *part = parts->segments; part < parts->segments + parts->segment_count; part++) {
        total.values += part->hash;
        total.non_finite += (uint64_t)part->non_finite;
        for (int i = 0; parts->sketched && i < SB_SKETCH_SUMS; i++)
            total.sum[i] += part->sum[i];
        for (int i = 0; parts->sketched && i < SB_ROW_LANES; i++)
            total.squares += part->squares[i];
    }
    sb_fpu_leave(found);
    return total;
}

typedef struct {
    sb_fingerprint_parts parts;
    int64_t task_count;
} job;

// A task takes neighbouring segments, which may share what was gathered.
static void sum_segments(void *context, int64_t task, int thread) {
    (void)thread;
    job *self = context;
    sb_fpu_state found = sb_fpu_enter();
    sb_gatherer gatherer = sb_gatherer_of(&self->parts.array, kernels_for(self->parts.isa)->transpose);
    int64_t rows = sb_divide_up(self->parts.count, SB_ROW_LENGTH), segments = self->parts.segment_count;
    int64_t end = sb_part_start(segments, self->task_count, task + 1);
    for (int64_t part = sb_part_start(segments, self->task_count, task); part < end; part++)
        add_rows(&self->parts, &gatherer, part, sb_part_start(rows, segments, part),
                 sb_part_start(rows, segments, part + 1));
    sb_gatherer_release(&gatherer);
    sb_fpu_leave(found);
}

sb_fingerprint_sums sb_array_sums(const sb_array *array, bool sketched, sb_isa isa, const sb_team *team) {
    job self;
    self.parts.array = *array;
    start(&self.parts, sketched, isa);
    self.task_count = sb_min(team ? team->most_tasks : 1, self.parts.segment_count);
    // Not yet in our floating-point state, which a thread that the team starts would keep.
    if (team && self.task_count > 1)
        team->run(team->threads, self.task_count, sum_segments, &self);
    else if (self.task_count > 0)
        sum_segments(&self, 0, 0);
    return sb_add_fingerprint_parts(&self.parts);
}

uint64_t sb_header_hash(uint64_t dtype, int rank, const int64_t *size) {
    uint64_t hash = sb_hash_append(0, dtype);
    for (int axis = 0; axis < rank; axis++)
        hash = sb_hash_append(hash, (uint64_t)size[axis]);
    return hash;
}

sb_fingerprint sb_fingerprint_from(uint64_t header, const sb_fingerprint_sums *sums) {
    sb_fingerprint result = {.hash = sb_hash_append(header, sums->values), .non_finite = (int64_t)sums->non_finite};
    memcpy(result.sketch.sum, sums->sum, sizeof sums->sum);
    sb_fpu_state found = sb_fpu_enter();
    volatile double squares = sums->squares, norm = sqrt(squares); // or the compiler may take the root outside
    sb_fpu_leave(found);
    result.sketch.norm = norm;
    return result;
}

static void run_in_pool(void *pool, int64_t count, sb_task *task, void *context) {
    sb_pool_run(pool, count, task, context);
}

sb_fingerprint_sums sb_fingerprint_sums_of(const sb_tensor *tensor, bool sketched, sb_isa isa, sb_pool *pool) {
    sb_array array;
    sb_array_of_tensor(tensor, &array);
    sb_team team = {.most_tasks = sb_pool_threads(pool), .run = run_in_pool, .threads = pool};
    return sb_array_sums(&array, sketched, isa, &team);
}

sb_fingerprint sb_fingerprint_finish(const sb_tensor *tensor, const sb_fingerprint_sums *sums) {
    return sb_fingerprint_from(sb_header_hash(tensor->dtype, tensor->shape.rank, tensor->shape.size), sums);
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
