#include "capture/pytorch/collector.h"

#include <stdio.h>

#include "base/integers.h"
#include "base/json.h"
#include "capture/pytorch/message.h"

struct sb_sender {
    sb_sender *next; // in the order of their pids, which is the order in which they were started
    int64_t pid, parent;
    int64_t rank, ranks; // `ranks` is 0 until it has trained
    bool in_job, ended, gone;
    FILE *backlog;
    // Counted from the start of its job.
    int64_t step, op_count;
    json_t *records; // of its steps that are not written yet; the last may still be replaced
};

struct sb_collector {
    sb_writer *writer;
    sb_collector_options options;
    sb_arena arena;
    sb_sender *senders;
    int64_t steps, jobs, job_start;
    sb_digest chain;
    sb_entries remarks;
    const char *failure, *weights_sha256;
};

sb_status sb_collector_create(sb_writer *writer, sb_collector_options options, sb_collector **collector) {
    *collector = sb_allocate(1, sizeof **collector);
    if (!*collector)
        return SB_NO_MEMORY;
    **collector = (sb_collector){writer, options, .failure = "", .weights_sha256 = ""};
    return SB_OK;
}

static void unlink_sender(sb_collector *self, const sb_sender *sender) {
    sb_sender **at = &self->senders;
    while (*at != sender)
        at = &(*at)->next;
    *at = sender->next;
}

static void link_sender(sb_collector *self, sb_sender *sender) {
    sb_sender **at = &self->senders;
    while (*at && (*at)->pid <= sender->pid)
        at = &(*at)->next;
    sender->next = *at;
    *at = sender;
}

static void drop_sender(sb_collector *self, sb_sender *sender) {
    unlink_sender(self, sender);
    if (sender->backlog)
        fclose(sender->backlog);
    json_decref(sender->records);
    sb_free(sender);
}

void sb_collector_destroy(sb_collector *collector) {
    if (!collector)
        return;
    while (collector->senders)
        drop_sender(collector, collector->senders);
    sb_arena_release(&collector->arena);
    sb_free(collector);
}

sb_status sb_collector_join(sb_collector *collector, sb_sender **sender) {
    *sender = sb_allocate(1, sizeof **sender);
    if (!*sender)
        return SB_NO_MEMORY;
    link_sender(collector, *sender);
    (*sender)->records = json_array();
    return (*sender)->records ? SB_OK : SB_FAIL_MEMORY();
}

int64_t sb_collector_steps(const sb_collector *collector) {
    return collector->steps;
}

int64_t sb_collector_most_steps(const sb_collector *collector) {
    return collector->options.most_steps;
}

bool sb_sender_has_trained(const sb_sender *sender) {
    return sender->ranks > 0;
}

static sb_status announce(sb_collector *self, const char *kind, const char *text) {
    if (sb_entries_find(&self->remarks, text))
        return SB_OK;
    sb_entries_add(&self->arena, &self->remarks, (sb_entry){text, kind});
    self->options.on_remark(self->options.context, kind, text);
    return sb_arena_status(&self->arena);
}

static sb_status remark(sb_collector *self, const char *kind, const char *text) {
    SB_TRY(announce(self, kind, text));
    return sb_writer_set_entry(self->writer, SB_LIST_REMARKS, &(sb_entry){text, kind, ""});
}

// The member of the job with the next rank after `previous`; the first for NULL.
static sb_sender *next_member(const sb_collector *self, const sb_sender *previous) {
    sb_sender *next = NULL;
    for (sb_sender *each = self->senders; each; each = each->next)
        if (each->in_job && (!previous || each->rank > previous->rank) && (!next || each->rank < next->rank))
            next = each;
    return next;
}

// Whether every rank that is to come has come. One that has not by the time that the others are gone never will.
static bool has_all_ranks(const sb_collector *self, bool *all_gone) {
    int64_t missing = 0, count = 0;
    *all_gone = true;
    for (const sb_sender *each = self->senders; each; each = each->next) {
        if (each->in_job) {
            missing = each->ranks - ++count;
            *all_gone &= each->gone;
        }
    }
    for (const sb_sender *each = self->senders; each && missing > 0; each = each->next)
        if (!each->in_job && !each->gone && each->ranks == 0)
            return false;
    return missing <= 0 || *all_gone;
}

// A step is written when the next has come from all ranks. The others have then been told to go on, and would wait for
// ever for a rank that stopped before them.
static void stop_soon(sb_collector *self) {
    int64_t next = self->steps + 1;
    for (const sb_sender *each = self->senders; each; each = each->next)
        if (each->in_job && each->ranks > 1)
            next = sb_max(next, self->job_start + each->step + 2);
    self->options.most_steps = sb_min(self->options.most_steps, next);
}

