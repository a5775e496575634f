// Config, environment and kernels side by side: what a finding cites, then the other differences, then the rest.
#include "base/hash_index.h"
#include "base/integers.h"
#include "base/markup.h"
#include "compare/html/subject.h"
#include "compare/layers.h"

enum { MOST_OPEN_ROWS = 12 };

typedef enum { CITED, DIFFERENT, SAME, STANDING_COUNT } standing;

typedef struct {
    const char *key;
    const char **values; // by run; NULL where one has none
    bool is_cited;
    standing standing;
} row;

typedef struct {
    const sb_subject *subject;
    sb_arena arena;
    row *rows;
    int64_t row_count;
    sb_hash_index by_key;
} table;

// Several values of one run for a key are joined.
static void put(table *self, int run, const char *key, const char *value, bool is_cited) {
    uint64_t hash = sb_hash_text(0, key, strlen(key));
    int64_t index = sb_hash_index_get(&self->by_key, hash);
    if (index < 0) {
        const char **values = sb_arena_allocate(&self->arena, self->subject->run_count, sizeof *values);
        if (!values)
            return;
        index = self->row_count++;
        sb_hash_index_put(&self->by_key, hash, index);
        self->rows[index] = (row){key, values};
    }
    self->rows[index].is_cited |= is_cited;
    const char **cell = &self->rows[index].values[run];
    *cell = *cell ? sb_arena_format(&self->arena, "%s; %s", *cell, value) : value;
}

static bool is_cited(const sb_subject *subject, const char *key) {
    if (subject->grouping) {
        const sb_settings *settings = &subject->grouping->differences;
        for (int64_t i = 0; i < settings->count; i++)
            if (settings->items[i].relevance <= SB_CITED_LATER && sb_equal(settings->items[i].key, key))
                return true;
        return false;
    }
    for (int64_t i = 0; i < subject->pair->differences.count; i++)
        if (subject->pair->differences.items[i].is_evidence && sb_equal(subject->pair->differences.items[i].key, key))
            return true;
    return false;
}

// One inserted layer renumbers all later ones, so of two runs the second takes the first's numbers.
static const char *paired_key(table *self, int run, const sb_entry *entry) {
    if (self->subject->grouping || !*entry->owner)
        return entry->key;
    const sb_layer_list *layers = &self->subject->pair->layers[run];
    for (const sb_config_layer *layer = layers->items; layer < layers->items + layers->count; layer++) {
        if (entry < layer->entries || entry >= layer->entries + layer->entry_count)
            continue;
        if (!layer->partner)
            return sb_arena_format(&self->arena, "%s (only in %s)", entry->key, self->subject->runs[run].label);
        if (run == 1 && sb_starts_with(entry->key, layer->path))
            return sb_arena_format(&self->arena, "%s%s", layer->partner->path, entry->key + strlen(layer->path));
    }
    return entry->key;
}

static void put_entries(table *self, int run, const char *prefix, const sb_entries *entries) {
    for (int64_t i = 0; i < entries->count; i++) {
        const char *key = sb_arena_format(&self->arena, "%s%s", prefix, paired_key(self, run, &entries->items[i]));
        put(self, run, key, entries->items[i].value, is_cited(self->subject, key));
    }
}

static void put_config(table *self, int run, const sb_run *from) {
    const sb_run_header *header = &from->header;
    put_entries(self, run, "", &header->config);
    if (sb_is_pytorch(header) || sb_is_imported(header)) // the engine's all follow from its config
        put_entries(self, run, sb_is_pytorch(header) ? "seed of " : "", &header->seeds);
    for (const sb_data_record *data = header->data; data < header->data + header->data_count; data++) {
        const char *key = sb_arena_format(&self->arena, "%s.samples", data->name);
        put(self, run, key, sb_arena_format(&self->arena, "%lld", (long long)data->samples),
            is_cited(self->subject, key));
        key = sb_arena_format(&self->arena, "%s.sha256", data->name);
        if (*data->sha256)
            put(self, run, key, data->sha256, is_cited(self->subject, key));
    }
}

static void put_environment(table *self, int run, const sb_run *from) {
    if (!sb_is_pytorch(&from->header) && !sb_is_imported(&from->header))
        put(self, run, "mode", from->header.mode, is_cited(self->subject, "mode"));
    put_entries(self, run, "", &from->header.environment);
}

static bool is_blamed(const sb_verdict *pair, const sb_kernel_record *kernel) {
    const sb_finding *root = pair && pair->finding_count > 0 ? pair->findings : NULL;
    return root && (root->cause == SB_CAUSE_KERNEL || root->cause == SB_CAUSE_PRECISION) &&
           root->phase == kernel->phase && root->where && sb_starts_with(root->where, kernel->place) &&
           strchr(" ", root->where[strlen(kernel->place)]);
}

// An exact run with --detail steps lists only a few, and what it leaves out is no difference from other exact runs.
static bool has_one_kernel_row(const sb_subject *subject) {
    bool all_exact = true, any_short = false;
    for (int i = 0; i < subject->run_count; i++) {
        all_exact &= sb_is_wholly_exact(&subject->runs[i].run->header);
        any_short |= sb_equal(subject->runs[i].run->header.detail, "steps");
    }
    return all_exact && any_short;
}

