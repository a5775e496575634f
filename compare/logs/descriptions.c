#include "compare/logs/descriptions.h"

#include "compare/differences.h"

static const sb_entry *find_role(const sb_entries *entries, const char *role) {
    for (int64_t i = 0; i < entries->count; i++)
        if (sb_equal(entries->items[i].role, role))
            return &entries->items[i];
    return NULL;
}

const sb_entry *sb_logged_seed(const sb_run *run) {
    if (run->header.seeds.count > 0)
        return run->header.seeds.items;
    // A lesser one, such as data_seed, falls back on the main seed when it is not set.
    const sb_entries *config = &run->header.config;
    for (const sb_entry *entry = config->items; entry < config->items + config->count; entry++)
        if (sb_equal(entry->role, SB_ROLE_SEED) && !sb_ends_with(entry->key, "_seed"))
            return entry;
    return NULL;
}

bool sb_is_known_to_use_cpu(const sb_run *run) {
    const sb_entry *device = find_role(&run->header.config, SB_ROLE_DEVICE);
    return device && sb_equal(device->value, "cpu");
}

// The driver puts its maker's name in front or not, and nvidia-smi cuts a long name with dots.
static bool is_same_card(const char *a, const char *b) {
    a += sb_starts_with(a, "NVIDIA ") ? strlen("NVIDIA ") : 0;
    b += sb_starts_with(b, "NVIDIA ") ? strlen("NVIDIA ") : 0;
    while (*a && *a == *b)
        a++, b++;
    return *a == *b || sb_equal(a, "...") || sb_equal(b, "...");
}

// 1.12.1 may be 1.12.1+cu116, by a source that leaves the build out.
static bool is_same_release(const char *a, const char *b) {
    size_t length = strcspn(a, "+");
    return length == strcspn(b, "+") && strncmp(a, b, length) == 0 && (!a[length] || !b[length]);
}

static int64_t count_devices(const char *value) {
    int64_t count = 1;
    for (; *value; value++)
        count += *value == ',';
    return count;
}

// NULL if it was left to the program.
static const char *kind_of_device(const char *value) {
    if (sb_equal(value, "null") || sb_equal(value, "auto"))
        return NULL;
    return strstr(value, "cuda") || sb_equal(value, "gpu") || strchr("0123456789[", *value) ? "cuda" : value;
}

// Another number for the card says nothing of what the card is.
static const char *role_of_devices(const char *a, const char *b) {
    if (count_devices(a) != count_devices(b))
        return SB_ROLE_SHARDS;
    const char *kinds[2] = {kind_of_device(a), kind_of_device(b)};
    return kinds[0] && kinds[1] && !sb_equal(kinds[0], kinds[1]) ? SB_ROLE_DEVICE : SB_ROLE_UNDECIDED;
}

static const char *file_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static const char *role_of(const sb_verdict *verdict, const sb_difference *item) {
    const char *a = item->value[0], *b = item->value[1];
    bool on_cpu[2] = {sb_is_known_to_use_cpu(verdict->run[0]), sb_is_known_to_use_cpu(verdict->run[1])};
    if (sb_equal(item->role, SB_ROLE_PLACEMENT))
        return item->role;
    if (!a || !b || sb_starts_with(a, SB_UNEVALUATED) != sb_starts_with(b, SB_UNEVALUATED))
        return SB_ROLE_UNDECIDED;
    if (sb_equal(item->section, "data"))
        return SB_ROLE_INPUTS;
    if (sb_equal(item->role, SB_ROLE_DEVICE))
        return role_of_devices(a, b);
    if (sb_equal(item->section, "config"))
        return *file_name(a) && sb_equal(file_name(a), file_name(b)) ? SB_ROLE_FOLDER : item->role;
    bool is_of_gpu = sb_starts_with(item->key, "gpu") || sb_starts_with(item->key, "cud");
    bool is_idle = on_cpu[0] && on_cpu[1] ? is_of_gpu : sb_starts_with(item->key, "cpu");
    return is_idle || is_same_release(a, b) ? SB_ROLE_MACHINE : item->role;
}

static bool is_worth_listing(const sb_verdict *verdict, const sb_difference *item) {
    if (item->value[0] && item->value[1])
        return !sb_equal(item->section, "run") &&
               !(sb_equal(item->key, "gpu") && is_same_card(item->value[0], item->value[1]));
    if (sb_equal(item->value[item->value[0] == NULL], "null")) // not set in one run, and not there in the other
        return false;
    // The coverage says so when a run has no config or no environment at all.
    const sb_run_header *lacking = &verdict->run[item->value[0] != NULL]->header;
    return (sb_equal(item->section, "config") && lacking->config.count > 0) ||
           (sb_equal(item->section, "environment") && lacking->environment.count > 0) ||
           sb_equal(item->key, SB_RESUMED_AT);
}

static int rank_of(const sb_difference *item) {
    return sb_equal(item->role, SB_ROLE_UNDECIDED) ? 2 : sb_equal(item->role, SB_ROLE_PLACEMENT);
}

void sb_list_logged_differences(sb_verdict *verdict) {
    sb_arena *arena = &verdict->arena;
    const sb_run_header *a = &verdict->run[0]->header, *b = &verdict->run[1]->header;
    if (*a->mode && *b->mode && !sb_equal(a->mode, b->mode))
        sb_differences_add(arena, &verdict->differences,
                           (sb_difference){"run", "framework", {a->mode, b->mode}, SB_ROLE_FRAMEWORK});
    if (a->seeds.count > 0 && b->seeds.count > 0 && !sb_equal(a->seeds.items->value, b->seeds.items->value))
        sb_differences_add(
            arena, &verdict->differences,
            (sb_difference){
                "seeds", a->seeds.items->key, {a->seeds.items->value, b->seeds.items->value}, SB_ROLE_SEED});

    sb_differences all = sb_list_differences(arena, verdict->run, verdict->layers);
    for (int64_t i = 0; i < all.count; i++)
        all.items[i].role = role_of(verdict, &all.items[i]);
    for (int rank = 0; rank <= 2; rank++)
        for (int64_t i = 0; i < all.count; i++)
            if (rank_of(&all.items[i]) == rank && is_worth_listing(verdict, &all.items[i]))
                sb_differences_add(arena, &verdict->differences, all.items[i]);
}

bool sb_has_difference_of(const sb_verdict *verdict, const char *role) {
    for (int64_t i = 0; i < verdict->differences.count; i++)
        if (sb_equal(verdict->differences.items[i].role, role))
            return true;
    return false;
}
