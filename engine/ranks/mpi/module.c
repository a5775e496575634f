// The link over Open MPI. Every call is a non-blocking one, and errors are returned, never fatal.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/integers.h"
#include "base/modules.h"
#include "capture/record.h"
#include "engine/ranks/mpi.h"

enum { DATA_TAG, NOTE_TAG };
enum { LONGEST_MESSAGE = 1 << 30 }; // MPI counts in ints

#define ALGORITHM_VARIABLE "coll_libnbc_iallreduce_algorithm"

typedef struct {
    sb_note note;
    MPI_Request request;
} outgoing_note;

typedef struct {
    sb_link link;
    int rank, size;
    MPI_Request *requests; // of the work under way
    int64_t request_count, request_capacity;
    outgoing_note *notes; // by peer, then kind
    char all_reduce_settings[256];
} mpi_link;

static sb_status check(int code, const char *call) {
    if (code == MPI_SUCCESS)
        return SB_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    return SB_FAIL(SB_SYSTEM, "%s failed: %s", call, text);
}

static sb_status add_request(mpi_link *self, MPI_Request **request) {
    if (!sb_reserve(&self->requests, &self->request_capacity, self->request_count + 1, sizeof(MPI_Request)))
        return SB_NO_MEMORY;
    *request = &self->requests[self->request_count++];
    **request = MPI_REQUEST_NULL;
    return SB_OK;
}

static sb_status start_parcel(mpi_link *self, sb_parcel parcel, bool is_outgoing) {
    for (int64_t done = 0; done < parcel.bytes; done += LONGEST_MESSAGE) {
        MPI_Request *request;
        SB_TRY(add_request(self, &request));
        char *data = (char *)parcel.data + done;
        int bytes = (int)sb_min(LONGEST_MESSAGE, parcel.bytes - done);
        if (is_outgoing)
            SB_TRY(
                check(MPI_Isend(data, bytes, MPI_BYTE, parcel.peer, DATA_TAG, MPI_COMM_WORLD, request), "MPI_Isend"));
        else
            SB_TRY(
                check(MPI_Irecv(data, bytes, MPI_BYTE, parcel.peer, DATA_TAG, MPI_COMM_WORLD, request), "MPI_Irecv"));
    }
    return SB_OK;
}

static sb_status exchange(sb_link *link, sb_parcels outgoing, sb_parcels incoming) {
    for (int i = 0; i < incoming.count; i++)
        SB_TRY(start_parcel((mpi_link *)link, incoming.items[i], false));
    for (int i = 0; i < outgoing.count; i++)
        SB_TRY(start_parcel((mpi_link *)link, outgoing.items[i], true));
    return SB_OK;
}

// Each rank begins with its neighbour, so that they do not all send to the same one first.
static sb_status all_gather(sb_link *link, void *all, int64_t bytes_each) {
    mpi_link *self = (mpi_link *)link;
    for (int distance = 1; distance < self->size; distance++) {
        int to = (self->rank + distance) % self->size, from = (self->rank + self->size - distance) % self->size;
        SB_TRY(start_parcel(self, (sb_parcel){from, (char *)all + from * bytes_each, bytes_each}, false));
        SB_TRY(start_parcel(self, (sb_parcel){to, (char *)all + self->rank * bytes_each, bytes_each}, true));
    }
    return SB_OK;
}

static sb_status all_reduce(sb_link *link, const float *own, float *sum, int64_t count) {
    const int64_t most = LONGEST_MESSAGE / sizeof(float);
    for (int64_t done = 0; done < count; done += most) {
        MPI_Request *request;
        SB_TRY(add_request((mpi_link *)link, &request));
        SB_TRY(check(MPI_Iallreduce(own + done, sum + done, (int)sb_min(most, count - done), MPI_FLOAT, MPI_SUM,
                                    MPI_COMM_WORLD, request),
                     "MPI_Iallreduce"));
    }
    return SB_OK;
}

static sb_status poll_link(sb_link *link, bool *done) {
    mpi_link *self = (mpi_link *)link;
    int finished = 0;
    SB_TRY(check(MPI_Testall((int)self->request_count, self->requests, &finished, MPI_STATUSES_IGNORE), "MPI_Testall"));
    *done = finished;
    if (finished)
        self->request_count = 0;
    return SB_OK;
}

typedef struct {
    char text[64];
} setting;

static void name_enumerator(MPI_T_enum names, int value, setting *found) {
    int count = 0;
    MPI_T_enum_get_info(names, &count, NULL, &(int){0});
    for (int i = 0; i < count; i++) {
        setting name = {""};
        int each;
        if (MPI_T_enum_get_item(names, i, &each, name.text, &(int){sizeof name.text}) == MPI_SUCCESS && each == value)
            *found = name;
    }
}

