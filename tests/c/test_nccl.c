// The link through NCCL, with a forked rank on each GPU. It runs on real GPUs, and on the stand-in with the double of
// NCCL, which alone can play faults.
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/modules.h"
#include "capture/record.h"
#include "engine/kernels/gpu/driver.h"
#include "tests/c/forked_ranks.h"
#include "tests/c/support.h"

enum { ROOM = 4 << 20, FIRST_WITH_PROFILER = 22700, POLLS_OF_PATIENCE = 50 };

static int gpu_count;

typedef struct {
    forked_rank place;
    const sb_nccl_module *nccl;
    sb_backend *gpu;
    sb_link *link;
    char *memory; // on the GPU
    sb_arena arena;
} member;

static sb_status finish(sb_link *link) {
    for (bool done = false; !done; usleep(100))
        SB_TRY(link->poll(link, &done));
    return SB_OK;
}

static void start_link(member *self, sb_mode mode) {
    sb_nccl_id id = {0};
    if (self->place.rank == 0)
        OK(self->nccl->make_id(&id));
    share_id(self->place, &id);
    OK(self->nccl->open(self->gpu, mode, &id, self->place.rank, self->place.size, &self->link));
}

static member start_joining(forked_rank place, sb_mode mode) {
    member self = {place};
    const void *interface;
    void *memory;
    OK(sb_load_module("nccl", &interface));
    OK(sb_cuda_backend(place.rank, SB_MODE_EXACT, &self.gpu));
    OK(sb_device_allocate(self.gpu, ROOM, &memory));
    self.nccl = interface;
    self.memory = memory;
    start_link(&self, mode);
    return self;
}

static member join(forked_rank place, sb_mode mode) {
    member self = start_joining(place, mode);
    OK(finish(self.link));
    return self;
}

static void close_together(member *self) {
    meet(self->place);
    self->link->close(self->link);
}

static void rejoin(member *self, sb_mode mode) {
    close_together(self);
    start_link(self, mode);
    OK(finish(self->link));
}

static void leave(member *self) {
    close_together(self);
    sb_device_free(self->gpu, self->memory);
    sb_backend_destroy(self->gpu);
    sb_arena_release(&self->arena);
}

// Any bits, with NaNs and denormals among them, that every rank can make again.
static void *bytes_of(member *self, int seed, int64_t bytes) {
    unsigned char *made = allocate(&self->arena, bytes, 1);
    reseed((uint64_t)seed);
    for (int64_t i = 0; i < bytes; i++)
        made[i] = (unsigned char)random_bits();
    return made;
}

// It is only queued, so the link has to keep its place behind it.
static void put(member *self, void *where, const void *from, int64_t bytes) {
    OK(sb_device_copy(self->gpu, where, from, bytes, SB_TO_DEVICE));
}

static void *fetch(member *self, const void *where, int64_t bytes) {
    void *copy = allocate(&self->arena, bytes, 1);
    OK(sb_device_copy(self->gpu, copy, where, bytes, SB_FROM_DEVICE));
    return copy;
}

static void expect_bytes(member *self, const void *where, int seed, int64_t bytes) {
    CHECK(memcmp(fetch(self, where, bytes), bytes_of(self, seed, bytes), (size_t)bytes) == 0,
          "rank %d did not get the bytes of seed %d", self->place.rank, seed);
}

static void gather(member *self, int64_t bytes) {
    put(self, self->memory + self->place.rank * bytes, bytes_of(self, self->place.rank, bytes), bytes);
    OK(self->link->all_gather(self->link, self->memory, bytes));
}

// From each rank to each other go none, one or two parcels, of odd sizes at odd addresses.
static void exchange_with_all(member *self, int round) {
    sb_parcel parcels[2][2 * SB_MOST_GPUS];
    int seeds[2][2 * SB_MOST_GPUS], counts[2] = {0};
    char *next = self->memory;
    for (int way = 0; way < 2; way++) {
        for (int peer = 0; peer < self->place.size; peer++) {
            int from = way ? peer : self->place.rank, to = way ? self->place.rank : peer;
            for (int i = 0; from != to && i < (from + to * to + round) % 3; i++) {
                int seed = seeds[way][counts[way]] = ((round * SB_MOST_GPUS + from) * SB_MOST_GPUS + to) * 2 + i;
                sb_parcel parcel = parcels[way][counts[way]++] = (sb_parcel){peer, next, 1 + seed * 7919 % 9973};
                put(self, next, bytes_of(self, way ? -1 : seed, parcel.bytes), parcel.bytes);
                next += parcel.bytes;
            }
        }
    }
    OK(self->link->exchange(self->link, (sb_parcels){parcels[0], counts[0]}, (sb_parcels){parcels[1], counts[1]}));
    OK(finish(self->link));
    for (int i = 0; i < counts[1]; i++)
        expect_bytes(self, parcels[1][i].data, seeds[1][i], parcels[1][i].bytes);
}

