// Makes one run of what any number of recorded processes send.
//
// The ranks of one distributed training are a job, and so is a process that trains alone. Step N of a job is the Nth
// of each of its ranks. Jobs follow one another in the file; what a process sends before its turn waits on disk.
#pragma once

#include "capture/writer.h"

typedef struct sb_collector sb_collector;
typedef struct sb_sender sb_sender;

typedef struct {
    int64_t most_steps;
    void (*on_remark)(void *context, const char *kind, const char *text); // once for each
    void *context;
} sb_collector_options;

// The writer stays the caller's, and must outlive the collector.
sb_status sb_collector_create(sb_writer *writer, sb_collector_options options, sb_collector **collector) SB_MUST_USE;
void sb_collector_destroy(sb_collector *collector); // and its senders

sb_status sb_collector_join(sb_collector *collector, sb_sender **sender) SB_MUST_USE;
// `frame` is one whole message. *asks is set if the process waits for an answer to it.
sb_status sb_collector_take(sb_collector *collector, sb_sender *sender, const void *frame, bool *asks) SB_MUST_USE;
// The process is gone. The sender must not be used again.
sb_status sb_collector_leave(sb_collector *collector, sb_sender *sender) SB_MUST_USE;

int64_t sb_collector_steps(const sb_collector *collector);
int64_t sb_collector_most_steps(const sb_collector *collector); // it falls once the writer has enough
bool sb_sender_has_trained(const sb_sender *sender);

// Ends the file, once all have left. `state` and `reason` tell how the command ended;
// a process that failed makes the run a failure in any case.
sb_status sb_collector_finish(sb_collector *collector, sb_run_state state, const char *reason) SB_MUST_USE;