// Writes each step that all ranks have left behind.
static sb_status write_steps(sb_collector *self) {
    for (bool all_gone; has_all_ranks(self, &all_gone);) {
        bool any = false;
        for (const sb_sender *each = self->senders; each; each = each->next) {
            if (each->in_job && !each->gone && self->job_start + each->step <= self->steps)
                return SB_OK;
            any |= json_array_size(each->records) > 0;
        }
        if (!any)
            break;
        json_t *records = json_array();
        for (sb_sender *each = next_member(self, NULL); each; each = next_member(self, each)) {
            if (json_array_size(each->records) > 0)
                records = sb_json_append(records, json_incref(json_array_get(each->records, 0)));
            json_array_remove(each->records, 0);
        }
        sb_status status =
            records ? sb_write_step(self->writer, records, self->steps++, &self->chain) : SB_FAIL_MEMORY();
        json_decref(records);
        SB_TRY(status);
        if (sb_writer_has_enough(self->writer))
            stop_soon(self);
    }
    return SB_OK;
}

static sb_status take_stretch(sb_collector *self, sb_sender *sender, const sb_message *message) {
    int64_t step = sb_field_integer(message->head, "step");
    if (step != sender->step && step != sender->step + 1)
        return SB_FAIL(SB_INVALID, "the recorder went from step %lld to %lld", (long long)sender->step,
                       (long long)step);
    sender->op_count = step == sender->step ? sender->op_count : 0;
    sender->step = step;
    step += self->job_start;
    // They were taken before this stretch's update, and so belong to the step before, which is not written yet.
    json_t *metrics = json_object_get(message->head, "metrics"),
           *before = json_array_get(sender->records, (size_t)(step - 1 - self->steps));
    if (metrics && before && json_object_set(before, "metrics", metrics) != 0)
        return SB_FAIL_MEMORY();
    if (step >= self->options.most_steps)
        return SB_OK;
    // What followed the previous job's last update is in its step too, so this job's ops are numbered past it.
    enum { JOB_SPAN = 1 << 20 };
    if (sender->op_count == 0 && sender->step == 0)
        sender->op_count = self->jobs * JOB_SPAN;
    SB_TRY(sb_write_stretch(self->writer, message, step, (int)sender->rank, &sender->op_count));

    json_t *record = json_object_get(message->head, "record");
    if (!record)
        return SB_OK;
    if (step < self->steps) // a rank that came after the others had been written
        return SB_OK;
    size_t place = (size_t)(step - self->steps);
    if (place < json_array_size(sender->records) ? json_array_set(sender->records, place, record)
                                                 : json_array_append(sender->records, record))
        return SB_FAIL_MEMORY();
    return SB_OK;
}

static void note_failure(sb_collector *self, const char *failure) {
    if (!*self->failure)
        self->failure = sb_anonymous_text(&self->arena, sb_arena_copy(&self->arena, failure));
}

static sb_status apply(sb_collector *self, sb_sender *sender, const sb_message *message) {
    const char *kind = sb_field_text(message->head, "kind");
    if (sb_equal(kind, "stretch"))
        return take_stretch(self, sender, message);
    if (sb_equal(kind, "end")) {
        sender->ended = true;
        note_failure(self, sb_field_text(message->head, "failure"));
        const char *weights = sb_field_text(message->head, "weights_sha256");
        bool overran = self->job_start + sender->step > self->options.most_steps; // those are not the file's weights
        if (*weights && sender->rank == 0 && !overran)
            self->weights_sha256 = sb_arena_copy(&self->arena, weights);
        return sb_arena_status(&self->arena);
    }
    size_t i;
    json_t *row;
    json_array_foreach(json_object_get(message->head, "remarks"), i, row) {
        const char *text = json_string_value(json_array_get(row, 0)), *sort = json_string_value(json_array_get(row, 1));
        if (text && sort)
            SB_TRY(announce(self, sort, text));
    }
    return sb_write_facts(self->writer, message->head);
}

