// Before the first step, each rank tells rank 0 what it is about to train and on what, and rank 0 chooses the link.
#include "base/integers.h"
#include "base/modules.h"
#include "base/numbers.h"
#include "capture/environment.h"
#include "engine/kernels/contract.h"
#include "engine/kernels/gpu/driver.h"
#include "engine/ranks/nccl.h"
#include "engine/ranks/staged_link.h"
#include "engine/train/crew/crew.h"

typedef struct {
    sb_entries terms; // all ranks must have the same
    sb_entries environment;
    const char *card;     // its GPU's UUID; "" on the CPU
    const char *obstacle; // why it cannot use NCCL there, or ""
} introduction;

typedef struct {
    int dissenter; // the first rank with other terms, or 0
    bool by_nccl;
    sb_nccl_id id;
} decision;

sb_status sb_check_rank_count(const sb_config *config, const sb_ranks *ranks) {
    int size = ranks->seat.size;
    if (size <= config->shards)
        return SB_OK;
    return SB_FAIL(SB_INVALID,
                   "%d ranks cannot share train.shards: %lld. Start no more ranks than there are shards, or give every "
                   "run that is to be compared --set train.shards=%d or more; that is another experiment, with other "
                   "bits",
                   size, (long long)config->shards, size);
}

static void list_terms(sb_crew *crew, const sb_config *config, const sb_dataset *dataset, sb_entries *terms) {
    sb_arena *arena = &crew->arena;
    sb_entries_add(arena, terms, (sb_entry){"--mode", sb_mode_names[crew->mode]});
    sb_entries_add(arena, terms, (sb_entry){"numerics", sb_arena_format(arena, "%d", SB_NUMERICS_VERSION)});
    for (int64_t i = 0; i < config->resolved.count; i++)
        if (!sb_equal(config->resolved.items[i].role, SB_ROLE_PLACEMENT))
            sb_entries_add(arena, terms, config->resolved.items[i]);
    sb_entries_add(arena, terms, (sb_entry){"--steps", sb_arena_format(arena, "%lld", (long long)crew->steps)});
    for (int i = 0; i < dataset->record_count; i++) {
        const sb_data_record *data = &dataset->records[i];
        sb_entries_add(arena, terms,
                       (sb_entry){sb_arena_format(arena, "the SHA-256 of the %s", data->name), data->sha256});
    }
}

static sb_status describe_gpu(sb_arena *arena, introduction *own, const sb_nccl_module **nccl) {
    int64_t ordinal;
    sb_driver driver;
    const char *device = sb_entries_value(&own->environment, "device");
    if (!sb_starts_with(device, "cuda:") || !sb_parse_integer(device + strlen("cuda:"), &ordinal))
        return SB_OK;
    SB_TRY(sb_probe_driver(&driver));
    own->card = sb_arena_copy(arena, driver.gpus[ordinal].uuid);
    const void *interface;
    if (sb_load_module("nccl", &interface) == SB_OK)
        *nccl = interface;
    else
        own->obstacle = sb_arena_copy(arena, sb_last_error());
    return SB_OK;
}

static void write_entries(sb_text *text, const sb_entries *entries) {
    for (const sb_entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        sb_put_word(text, entry->key);
        sb_put_word(text, entry->value);
        sb_put_word(text, entry->role);
    }
    sb_put_word(text, "");
}

static void read_entries(sb_arena *arena, const char **at, sb_entries *entries) {
    for (sb_entry entry = {0}; *(entry.key = sb_take_word(at));) {
        entry.value = sb_take_word(at);
        entry.role = sb_take_word(at);
        sb_entries_add(arena, entries, entry);
    }
}

static sb_status introduce(sb_crew *crew, introduction *all) {
    sb_seat seat = crew->ranks->seat;
    const introduction *own = &all[seat.rank];
    sb_text *text = &crew->texts[seat.rank];
    write_entries(text, &own->terms);
    write_entries(text, &own->environment);
    sb_put_word(text, own->card);
    sb_put_word(text, own->obstacle);
    SB_TRY(sb_ranks_gather(crew->ranks, crew->texts));
    for (int rank = 1; seat.rank == 0 && rank < seat.size; rank++) {
        const char *at = crew->texts[rank].bytes;
        read_entries(&crew->arena, &at, &all[rank].terms);
        read_entries(&crew->arena, &at, &all[rank].environment);
        all[rank].card = sb_take_word(&at);
        all[rank].obstacle = sb_take_word(&at);
    }
    return sb_arena_status(&crew->arena);
}