static void copy_about(forked_rank place) {
    setenv("STANDIN_NCCL_COPIES_ONLY", "1", true);
    member self = join(place, SB_MODE_EXACT);
    for (int round = 0; round < 3; round++) {
        exchange_with_all(&self, round);
        int64_t bytes = 1 + 30001 * round;
        gather(&self, bytes);
        OK(finish(self.link));
        for (int rank = 0; rank < place.size; rank++)
            expect_bytes(&self, self.memory + rank * bytes, rank, bytes);
    }
    FAILS_WITH(self.link->all_reduce(self.link, (float *)self.memory, (float *)self.memory + 1, 1), "may only copy");
    leave(&self);
}

static float *terms_of(member *self, int rank, int64_t count) {
    reseed((uint64_t)rank);
    return random_floats(&self->arena, count);
}

static const float *add_up(member *self, int64_t count) {
    float *own = (float *)self->memory, *sum = own + count;
    put(self, own, terms_of(self, self->place.rank, count), 4 * count);
    OK(self->link->all_reduce(self->link, own, sum, count));
    OK(finish(self->link));
    const float *sums = fetch(self, sum, 4 * count);
    double *exact = allocate(&self->arena, count, sizeof *exact), size = self->place.size;
    for (int rank = 0; rank < self->place.size; rank++) {
        const float *terms = terms_of(self, rank, count);
        for (int64_t i = 0; i < count; i++)
            exact[i] += terms[i];
    }
    for (int64_t i = 0; i < count; i++)
        CHECK(fabs(sums[i] - exact[i]) <= size * size * 0x1p-24, "a sum is %g, not %g", sums[i], exact[i]);
    return sums;
}

static const char *expect_choice(member *self, const char *beginning) {
    if (self->place.size == 1 || self->nccl->version() < FIRST_WITH_PROFILER)
        beginning = "algorithm=unknown protocol=unknown";
    sb_choice choice = self->link->all_reduce_choice(self->link);
    CHECK(sb_equal(choice.name, "NCCL") && sb_starts_with(choice.settings, beginning), "the choice is %s, not %s",
          choice.settings, beginning);
    return choice.settings;
}

static void add_in_both_modes(forked_rank place) {
    enum { COUNT = 5003 };
    setenv("STANDIN_NCCL_SWITCH", "1", true); // which does not repeat
    member self = join(place, SB_MODE_VENDOR);
    const float *first = add_up(&self, COUNT);
    expect_choice(&self, "algorithm=RING protocol=SIMPLE channels=");
    rejoin(&self, SB_MODE_VENDOR);
    assert_memory_equal(add_up(&self, COUNT), first, 4 * COUNT);
    rejoin(&self, SB_MODE_FAST);
    CHECK(!getenv("NCCL_ALGO") && !getenv("NCCL_PROTO"), "fast mode is pinned");
    add_up(&self, COUNT);
    const char *settings = expect_choice(&self, "algorithm=");
    CHECK(!strstr(settings, "unknown") || place.size == 1 || self.nccl->version() < FIRST_WITH_PROFILER,
          "NCCL did not tell what it chose");
    leave(&self);
}

// Only rank 0 has called NCCL before it opens its link, so only there has the file been read.
static void obey_the_user(forked_rank place) {
    setenv("NCCL_CONF_FILE", place.argument, true);
    setenv("NCCL_COMM_BLOCKING", "1", true);
    member self = join(place, SB_MODE_VENDOR);
    add_up(&self, 100);
    expect_choice(&self, "algorithm=RING protocol=LL channels=");
    leave(&self);
    assert_string_equal(getenv("NCCL_PROTO"), "LL");
}