static sb_status replay(sb_collector *self, sb_sender *sender) {
    FILE *backlog = sender->backlog;
    sender->backlog = NULL;
    sb_status status = fseek(backlog, 0, SEEK_SET) == 0 ? SB_OK : SB_FAIL_ERRNO("cannot write a temporary file");
    uint8_t *frame = NULL, prefix[SB_MESSAGE_PREFIX];
    for (int64_t capacity = 0; status == SB_OK && fread(prefix, sizeof prefix, 1, backlog) == 1;) {
        int64_t length = sb_message_length(prefix);
        sb_message message = {0};
        if (!sb_reserve(&frame, &capacity, length, 1))
            status = SB_NO_MEMORY;
        else if (fread(frame + sizeof prefix, (size_t)length - sizeof prefix, 1, backlog) != 1)
            status = SB_FAIL_ERRNO("cannot read a temporary file");
        else
            status = sb_message_parse(memcpy(frame, prefix, sizeof prefix), &message);
        status = status == SB_OK ? apply(self, sender, &message) : status;
        sb_message_release(&message);
    }
    sb_free(frame);
    fclose(backlog);
    return status;
}

// Processes that are started together and train alone go in the order of their start, not of their first steps.
static bool may_start(const sb_collector *self, const sb_sender *sender) {
    for (const sb_sender *each = self->senders; each; each = each->next) {
        if (each->in_job && (each->rank == sender->rank || each->ranks != sender->ranks))
            return false;
        if (sender->ranks == 1 && each->pid < sender->pid && each->parent == sender->parent && !each->in_job)
            return false;
    }
    return true;
}

static bool end_job(sb_collector *self) {
    bool all_gone;
    if (!next_member(self, NULL) || !has_all_ranks(self, &all_gone) || !all_gone)
        return false;
    for (sb_sender *each; (each = next_member(self, NULL));) {
        if (!each->ended)
            note_failure(self, "a process was killed while it trained");
        drop_sender(self, each);
    }
    self->job_start = self->steps;
    self->jobs++;
    return true;
}

static sb_status advance(sb_collector *self) {
    do {
        for (sb_sender *each = self->senders; each; each = each->next) {
            if (each->ranks == 0 || each->in_job || !may_start(self, each))
                continue;
            each->in_job = true;
            if (each->backlog)
                SB_TRY(replay(self, each));
        }
        SB_TRY(write_steps(self));
    } while (end_job(self));
    return SB_OK;
}

static sb_status put_off(sb_collector *self, sb_sender *sender, const sb_message *message) {
    if (!sender->backlog && next_member(self, NULL))
        SB_TRY(remark(self, SB_REMARK_COVERAGE,
                      "several processes trained at the same time; their steps are counted one process after another"));
    sender->backlog = sender->backlog ? sender->backlog : tmpfile();
    if (!sender->backlog || fwrite(message->frame, (size_t)message->length, 1, sender->backlog) != 1)
        return SB_FAIL_ERRNO("cannot write a temporary file");
    return SB_OK;
}

static sb_status route(sb_collector *self, sb_sender *sender, const sb_message *message, bool *asks) {
    const char *kind = sb_field_text(message->head, "kind");
    *asks |= sb_equal(kind, "hello") || sb_equal(kind, "ask");
    if (sb_equal(kind, "ask"))
        return SB_OK;
    if (sb_equal(kind, "hello")) {
        unlink_sender(self, sender);
        sender->pid = sb_field_integer(message->head, "pid");
        sender->parent = sb_field_integer(message->head, "parent");
        link_sender(self, sender);
        return SB_OK;
    }
    if (sb_equal(kind, "stretch") && sender->ranks == 0) {
        sender->rank = sb_field_integer(message->head, "rank");
        sender->ranks = sb_max(sb_field_integer(message->head, "ranks"), 1);
        SB_TRY(advance(self));
    }
    if (sender->ranks > 0 && !sender->in_job)
        return put_off(self, sender, message);
    SB_TRY(apply(self, sender, message));
    return write_steps(self);
}

sb_status sb_collector_take(sb_collector *collector, sb_sender *sender, const void *frame, bool *asks) {
    sb_message message;
    SB_TRY(sb_message_parse(frame, &message));
    sb_status status = route(collector, sender, &message, asks);
    sb_message_release(&message);
    return status;
}

sb_status sb_collector_leave(sb_collector *collector, sb_sender *sender) {
    sender->gone = true;
    if (sender->ranks == 0)
        drop_sender(collector, sender);
    return advance(collector);
}

sb_status sb_collector_finish(sb_collector *collector, sb_run_state state, const char *reason) {
    if (collector->steps == 0)
        SB_TRY(remark(collector, SB_REMARK_WARNING,
                      "no step was recorded: the command updated no weights and called no torch.nn.Module, or its "
                      "Python is older than 3.9 or ignores PYTHONPATH; samebits.step() marks steps by hand"));
    sb_run_ending ending = {state, reason, collector->weights_sha256};
    if (*collector->failure && state != SB_RUN_INTERRUPTED)
        ending = (sb_run_ending){SB_RUN_FAILED, collector->failure, ""};
    return sb_writer_finish(collector->writer, &ending);
}
