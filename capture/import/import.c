#include "capture/import/import.h"

#include "capture/import/formats.h"
#include "capture/import/merge.h"
#include "capture/import/names.h"
#include "capture/import/privacy.h"
#include "capture/writer.h"

// A long value keeps a digest of its whole, so that two which differ late still differ.
static const char *make_fit(sb_sources *sources, const char *text) {
    text = sb_make_anonymous(&sources->arena, &sources->users, text);
    if (strlen(text) <= SB_LONGEST_VALUE)
        return text;
    sb_digest digest = sb_sha256_of(text, strlen(text));
    return sb_arena_format(&sources->arena, "%.*s... (%.12s)", SB_LONGEST_VALUE, text, sb_digest_hex(&digest).text);
}

static sb_entries make_all_fit(sb_sources *sources, sb_entries entries) {
    for (int64_t i = 0; i < entries.count; i++) {
        entries.items[i].key = make_fit(sources, entries.items[i].key);
        entries.items[i].value = make_fit(sources, entries.items[i].value);
    }
    return entries;
}

static sb_run_ending ending_of(sb_sources *sources, const sb_launch *run) {
    if (run->failure)
        return (sb_run_ending){SB_RUN_FAILED, make_fit(sources, run->failure), ""};
    bool complete = run->finished || (run->planned_steps > 0 && run->rows > 0 && run->last + 1 >= run->planned_steps);
    return (sb_run_ending){complete ? SB_RUN_COMPLETE : SB_RUN_UNFINISHED, "", ""};
}

static const char *describe_steps(sb_arena *arena, const sb_log_extent *log) {
    if (!*log->unit)
        return "";
    return sb_arena_format(arena, "an %s; step 0 is %s %lld in the logs", log->unit, log->unit,
                           (long long)log->first_number);
}

static sb_status write_contents(sb_writer *writer, sb_sources *sources, const sb_launch *run) {
    sb_entries remarks = make_all_fit(sources, sources->remarks);
    for (int64_t i = 0; i < remarks.count; i++)
        SB_TRY(sb_writer_set_entry(writer, SB_LIST_REMARKS, &remarks.items[i]));
    for (int64_t i = 0; i < run->values.count; i++)
        SB_TRY(sb_writer_add_metric(writer, &run->values.items[i].metric));
    sb_run_ending ending = ending_of(sources, run);
    SB_TRY(sb_arena_status(&sources->arena));
    return sb_writer_finish(writer, &ending);
}

static sb_status import(sb_sources *sources, const sb_import_request *request) {
    const sb_log *leader;
    sb_launch run;
    SB_TRY(sb_sources_read(sources, request));
    SB_TRY(sb_merge_sources(sources, request->launch, &leader, &run));
    if (run.values.count + run.config.count + run.environment.count == 0)
        SB_WARN(leader, "%s holds no results, settings or facts about the machine", leader->name);

    const sb_data_record images = {"train images", "train", "", run.train_images, "", "", ""};
    sb_run_header header = {
        .source = SB_SOURCE_LOGS,
        .mode = leader->format->framework ? leader->format->framework : "",
        .detail = "",
        .planned_steps = run.planned_steps,
        .config = make_all_fit(sources, run.config),
        .environment = make_all_fit(sources, run.environment),
        .seeds = make_all_fit(sources, run.seeds),
        .data = &images,
        .data_count = run.train_images > 0,
        .log = {run.values.count > 0 ? leader->format->unit : "", leader->first_number},
    };
    header.step_rule = describe_steps(&sources->arena, &header.log);
    SB_TRY(sb_arena_status(&sources->arena));
    sb_writer *writer;
    SB_TRY(sb_writer_create(request->output, (sb_writer_options){.replace = request->replace}, &header, &writer));
    sb_status status = write_contents(writer, sources, &run);
    sb_writer_destroy(writer);
    return status;
}

sb_status sb_import(const sb_import_request *request) {
    sb_sources sources = {0};
    sb_status status = import(&sources, request);
    sb_sources_release(&sources);
    return status;
}
