#include "capture/header_writer.h"

#include <time.h>

#include "capture/file_list.h"

static sb_status set_fact(sb_database *database, const char *key, const char *value) {
    return sb_database_run(database, "INSERT OR REPLACE INTO run VALUES (?, ?)",
                           SB_VALUES(SB_TEXT(key), SB_TEXT(value)));
}

static sb_status set_count(sb_database *database, const char *key, int64_t value) {
    return sb_database_run(database, "INSERT OR REPLACE INTO run VALUES (?, CAST(? AS TEXT))",
                           SB_VALUES(SB_TEXT(key), SB_INTEGER(value)));
}

typedef struct {
    char text[32];
} time_text;

static time_text time_now(void) {
    time_t now = time(NULL);
    struct tm parts;
    time_text out;
    strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return out;
}

static sb_digest digest_experiment(const sb_entries *config) {
    sb_sha256 sha = sb_sha256_start();
    for (int64_t i = 0; i < config->count; i++) {
        if (sb_equal(config->items[i].role, SB_ROLE_PLACEMENT))
            continue;
        sb_sha256_add_text(&sha, config->items[i].key);
        sb_sha256_add_text(&sha, config->items[i].value);
    }
    return sb_sha256_finish(&sha);
}

static sb_status write_facts(sb_database *database, const sb_run_header *header) {
    sb_digest experiment = digest_experiment(&header->config);
    if (header->config.count > 0)
        SB_TRY(set_fact(database, "config_sha256", sb_digest_hex(&experiment).text));
    SB_TRY(set_fact(database, "source", header->source));
    SB_TRY(set_fact(database, "step_rule", header->step_rule));
    SB_TRY(set_fact(database, "mode", header->mode));
    SB_TRY(set_count(database, "numerics", header->numerics));
    SB_TRY(set_fact(database, "detail", header->detail));
    SB_TRY(set_count(database, "planned_steps", header->planned_steps));
    if (sb_is_imported(header)) {
        SB_TRY(set_fact(database, "log_unit", header->log.unit));
        SB_TRY(set_count(database, "log_first_number", header->log.first_number));
    }
    if (header->stop_at > 0)
        SB_TRY(set_count(database, "stop_at", header->stop_at));
    return set_fact(database, "status", sb_run_state_names[SB_RUN_UNFINISHED]);
}

static sb_status write_entries(sb_database *database, const char *sql, const sb_entries *entries, bool with_owner) {
    for (int64_t i = 0; i < entries->count; i++) {
        const sb_entry *entry = &entries->items[i];
        SB_TRY(sb_database_run(database, sql,
                               SB_VALUES(SB_TEXT(entry->key), SB_TEXT(entry->value), SB_TEXT(entry->role),
                                         with_owner ? SB_TEXT(entry->owner) : (sb_bound){0})));
    }
    return SB_OK;
}

static sb_status begin_stretch(sb_database *database, int64_t stretch, const sb_entries *environment) {
    time_text now = time_now();
    SB_TRY(sb_database_run(database, "INSERT OR IGNORE INTO run VALUES ('started', ?)", SB_VALUES(SB_TEXT(now.text))));
    SB_TRY(sb_database_run(
        database, "INSERT INTO stretches VALUES (?, ?, '', ?)",
        SB_VALUES(SB_INTEGER(stretch), SB_TEXT(now.text), SB_TEXT(sb_run_state_names[SB_RUN_UNFINISHED]))));
    for (int64_t i = 0; i < environment->count; i++) {
        const sb_entry *entry = &environment->items[i];
        SB_TRY(sb_database_run(
            database, "INSERT INTO environment VALUES (?, ?, ?, ?)",
            SB_VALUES(SB_TEXT(entry->key), SB_TEXT(entry->value), SB_TEXT(entry->role), SB_INTEGER(stretch))));
    }
    return SB_OK;
}

sb_status sb_write_header(sb_database *database, const sb_run_header *header, int64_t stretch) {
    SB_TRY(write_facts(database, header));
    SB_TRY(write_entries(database, "INSERT INTO config VALUES (?, ?, ?, ?)", &header->config, true));
    SB_TRY(begin_stretch(database, stretch, &header->environment));
    SB_TRY(write_entries(database, "INSERT INTO seeds VALUES (?, ?, ?)", &header->seeds, false));
    for (int64_t i = 0; i < header->data_count; i++) {
        const sb_data_record *data = &header->data[i];
        SB_TRY(sb_database_run(database, "INSERT INTO data VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                               SB_VALUES(SB_TEXT(data->name), SB_TEXT(data->split), SB_TEXT(data->path),
                                         SB_INTEGER(data->samples), SB_TEXT(data->file_sha256), SB_TEXT(data->sha256),
                                         SB_TEXT(data->unordered), SB_TEXT(data->classes ? data->classes : ""))));
        SB_TRY(sb_write_sample_files(database, data));
    }
    return SB_OK;
}

sb_status sb_write_ending(sb_database *database, const sb_run_ending *ending, int64_t stretch, int64_t steps,
                          const sb_digest *chain) {
    SB_TRY(set_fact(database, "status", sb_run_state_names[ending->state]));
    SB_TRY(set_fact(database, "reason", ending->reason));
    SB_TRY(set_fact(database, "weights_sha256", ending->weights_sha256));
    SB_TRY(set_count(database, "steps", steps));
    SB_TRY(set_fact(database, "run_digest", sb_digest_hex(chain).text));
    if (ending->stopped_early)
        SB_TRY(set_count(database, "stopped_early", 1));
    if (ending->best_steps > 0)
        SB_TRY(set_count(database, "best_steps", ending->best_steps));
    time_text now = time_now();
    SB_TRY(set_fact(database, "ended", now.text));
    return sb_database_run(
        database, "REPLACE INTO stretches SELECT first_step, started, ?, ? FROM stretches WHERE first_step = ?",
        SB_VALUES(SB_TEXT(now.text), SB_TEXT(sb_run_state_names[ending->state]), SB_INTEGER(stretch)));
}
