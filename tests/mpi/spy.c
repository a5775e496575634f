// Preloaded into a rank, it stands between samebits and MPI, to count what is sent and to play faults:
//
//   SPY_LOG=FILE        at the end, writes the bytes sent and the number of all-reduces there
//   SPY_FAULT=WHAT:N    once the Nth transfer has ended: `kill`, `stop` or `term` raises that signal, and `flip`
//                       spoils the first large message received from then on whose sender has added it up already
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_BYTES = 4096 }; // more than any report of a small model's step

static long long bytes_sent, all_reduces, transfers, large_transfers;
static float *large_message;

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request) {
    bytes_sent += count;
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm, MPI_Request *request) {
    if (count >= LARGE_BYTES)
        large_message = buf;
    return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Iallreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                   MPI_Request *request) {
    all_reduces++;
    return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

static bool is_due(const char *what) {
    const char *fault = getenv("SPY_FAULT");
    return fault && strncmp(fault, what, strlen(what)) == 0 && transfers >= strtoll(fault + strlen(what), NULL, 10);
}

static void play_fault(void) {
    // Slices to add and slices of the total come in turns.
    bool brought_total = large_message && ++large_transfers % 2 == 0;
    int signal = is_due("kill:") ? SIGKILL : is_due("stop:") ? SIGSTOP : is_due("term:") ? SIGTERM : 0;
    bool flips = brought_total && is_due("flip:");
    if (flips)
        large_message[0] += 1;
    large_message = NULL;
    if (signal || flips)
        unsetenv("SPY_FAULT");
    if (signal)
        raise(signal);
}

int MPI_Testall(int count, MPI_Request array_of_requests[], int *flag, MPI_Status array_of_statuses[]) {
    int code = PMPI_Testall(count, array_of_requests, flag, array_of_statuses);
    if (*flag && count > 0) {
        transfers++;
        play_fault();
    }
    return code;
}

int MPI_Finalize(void) {
    const char *path = getenv("SPY_LOG");
    FILE *log = path ? fopen(path, "we") : NULL;
    if (log) {
        fprintf(log, "%lld %lld\n", bytes_sent, all_reduces);
        fclose(log);
    }
    return PMPI_Finalize();
}
