#include "compare/many/settings.h"

#include "base/hash_index.h"
#include "compare/differences.h"
#include "compare/kernels.h"
#include "compare/layers.h"
#include "compare/logs/descriptions.h"

// A setting in some of the runs.
typedef struct {
    sb_difference first; // between the pivot and some run
    const char **values; // by run
} row;

typedef struct {
    row *items;
    int64_t count;
} table;

// The engine's streams all have the seed of its config.
static void add_seeds(sb_arena *arena, sb_run *const run[2], sb_differences *list) {
    for (int side = 0; side < 2 && sb_is_pytorch(&run[0]->header); side++) {
        const sb_entries *seeds = &run[side]->header.seeds;
        for (const sb_entry *mine = seeds->items; mine < seeds->items + seeds->count; mine++) {
            const sb_entry *theirs = sb_entries_find(&run[!side]->header.seeds, mine->key);
            if (theirs && (side == 1 || sb_equal(mine->value, theirs->value)))
                continue;
            sb_difference seed = {"seeds", sb_arena_format(arena, "seed of %s", mine->key)};
            seed.value[side] = mine->value;
            seed.value[!side] = theirs ? theirs->value : NULL;
            sb_differences_add(arena, list, seed);
        }
    }
}

static const char *describe_kernel(sb_arena *arena, const sb_kernel_record *kernel, const sb_kernel_record *rival) {
    if (sb_names_exact_kernel(kernel->kernel))
        return "exact";
    return sb_equal(kernel->kernel, rival->kernel) ? sb_arena_format(arena, "%s, %s", kernel->kernel, kernel->settings)
                                                   : kernel->kernel;
}

// Only for the same problem: another shape is a difference of its own.
static void add_kernels(sb_arena *arena, sb_run *const run[2], sb_differences *list) {
    for (const sb_kernel_record *a = run[0]->kernels; a < run[0]->kernels + run[0]->kernel_count; a++) {
        const sb_kernel_record *b = sb_run_find_kernel(run[1], a->problem, a->phase, a->place);
        if (!b || sb_kernels_are_alike(a, b))
            continue;
        const char *key =
            sb_arena_format(arena, "%s kernel of %s", sb_phase_names[a->phase], *a->output ? a->output : a->place);
        sb_differences_add(arena, list,
                           (sb_difference){"kernels",
                                           key,
                                           {describe_kernel(arena, a, b), describe_kernel(arena, b, a)},
                                           .role = sb_phase_names[a->phase],
                                           .owner = a->place});
    }
}

static sb_differences list_pair(sb_arena *arena, sb_run *const run[2]) {
    if (sb_is_imported(&run[0]->header)) {
        sb_verdict verdict = {*arena, {run[0], run[1]}};
        sb_list_logged_differences(&verdict);
        *arena = verdict.arena;
        return verdict.differences;
    }
    sb_layer_list layers[2];
    sb_pair_layers(arena, run, layers);
    sb_differences list = sb_list_differences(arena, run, layers);
    add_seeds(arena, run, &list);
    add_kernels(arena, run, &list);
    return list;
}

// Logs that have no config, or no environment, differ from none in it, and yet do not share the pivot's values.
static bool is_silent_on(const sb_run *run, const char *section) {
    const sb_run_header *header = &run->header;
    return sb_is_imported(header) && (sb_equal(section, "config")        ? header->config.count == 0
                                      : sb_equal(section, "environment") ? header->environment.count == 0
                                      : sb_equal(section, "seeds")       ? header->seeds.count == 0
                                      : sb_equal(section, "data")        ? header->data_count == 0
                                                                         : !*header->mode);
}

// The run that the others are held against in a section: the pivot, unless its logs say nothing of it.
static int speaker_on(const sb_grouping *grouping, int pivot, const bool *included, const char *section) {
    for (int run = 0; run < grouping->run_count && is_silent_on(grouping->runs[pivot], section); run++)
        if ((!included || included[run]) && !is_silent_on(grouping->runs[run], section))
            return run;
    return pivot;
}

static sb_differences list_against_speakers(sb_grouping *grouping, int pivot, const bool *included, int run) {
    sb_arena *arena = &grouping->arena;
    if (!sb_is_imported(&grouping->runs[pivot]->header))
        return run == pivot ? (sb_differences){0}
                            : list_pair(arena, (sb_run *[]){grouping->runs[pivot], grouping->runs[run]});
    static const char *const sections[] = {"run", "seeds", "config", "data", "environment", NULL};
    sb_differences list = {0};
    for (const char *const *section = sections; *section; section++) {
        int speaker = speaker_on(grouping, pivot, included, *section);
        sb_differences all = list_pair(arena, (sb_run *[]){grouping->runs[speaker], grouping->runs[run]});
        for (int64_t i = 0; i < all.count; i++)
            if (sb_equal(all.items[i].section, *section))
                sb_differences_add(arena, &list, all.items[i]);
    }
    return list;
}