// As the library has it, whether that came from a variable, a flag of the launcher or a file. "" if it is not known.
static setting read_setting(const char *name) {
    setting found = {""};
    int index, count, unused;
    MPI_Datatype type;
    MPI_T_enum names;
    MPI_T_cvar_handle handle;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_get_info(index, NULL, &(int){0}, &unused, &type, &names, NULL, &(int){0}, &unused, &unused) !=
            MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS)
        return found;
    void *value = sb_allocate(count + 1, sizeof(int));
    if (value && MPI_T_cvar_read(handle, value) == MPI_SUCCESS) {
        if (type == MPI_CHAR)
            snprintf(found.text, sizeof found.text, "%s", (char *)value);
        else if (type == MPI_INT && names != MPI_T_ENUM_NULL)
            name_enumerator(names, *(int *)value, &found);
    }
    sb_free(value);
    MPI_T_cvar_handle_free(&handle);
    return found;
}

// Open MPI's protocols carry bytes and add nothing; it names those that it may use, not the one that it took.
static sb_choice all_reduce_choice(sb_link *link) {
    mpi_link *self = (mpi_link *)link;
    if (!*self->all_reduce_settings) {
        setting algorithm = {""}, layer = {""}, carriers = {""};
        if (MPI_T_init_thread(MPI_THREAD_FUNNELED, &(int){0}) == MPI_SUCCESS) {
            algorithm = read_setting(ALGORITHM_VARIABLE);
            layer = read_setting("pml");
            carriers = read_setting("btl");
            MPI_T_finalize();
        }
        bool is_known = *algorithm.text && !sb_equal(algorithm.text, "ignore");
        snprintf(self->all_reduce_settings, sizeof self->all_reduce_settings, "algorithm=%s protocol=%s/%s",
                 is_known ? algorithm.text : "unknown", *layer.text ? layer.text : "any",
                 *carriers.text ? carriers.text : "any");
    }
    return (sb_choice){"MPI all-reduce", self->all_reduce_settings};
}

static void describe(const sb_link *link, sb_arena *arena, sb_entries *environment) {
    (void)link;
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    MPI_Get_library_version(version, &(int){0});
    version[strcspn(version, ",\n")] = '\0'; // what follows names whoever built it
    sb_entries_add(arena, environment, (sb_entry){"library.mpi", version, SB_ROLE_MACHINE, NULL});
}

static void send_note(sb_link *link, int peer, const sb_note *note) {
    outgoing_note *slot = &((mpi_link *)link)->notes[peer * SB_NOTE_KIND_COUNT + note->kind];
    int has_left = 0;
    if (MPI_Test(&slot->request, &has_left, MPI_STATUS_IGNORE) != MPI_SUCCESS || !has_left)
        return;
    slot->note = *note;
    MPI_Isend(&slot->note, sizeof slot->note, MPI_BYTE, peer, NOTE_TAG, MPI_COMM_WORLD, &slot->request);
} // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): MPI_Test ends the request, since a wait could hang on a dead rank

static bool notes_have_left(sb_link *link) {
    mpi_link *self = (mpi_link *)link;
    int have_left = 1;
    for (int i = 0; have_left && i < self->size * SB_NOTE_KIND_COUNT; i++)
        MPI_Test(&self->notes[i].request, &have_left, MPI_STATUS_IGNORE);
    return have_left;
}

// A note is short enough to be sent whole, so receiving one that has been seen waits for no other rank.
static bool receive_note(sb_link *link, int *peer, sb_note *note) {
    (void)link;
    int has_come = 0;
    MPI_Status status;
    if (MPI_Iprobe(MPI_ANY_SOURCE, NOTE_TAG, MPI_COMM_WORLD, &has_come, &status) != MPI_SUCCESS || !has_come)
        return false;
    *peer = status.MPI_SOURCE;
    return MPI_Recv(note, sizeof *note, MPI_BYTE, *peer, NOTE_TAG, MPI_COMM_WORLD, &status) == MPI_SUCCESS;
}

static void finish(sb_link *link) {
    (void)link;
    MPI_Finalize();
}

// The library touches a request's memory only within its calls, and none follows this.
static void close_link(sb_link *link) {
    mpi_link *self = (mpi_link *)link;
    sb_free(self->requests);
    sb_free(self->notes);
    sb_free(self);
}

static sb_status open_link(int *rank, int *size, sb_link **link) {
    // Left to itself, the library goes by sizes and does not tell what it took. This one moves the fewest bytes.
    setenv("OMPI_MCA_" ALGORITHM_VARIABLE, "rabenseifner", 0);
    SB_TRY(check(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0}), "MPI_Init_thread"));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);

    mpi_link *self = sb_allocate(1, sizeof *self);
    if (!self)
        return SB_NO_MEMORY;
    *self = (mpi_link){.link = {exchange, all_gather, all_reduce, poll_link, all_reduce_choice, describe, close_link},
                       .rank = *rank,
                       .size = *size,
                       .notes = sb_allocate((int64_t)*size * SB_NOTE_KIND_COUNT, sizeof(outgoing_note))};
    if (!self->notes) {
        close_link(&self->link);
        return SB_NO_MEMORY;
    }
    for (int i = 0; i < *size * SB_NOTE_KIND_COUNT; i++)
        self->notes[i].request = MPI_REQUEST_NULL;
    *link = &self->link;
    return SB_OK;
}

static const sb_mpi_module module = {open_link, send_note, receive_note, notes_have_left, finish};
SB_MODULE(module);