// A row for each op of a layer, whatever the shapes that it met.
static void put_kernels(table *self, int run, const sb_run *from) {
    const sb_subject *subject = self->subject;
    if (has_one_kernel_row(subject) && from->kernel_count > 0) {
        put(self, run, "every op", from->kernels->kernel, false);
        return;
    }
    sb_hash_index listed;
    if (sb_hash_index_make(&self->arena, from->kernel_count, &listed) != SB_OK)
        return;
    for (int64_t i = 0; i < from->kernel_count; i++) {
        const sb_kernel_record *kernel = &from->kernels[i];
        const char *place = subject->grouping
                                ? kernel->place
                                : sb_paired_place(&self->arena, subject->pair->layers, run, kernel->place);
        const char *key = sb_arena_format(&self->arena, "%s%s%s (%s)", place, *place ? ", " : "",
                                          sb_phase_names[kernel->phase], kernel->op);
        const char *value =
            sb_arena_format(&self->arena, "%s%s%s", kernel->kernel, *kernel->settings ? " " : "", kernel->settings);
        uint64_t both = sb_hash_text(sb_hash_text(0, key, strlen(key)), value, strlen(value));
        if (sb_hash_index_get(&listed, both) < 0)
            put(self, run, key, value, is_blamed(subject->pair, kernel));
        sb_hash_index_put(&listed, both, i);
    }
}

static standing standing_of(const row *item, int run_count) {
    for (int i = 0; i < run_count; i++)
        if (!item->values[i] || !sb_equal(item->values[i], item->values[0]))
            return item->is_cited ? CITED : DIFFERENT;
    return SAME;
}

static void write_rows(const table *self, const row *const *rows, int64_t count, sb_text *out) {
    sb_markup(out, "<div class=\"scroll\"><table>\n<thead><tr><td></td>");
    for (int i = 0; i < self->subject->run_count; i++) {
        sb_markup(out, "<th scope=\"col\">");
        sb_write_run_name(&self->subject->runs[i], out);
        sb_markup(out, "</th>");
    }
    sb_markup(out, "</tr></thead>\n<tbody>\n");
    for (int64_t i = 0; i < count; i++)
        sb_write_row(rows[i]->key, rows[i]->values, self->subject->run_count, rows[i]->standing == CITED, out);
    sb_markup(out, "</tbody></table></div>\n");
}

static void write_folded(const table *self, const row *const *rows, int64_t count, const char *what, sb_text *out) {
    if (count == 0)
        return;
    sb_markup(out, "<details><summary>%lld %s</summary>\n", (long long)count, what);
    write_rows(self, rows, count, out);
    sb_markup(out, "</details>\n");
}

static void write_sorted(table *self, const row **sorted, sb_text *out) {
    int64_t count = 0, differing = 0;
    for (row *item = self->rows; item < self->rows + self->row_count; item++) {
        item->standing = standing_of(item, self->subject->run_count);
        differing += item->standing != SAME;
    }
    for (standing next = 0; next < STANDING_COUNT; next++)
        for (const row *item = self->rows; item < self->rows + self->row_count; item++)
            if (item->standing == next)
                sorted[count++] = item;

    int64_t open = sb_min(differing, MOST_OPEN_ROWS);
    if (differing == 0) {
        sb_markup(out, "<p class=\"caption\">%s</p>\n", count > 0 ? "No differences." : "Nothing is on record.");
    } else {
        sb_markup(out, "<p class=\"caption\">%lld of %lld %s.</p>\n", (long long)differing, (long long)count,
                  differing == 1 ? "differs" : "differ");
        write_rows(self, sorted, open, out);
    }
    write_folded(self, sorted + open, differing - open, "more that differ", out);
    write_folded(self, sorted + differing, count - differing,
                 self->subject->run_count == 2 ? "equal in both" : "equal in all", out);
}

typedef struct {
    const char *id, *title;
    void (*put_run)(table *self, int run, const sb_run *from);
} section;

static sb_status write_section(table *self, const section *which, sb_text *out) {
    const sb_subject *subject = self->subject;
    int64_t room = 0;
    for (int i = 0; i < subject->run_count; i++) {
        const sb_run_header *header = &subject->runs[i].run->header;
        room += header->config.count + header->seeds.count + 2 * header->data_count + header->environment.count +
                subject->runs[i].run->kernel_count + 1;
    }
    self->rows = sb_arena_allocate(&self->arena, room, sizeof(row));
    const row **sorted = sb_arena_allocate(&self->arena, room, sizeof(row *));
    if (!self->rows || !sorted)
        return SB_NO_MEMORY;
    SB_TRY(sb_hash_index_make(&self->arena, room, &self->by_key));
    for (int i = 0; i < subject->run_count; i++)
        which->put_run(self, i, subject->runs[i].run);
    sb_markup(out, "<section id=\"%s\">\n<h2>%s</h2>\n", which->id, which->title);
    write_sorted(self, sorted, out);
    sb_markup(out, "</section>\n");
    return sb_arena_status(&self->arena);
}

sb_status sb_write_tables(const sb_subject *subject, sb_text *out) {
    static const section sections[] = {
        {"config", "Config", put_config},
        {"environment", "Environment", put_environment},
        {"kernels", "Kernels", put_kernels},
    };
    for (int i = 0; i < SB_COUNT(sections); i++) {
        table self = {subject};
        sb_status status = write_section(&self, &sections[i], out);
        sb_arena_release(&self.arena);
        SB_TRY(status);
    }
    return SB_OK;
}