// Every run is held against one pivot, so that a layer has the same key throughout.
static sb_status tabulate(sb_grouping *grouping, int pivot, const bool *included, table *rows) {
    sb_arena *arena = &grouping->arena;
    int count = grouping->run_count;
    sb_differences *lists = sb_arena_allocate(arena, count, sizeof *lists);
    if (!lists)
        return SB_NO_MEMORY;
    int64_t most = 0;
    for (int run = 0; run < count; run++) {
        if (!included || included[run])
            lists[run] = list_against_speakers(grouping, pivot, included, run);
        most += lists[run].count;
    }
    sb_hash_index keys;
    SB_TRY(sb_hash_index_make(arena, most, &keys));
    *rows = (table){sb_arena_allocate(arena, most, sizeof(row))};
    if (!rows->items)
        return SB_NO_MEMORY;
    for (int run = 0; run < count; run++) {
        for (const sb_difference *item = lists[run].items; item < lists[run].items + lists[run].count; item++) {
            uint64_t key =
                sb_hash_text(sb_hash_text(0, item->section, strlen(item->section)), item->key, strlen(item->key));
            if (sb_hash_index_get(&keys, key) < 0) {
                row added = {*item, sb_arena_allocate(arena, count, sizeof(char *))};
                if (!added.values)
                    return SB_NO_MEMORY;
                for (int each = 0; each < count; each++)
                    added.values[each] = is_silent_on(grouping->runs[each], item->section) ? NULL : item->value[0];
                sb_hash_index_put(&keys, key, rows->count);
                rows->items[rows->count++] = added;
            }
            rows->items[sb_hash_index_get(&keys, key)].values[run] = item->value[1];
        }
    }
    return sb_arena_status(arena);
}

// In the order of their relevance, and otherwise as they come.
static sb_status insert(sb_arena *arena, sb_settings *settings, sb_setting setting) {
    if (!sb_arena_reserve(arena, &settings->items, &settings->capacity, settings->count + 1, sizeof setting))
        return SB_NO_MEMORY;
    int64_t at = settings->count++;
    for (; at > 0 && settings->items[at - 1].relevance > setting.relevance; at--)
        settings->items[at] = settings->items[at - 1];
    settings->items[at] = setting;
    return SB_OK;
}

static bool separates(const row *setting, const sb_division *division) {
    bool differs = false;
    for (const sb_side *side = division->sides; side < division->sides + division->side_count; side++) {
        const char *value = setting->values[side->witnesses.items[0]];
        for (int i = 1; i < side->witnesses.count; i++)
            if (!sb_are_same_values(value, setting->values[side->witnesses.items[i]]))
                return false;
        differs |= !sb_are_same_values(value, setting->values[division->sides->witnesses.items[0]]);
    }
    return differs;
}

sb_status sb_list_separating_settings(sb_grouping *grouping, const sb_division *division, sb_split *split) {
    bool *included = sb_arena_allocate(&grouping->arena, grouping->run_count, sizeof *included);
    if (!included)
        return SB_NO_MEMORY;
    for (const sb_side *side = division->sides; side < division->sides + division->side_count; side++)
        for (int i = 0; i < side->witnesses.count; i++)
            included[side->witnesses.items[i]] = true;
    table rows;
    SB_TRY(tabulate(grouping, division->sides[1].pair[0], included, &rows));
    for (const row *each = rows.items; each < rows.items + rows.count; each++) {
        if (!separates(each, division))
            continue;
        sb_setting setting = {each->first.section, each->first.key,
                              sb_arena_allocate(&grouping->arena, division->side_count, sizeof(char *)),
                              sb_relevance_of(grouping, &split, 1, &each->first)};
        if (!setting.values)
            return SB_NO_MEMORY;
        for (int i = 0; i < division->side_count; i++)
            setting.values[i] = each->values[division->sides[i].witnesses.items[0]];
        SB_TRY(insert(&grouping->arena, &split->settings, setting));
    }
    return SB_OK;
}

sb_status sb_list_all_differences(sb_grouping *grouping) {
    table rows;
    SB_TRY(tabulate(grouping, 0, NULL, &rows));
    for (const row *each = rows.items; each < rows.items + rows.count; each++) {
        sb_setting setting = {each->first.section, each->first.key, each->values,
                              sb_relevance_of(grouping, grouping->splits, grouping->split_count, &each->first)};
        SB_TRY(insert(&grouping->arena, &grouping->differences, setting));
    }
    return SB_OK;
}