static void describe_twice(forked_rank place) {
    setenv("NCCL_MAX_CTAS", "4", true);
    setenv("NCCL_SOCKET_IFNAME", "lo", true);
    setenv("NCCL_TUNER_PLUGIN", "/home/somebody/absent.so", true);
    member self = join(place, SB_MODE_VENDOR);
    sb_entries vendor = {0}, exact = {0};
    self.link->describe(self.link, &self.arena, &vendor);
    rejoin(&self, SB_MODE_EXACT);
    self.link->describe(self.link, &self.arena, &exact);
    CHECK(sb_starts_with(sb_entries_value(&vendor, "library.nccl"), "2."), "there is no version");
    assert_string_equal(sb_entries_value(&vendor, "env.NCCL_ALGO"), "Ring");
    assert_string_equal(sb_entries_value(&vendor, "env.NCCL_MAX_CTAS"), "4");
    assert_string_equal(sb_entries_value(&vendor, "env.NCCL_TUNER_PLUGIN"), "set");
    assert_null(sb_entries_find(&vendor, "env.NCCL_SOCKET_IFNAME"));
    assert_null(sb_entries_find(&vendor, "env.NCCL_PROFILER_PLUGIN"));
    assert_null(sb_entries_find(&exact, "env.NCCL_ALGO"));
    for (int i = 0; i < vendor.count; i++)
        assert_string_equal(vendor.items[i].role, SB_ROLE_KERNELS " NCCL");
    for (int i = 0; i < exact.count; i++)
        assert_string_equal(exact.items[i].role, SB_ROLE_MACHINE);
    leave(&self);
}

static void expect_no_end(sb_link *link) {
    for (int i = 0; i < POLLS_OF_PATIENCE; i++, usleep(100)) {
        bool done;
        OK(link->poll(link, &done));
        CHECK(!done, "work is done without one of its ranks");
    }
}

// The last rank stays away from the second gathering, and the others give it up. Their GPUs must then still work.
static void give_up(forked_rank place) {
    member self = join(place, SB_MODE_EXACT);
    gather(&self, 1000);
    OK(finish(self.link));
    if (place.rank < place.size - 1) {
        gather(&self, 1000);
        expect_no_end(self.link);
    }
    rejoin(&self, SB_MODE_EXACT);
    exchange_with_all(&self, 1);
    leave(&self);
}

static void follow_the_size(forked_rank place) {
    member self = join(place, SB_MODE_FAST);
    expect_choice(&self, "algorithm=unknown protocol=unknown");
    add_up(&self, 10);
    const char *small = expect_choice(&self, "algorithm=RING protocol=LL channels=1");
    add_up(&self, 20000);
    gather(&self, 4);
    OK(finish(self.link));
    expect_choice(&self, "algorithm=RING protocol=SIMPLE channels=1");
    assert_string_equal(small, "algorithm=RING protocol=LL channels=1");
    setenv("STANDIN_NCCL_SWITCH", "1", true);
    rejoin(&self, SB_MODE_FAST);
    add_up(&self, 10);
    expect_choice(&self, "algorithm=NVLS protocol=SIMPLE");
    leave(&self);
}

// Though the mode has pinned both, that is no evidence of what ran.
static void hear_nothing(forked_rank place) {
    const char *const *variable = place.argument;
    setenv(variable[0], variable[1], true);
    member self = join(place, SB_MODE_VENDOR);
    add_up(&self, 10);
    expect_choice(&self, "algorithm=unknown protocol=unknown");
    leave(&self);
}

static void meet_a_fault(forked_rank place) {
    const char *const *fault = place.argument; // its variable, its moment, and the error that rank 1 gets or NULL
    setenv(fault[0], "1", true);
    setenv("STANDIN_NCCL_FAULT_AT", fault[1], true);
    member self = start_joining(place, SB_MODE_EXACT);
    if (!sb_equal(fault[1], "0")) {
        OK(finish(self.link));
        gather(&self, 8);
    }
    if (place.rank == 1 && fault[2])
        FAILS_WITH(finish(self.link), fault[2]);
    else
        expect_no_end(self.link);
    leave(&self);
}

static void tell_cards_apart(forked_rank place) {
    (void)place;
    sb_driver driver;
    OK(sb_probe_driver(&driver));
    for (int i = 0; i < driver.gpu_count; i++) {
        const char *uuid = driver.gpus[i].uuid, *form = "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
        for (size_t at = 0; at <= strlen(form); at++)
            CHECK(form[at] == 'x' ? isxdigit(uuid[at]) : uuid[at] == form[at], "'%s' is not like %s", uuid, form);
        for (int other = 0; other < i; other++)
            assert_string_not_equal(uuid, driver.gpus[other].uuid);
    }
}