// The first of `some` that `others` lack, or have another value for.
static const sb_entry *first_other(const sb_entries *some, const sb_entries *others) {
    for (const sb_entry *entry = some->items; entry < some->items + some->count; entry++) {
        const sb_entry *other = sb_entries_find(others, entry->key);
        if (!other || !sb_equal(entry->value, other->value))
            return entry;
    }
    return NULL;
}

static const char *term_value(const introduction *rank, const char *key) {
    const sb_entry *term = sb_entries_find(&rank->terms, key);
    return term ? term->value : "not set";
}

static const sb_entry *other_term(const introduction *all, int rank) {
    const sb_entry *term = first_other(&all[rank].terms, &all[0].terms);
    return term ? term : first_other(&all[0].terms, &all[rank].terms);
}

static int find_dissenter(const introduction *all, int size) {
    for (int rank = 1; rank < size; rank++)
        if (other_term(all, rank))
            return rank;
    return 0;
}

// The other ranks go on, until rank 0 dismisses them.
static sb_status refuse_terms(sb_crew *crew, const sb_dataset *dataset, const introduction *all, int rank) {
    const sb_ranks *ranks = crew->ranks;
    const char *change;
    SB_TRY(sb_crew_find_other_file(crew, dataset, rank, &change));
    if (!sb_leads(ranks))
        return SB_OK;
    const char *key = other_term(all, rank)->key;
    sb_rank_name name = sb_name_rank(ranks, rank), leader = sb_name_rank(ranks, 0);
    const char *difference =
        *change ? sb_arena_format(&crew->arena, "for %s, against %s, %s", name.text, leader.text, change)
                : sb_arena_format(&crew->arena, "%s is %s for %s, and %s for %s", key, term_value(&all[rank], key),
                                  name.text, term_value(&all[0], key), leader.text);
    return SB_FAIL(SB_INVALID, "the ranks would not train the same thing: %s. Give every host the same config and data",
                   difference);
}

// NULL if nothing stands in NCCL's way, and "" if nobody would expect it.
static const char *find_obstacle(sb_crew *crew, const introduction *all) {
    int size = crew->ranks->seat.size, on_gpus = 0;
    for (int rank = 0; rank < size; rank++)
        on_gpus += *all[rank].card != '\0';
    for (int rank = 0; on_gpus > 0 && rank < size; rank++) {
        sb_rank_name name = sb_name_rank(crew->ranks, rank);
        if (!*all[rank].card)
            return sb_arena_format(&crew->arena, "%s uses no GPU", name.text);
        if (*all[rank].obstacle)
            return sb_arena_format(&crew->arena, "its module did not load for %s: %s", name.text, all[rank].obstacle);
        for (int earlier = 0; earlier < rank; earlier++)
            if (sb_equal(all[rank].card, all[earlier].card))
                return sb_arena_format(&crew->arena, "%s shares its GPU with rank %d", name.text, earlier);
    }
    return on_gpus > 0 ? NULL : "";
}

static int count_hosts(const sb_ranks *ranks) {
    int hosts = 0;
    for (int rank = 0; rank < ranks->seat.size; rank++) {
        int first = 0;
        while (!sb_equal(ranks->cards[first].host, ranks->cards[rank].host))
            first++;
        hosts += first == rank;
    }
    return hosts;
}

