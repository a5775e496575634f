// The double of NCCL itself: each of its checks can fail, and it adds and counts as it says.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <nccl.h>

#include "tests/c/forked_ranks.h"
#include "tests/c/support.h"

enum { VIOLATION = 99, ROOM = 1024 };

// One rank's, as each is a process.
static int rank, size;
static ncclUniqueId id;
static ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
static ncclComm_t comm;
static cudaStream_t stream;
static char *memory;

static ncclResult_t settle(void) {
    for (ncclResult_t state;; usleep(100)) {
        ncclCommGetAsyncError(comm, &state);
        if (state != ncclInProgress)
            return state;
    }
}

static void finish(void) {
    while (settle() == ncclSuccess && cudaStreamQuery(stream) == cudaErrorNotReady)
        usleep(100);
}

static void join_as(int place, int count) {
    ncclCommInitRankConfig(&comm, count, id, place, &config);
    settle();
}

static void send_to(int peer, int at, size_t bytes) {
    ncclSend(memory + at, bytes, ncclUint8, peer, comm, stream);
}

static void receive_from(int peer, int at, size_t bytes) {
    ncclRecv(memory + at, bytes, ncclUint8, peer, comm, stream);
}

static void gather(size_t count, ncclDataType_t type) {
    ncclAllGather(memory, memory + ROOM / 2, count, type, comm, stream);
}

static void reduce(size_t count) {
    ncclAllReduce(memory, memory + ROOM / 2, count, ncclFloat32, ncclSum, comm, stream);
}

typedef struct {
    void (*play)(void);
    const char *complaint;
    int size;
    bool joins; // by itself
} scene;

static void act(forked_rank place) {
    const scene *self = place.argument;
    rank = place.rank, size = place.size;
    setenv("STANDIN_GPUS", "4", true);
    cudaSetDevice(rank);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc((void **)&memory, ROOM);
    ncclGetUniqueId(&id);
    share_id(place, (sb_nccl_id *)&id);
    config.blocking = 0;
    if (!self->joins)
        join_as(rank, size);
    self->play();
    finish();
    meet(place);
    ncclCommAbort(comm);
    cudaFree(memory);
    cudaStreamDestroy(stream);
}

static void share_a_gpu(void) {
    cudaSetDevice(0);
    join_as(rank, size);
}

static void share_a_rank(void) {
    join_as(0, size);
}

static void miscount(void) {
    join_as(rank, size + rank);
}

static void join_beyond_the_last(void) {
    join_as(size, size);
}

static void make_up_an_id(void) {
    id = (ncclUniqueId){"made up"};
    join_as(rank, size);
}

static void zero_the_config(void) {
    config = (ncclConfig_t){0};
    join_as(rank, size);
}

static void block(void) {
    config.blocking = 1;
    join_as(rank, size);
}

static void block_by_variable(void) {
    setenv("NCCL_COMM_BLOCKING", "1", true);
    join_as(rank, size);
}

static void tune_apart(void) {
    setenv("NCCL_ALGO", rank ? "Ring" : "Tree", true);
    join_as(rank, size);
}

static void call_while_joining(void) {
    ncclCommInitRankConfig(&comm, size, id, rank, &config);
    gather(1, ncclUint8);
}

static void call_while_in_progress(void) {
    gather(1, ncclUint8);
    gather(1, ncclUint8);
}

static void call_before_the_end(void) {
    gather(1, ncclUint8);
    settle();
    gather(1, ncclUint8);
}

static void call_after_an_error(void) {
    setenv("STANDIN_NCCL_FAILS", "0", true);
    gather(1, ncclUint8);
    finish();
    gather(1, ncclUint8);
}

static void call_after_aborting(void) {
    ncclCommAbort(comm);
    gather(1, ncclUint8);
}

static void abort_twice(void) {
    ncclCommAbort(comm);
    ncclCommAbort(comm);
}

static void never_abort(void) {
    exit(EXIT_SUCCESS);
}

static void wait_for_the_stream(void) {
    gather(1, ncclUint8);
    settle();
    cudaStreamSynchronize(stream);
}

static void use_the_default_stream(void) {
    ncclAllGather(memory, memory, 1, ncclUint8, comm, NULL);
}

static void end_no_group(void) {
    ncclGroupEnd();
}

static void leave_a_group_open(void) {
    ncclGroupStart();
    gather(1, ncclUint8);
}

static void gather_from_the_host(void) {
    ncclAllGather(&rank, memory, 1, ncclUint8, comm, stream);
}

static void gather_past_the_end(void) {
    gather(ROOM / 4 + 1, ncclUint8);
}

static void gather_in_the_wrong_place(void) {
    ncclAllGather(memory, memory, 8, ncclUint8, comm, stream);
}

static void receive_into_what_is_sent(void) {
    ncclGroupStart();
    send_to(1 - rank, 0, 8);
    receive_from(1 - rank, 7, 8);
}

static void send_to_nobody(void) {
    send_to(size, 0, 8);
}

static void differ_in_count(void) {
    gather(1 + (size_t)rank, ncclUint8);
}

static void differ_in_type(void) {
    gather(1, rank ? ncclUint8 : ncclFloat32);
}