static void count_gpus(forked_rank place) {
    (void)place;
    sb_driver driver;
    exit(sb_probe_driver(&driver) == SB_OK && sb_has_module("nccl") ? driver.gpu_count : 0);
}

static int set_up(void **state) {
    int failed = make_scratch(state);
    for (const char *const *name = (const char *[]){"NCCL_ALGO", "NCCL_PROTO", "NCCL_PROFILER_PLUGIN", NULL}; *name;
         name++)
        unsetenv(*name);
    gpu_count = failed ? 0 : fork_ranks(1, count_gpus, NULL).status;
    return failed || gpu_count > SB_MOST_GPUS || (gpu_count == 0 && getenv("EXPECT_GPU"));
}

static void need_gpus(int count) {
    if (gpu_count < count)
        skip();
}

static void need_the_double(void) {
    need_gpus(2);
    if (!getenv("STANDIN_GPUS"))
        skip();
}

TEST(each_card_has_a_uuid_of_its_own) {
    need_gpus(1);
    run_ranks(1, tell_cards_apart, NULL);
}

TEST(copies_keep_every_byte) {
    need_gpus(1);
    run_ranks(1, copy_about, NULL);
    if (gpu_count > 1)
        run_ranks(gpu_count, copy_about, NULL);
}

TEST(sums_are_right_and_vendor_mode_repeats) {
    need_gpus(1);
    run_ranks(1, add_in_both_modes, NULL);
    if (gpu_count > 1)
        run_ranks(gpu_count, add_in_both_modes, NULL);
}

TEST(the_users_settings_win_on_every_rank) {
    need_gpus(1);
    char path[512];
    snprintf(path, sizeof path, "%s", scratch_path("nccl.conf"));
    FILE *file = fopen(path, "w");
    CHECK(file && fputs("NCCL_PROTO=LL\n", file) >= 0 && fclose(file) == 0, "cannot write %s", path);
    run_ranks(gpu_count, obey_the_user, path);
}

TEST(only_listed_variables_are_described) {
    need_gpus(1);
    run_ranks(1, describe_twice, NULL);
}

TEST(work_that_lacks_a_rank_can_be_abandoned) {
    need_gpus(2);
    run_ranks(gpu_count, give_up, NULL);
}

TEST(the_choice_is_that_of_the_last_sum) {
    need_the_double();
    run_ranks(2, follow_the_size, NULL);
}

TEST(a_choice_that_nccl_does_not_tell_is_unknown) {
    need_the_double();
    run_ranks(2, hear_nothing, (const char *[]){"STANDIN_NCCL_VERSION", "22105"});
    run_ranks(2, hear_nothing, (const char *[]){"NCCL_PROFILER_PLUGIN", "none"});
}

TEST(faults_never_block_and_errors_are_told) {
    need_the_double();
    const char *const faults[][3] = {
        {"STANDIN_NCCL_HANGS", "0", NULL},
        {"STANDIN_NCCL_HANGS", "1", NULL},
        {"STANDIN_NCCL_FAILS", "0", "NCCL failed while connecting the ranks: a pretended error: the network is down"},
        {"STANDIN_NCCL_FAILS", "1", "NCCL failed while gathering from all ranks"},
    };
    for (int i = 0; i < SB_COUNT(faults); i++)
        run_ranks(2, meet_a_fault, faults[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_card_has_a_uuid_of_its_own),
        cmocka_unit_test(copies_keep_every_byte),
        cmocka_unit_test(sums_are_right_and_vendor_mode_repeats),
        cmocka_unit_test(the_users_settings_win_on_every_rank),
        cmocka_unit_test(only_listed_variables_are_described),
        cmocka_unit_test(work_that_lacks_a_rank_can_be_abandoned),
        cmocka_unit_test(the_choice_is_that_of_the_last_sum),
        cmocka_unit_test(a_choice_that_nccl_does_not_tell_is_unknown),
        cmocka_unit_test(faults_never_block_and_errors_are_told),
    };
    return cmocka_run_group_tests(tests, set_up, remove_scratch);
}