// Another rank's entries are kept where they differ from rank 0's. Run files are shared, so hosts stay nameless.
static void describe_crew(sb_crew *crew, const introduction *all, const char *obstacle) {
    sb_arena *arena = &crew->arena;
    int size = crew->ranks->seat.size, hosts = count_hosts(crew->ranks);
    const char *transport = obstacle ? "MPI" : "NCCL";
    const char *facts[][2] = {{SB_RANKS_KEY, sb_arena_format(arena, "%d", size)},
                              {"ranks.hosts", sb_arena_format(arena, "%d", hosts)},
                              {"ranks.transport", transport}};
    for (int i = 0; i < SB_COUNT(facts); i++)
        sb_entries_add(arena, &crew->environment, (sb_entry){facts[i][0], facts[i][1], SB_ROLE_MACHINE});
    crew->ranks->link->describe(crew->ranks->link, arena, &crew->environment);
    if (!obstacle)
        crew->link->describe(crew->link, arena, &crew->environment);
    for (int rank = 1; rank < size; rank++) {
        for (int64_t i = 0; i < all[rank].environment.count; i++) {
            sb_entry entry = all[rank].environment.items[i];
            if (sb_equal(entry.value, sb_entries_value(&all[0].environment, entry.key)))
                continue;
            entry.key = sb_arena_format(arena, "rank%d.%s", rank, entry.key);
            sb_entries_add(arena, &crew->environment, entry);
        }
    }
    bool says_why = obstacle && *obstacle;
    crew->description =
        sb_arena_format(arena, "%d ranks on %d host%s, linked by %s%s%s%s", size, hosts, hosts == 1 ? "" : "s",
                        transport, says_why ? " (not NCCL: " : "", says_why ? obstacle : "", says_why ? ")" : "");
}

static sb_status open_link(sb_crew *crew, const sb_backend *backend, const sb_nccl_module *nccl, const decision *by) {
    sb_seat seat = crew->ranks->seat;
    if (by->by_nccl && nccl) {
        SB_TRY(nccl->open(backend, crew->mode, &by->id, seat.rank, seat.size, &crew->link));
        return sb_crew_wait(crew, SB_OK);
    }
    if (backend->memory)
        return sb_staged_link(backend, crew->ranks, &crew->link);
    crew->link = crew->ranks->link;
    return SB_OK;
}

sb_status sb_crew_meet(sb_crew *crew, const sb_config *config, const sb_dataset *dataset, const sb_backend *backend) {
    sb_ranks *ranks = crew->ranks;
    introduction *all = sb_arena_allocate(&crew->arena, ranks->seat.size, sizeof *all);
    crew->texts = sb_arena_allocate(&crew->arena, ranks->seat.size, sizeof *crew->texts);
    SB_TRY(sb_arena_status(&crew->arena));

    introduction *own = &all[ranks->seat.rank];
    const sb_nccl_module *nccl = NULL;
    *own = (introduction){.card = "", .obstacle = ""};
    list_terms(crew, config, dataset, &own->terms);
    backend->describe(backend, &crew->arena, &own->environment);
    sb_describe_machine(&crew->arena, &own->environment);
    SB_TRY(describe_gpu(&crew->arena, own, &nccl));
    SB_TRY(sb_arena_status(&crew->arena));
    SB_TRY(introduce(crew, all));

    decision made = {0};
    const char *obstacle = "";
    if (sb_leads(ranks)) {
        made.dissenter = find_dissenter(all, ranks->seat.size);
        obstacle = find_obstacle(crew, all);
        made.by_nccl = !obstacle && !made.dissenter;
        if (made.by_nccl && nccl)
            SB_TRY(nccl->make_id(&made.id));
    }
    SB_TRY(sb_ranks_broadcast(ranks, &made, sizeof made));
    if (made.dissenter)
        SB_TRY(refuse_terms(crew, dataset, all, made.dissenter));
    SB_TRY(open_link(crew, backend, nccl, &made));
    if (sb_leads(ranks))
        describe_crew(crew, all, obstacle);
    return sb_arena_status(&crew->arena);
}

void sb_report_crew(sb_crew *crew, sb_notice_callback *notify, void *context) {
    notify(context, crew->mode == SB_MODE_EXACT
                        ? sb_arena_format(&crew->arena, "%s; each sends up to %s of gradients a step",
                                          crew->description, sb_format_size(crew->most_bytes_sent, SB_ROUND_UP).text)
                        : sb_arena_format(&crew->arena, "%s, whose all-reduce adds the gradients", crew->description));
}

static void close_link(sb_crew *crew) {
    if (crew->link && crew->link != crew->ranks->link)
        crew->link->close(crew->link);
    crew->link = NULL;
}

sb_status sb_crew_wait(sb_crew *crew, sb_status started) {
    sb_status status = sb_ranks_wait(crew->ranks, crew->link, started);
    if (status != SB_OK)
        close_link(crew);
    return status;
}

void sb_crew_release(sb_crew *crew) {
    close_link(crew);
    for (int rank = 0; crew->texts && rank < crew->ranks->seat.size; rank++)
        sb_text_release(&crew->texts[rank]);
    sb_arena_release(&crew->arena);
}