static void differ_in_collective(void) {
    rank ? gather(1, ncclFloat32) : reduce(1);
}

static void differ_in_order(void) {
    rank ? gather(8, ncclUint8) : send_to(1, 0, 8);
    finish();
    rank ? receive_from(0, 0, 8) : gather(8, ncclUint8);
}

static void differ_in_size(void) {
    rank ? receive_from(0, 0, 9) : send_to(1, 0, 8);
}

static void both_send_first(void) {
    send_to(1 - rank, 0, 8);
    finish();
    receive_from(1 - rank, 8, 8);
}

static void compute_where_forbidden(void) {
    setenv("STANDIN_NCCL_COPIES_ONLY", "1", true);
    reduce(1);
}

TEST(each_misuse_is_caught) {
    const scene scenes[] = {
        {share_a_gpu, "are on one GPU", 2, true},
        {share_a_rank, "two processes joined as rank 0", 2, true},
        {miscount, "ranks, and rank", 2, true},
        {join_beyond_the_last, "there is no rank 1 of 1", 1, true},
        {make_up_an_id, "not from ncclGetUniqueId", 1, true},
        {zero_the_config, "not from NCCL_CONFIG_INITIALIZER", 1, true},
        {block, "a communicator that blocks", 1, true},
        {block_by_variable, "a communicator that blocks", 1, true},
        {tune_apart, "differ in NCCL_ALGO", 2, true},
        {call_while_joining, "while it is in progress", 1, true},
        {call_while_in_progress, "while it is in progress", 1},
        {call_before_the_end, "before the last one was polled to its end", 1},
        {call_after_an_error, "after its error", 1},
        {call_after_aborting, "a call was given no live communicator", 1},
        {abort_twice, "ncclCommAbort was given no live communicator", 1},
        {never_abort, "never aborted", 1},
        {wait_for_the_stream, "the stream was waited for", 1},
        {use_the_default_stream, "the default stream", 1},
        {end_no_group, "no group to end", 1},
        {leave_a_group_open, "was called in a group", 1},
        {gather_from_the_host, "not in device memory", 1},
        {gather_past_the_end, "not in device memory", 2},
        {gather_in_the_wrong_place, "it is not in place", 2},
        {receive_into_what_is_sent, "memory that it also sends", 2},
        {send_to_nobody, "rank 1 is not another rank", 1},
        {differ_in_count, "ncclAllGather of 2", 2},
        {differ_in_type, "of type 7 on rank 0", 2},
        {differ_in_collective, "ncclAllReduce of 1", 2},
        {differ_in_order, "on rank 1, and ncclSend of 8", 2},
        {differ_in_size, "ncclRecv of 9 items of type 1 on rank 1, and ncclSend of 8", 2},
        {both_send_first, "need a group", 2},
        {compute_where_forbidden, "only copies are allowed", 1},
    };
    for (int i = 0; i < SB_COUNT(scenes); i++) {
        ranks_outcome outcome = fork_ranks(scenes[i].size, act, &scenes[i]);
        CHECK(outcome.status == VIOLATION && strstr(outcome.errors, scenes[i].complaint),
              "scene %d: expected '%s', got status %d and '%s'", i, scenes[i].complaint, outcome.status,
              outcome.errors);
    }
}

// Of 2^24, 1 and -2^24, the 1 is lost unless it meets the negative term first, or comes last.
static void add_three_chunks(void) {
    float term = (float[]){0x1p24f, 1, -0x1p24f}[rank], sums[] = {term, term, term};
    cudaMemcpyAsync(memory, sums, sizeof sums, cudaMemcpyHostToDevice, stream);
    reduce(3);
    finish();
    cudaMemcpyAsync(sums, memory + ROOM / 2, sizeof sums, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    CHECK(sums[0] == 1 && sums[1] == 1 && sums[2] == 0, "the sums are %g, %g and %g", sums[0], sums[1], sums[2]);
}

TEST(each_chunk_is_added_round_the_ring_from_another_rank) {
    run_ranks(3, act, &(scene){add_three_chunks});
}

// Sends need no group where one side receives first.
static void make_traffic(void) {
    setenv("STANDIN_NCCL_LOG", scratch_path(rank ? "others" : "traffic"), true);
    gather(10, ncclFloat32);
    finish();
    reduce(30);
    finish();
    if (rank == 2)
        return;
    rank ? receive_from(0, 0, 7) : send_to(1, 0, 7);
    finish();
    rank ? send_to(0, 0, 5) : receive_from(1, 0, 5);
}

TEST(the_log_has_the_bytes_that_a_rank_sends) {
    run_ranks(3, act, &(scene){make_traffic});
    char text[256] = "";
    FILE *log = fopen(scratch_path("traffic"), "r");
    CHECK(log && fread(text, 1, sizeof text - 1, log) > 0 && fclose(log) == 0, "there is no log");
    assert_string_equal(text, "0 ncclAllGather 80\n0 ncclAllReduce 160\n0 ncclSend 7\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_misuse_is_caught),
        cmocka_unit_test(each_chunk_is_added_round_the_ring_from_another_rank),
        cmocka_unit_test(the_log_has_the_bytes_that_a_rank_sends),
    };
    return cmocka_run_group_tests(tests, make_scratch, remove_scratch);
}
