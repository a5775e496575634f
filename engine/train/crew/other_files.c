// When ranks have other data, one of them sends its list of files, so that rank 0 can name the one that differs.
#include "base/numbers.h"
#include "capture/file_changes.h"
#include "engine/train/crew/crew.h"

enum { NUMBER_BYTES = 8 };

static void put_number(sb_text *text, uint64_t number) {
    uint8_t bytes[NUMBER_BYTES];
    sb_store_le(bytes, number, NUMBER_BYTES);
    sb_text_append(text, bytes, sizeof bytes);
}

static uint64_t take_number(const char **at) {
    *at += NUMBER_BYTES;
    return sb_load_le((const uint8_t *)*at - NUMBER_BYTES, NUMBER_BYTES);
}

static void put_lists(sb_text *text, const sb_dataset *dataset) {
    for (const sb_data_record *data = dataset->records; data < dataset->records + dataset->record_count; data++) {
        if (!data->files)
            continue;
        sb_put_word(text, data->name);
        put_number(text, (uint64_t)data->samples);
        for (int64_t i = 0; i < data->samples; i++) {
            sb_put_word(text, data->files[i].path);
            put_number(text, data->files[i].content);
            put_number(text, data->files[i].labels);
        }
    }
}

static sb_status compare_lists(sb_arena *arena, const char *at, const sb_dataset *dataset, const char **change) {
    const sb_run_header own = {.data = dataset->records, .data_count = dataset->record_count};
    for (const char *name; !**change && *(name = sb_take_word(&at));) {
        int64_t count = (int64_t)take_number(&at);
        sb_sample_file *files = sb_arena_allocate(arena, count, sizeof *files);
        if (!files)
            return SB_NO_MEMORY;
        for (int64_t i = 0; i < count; i++) {
            files[i].path = sb_take_word(&at);
            files[i].content = take_number(&at);
            files[i].labels = take_number(&at);
        }
        const sb_data_record *mine = sb_find_data(&own, name);
        if (mine && mine->files)
            *change = sb_describe_file_changes(arena, (sb_file_changes){{mine->files, files}, {mine->samples, count}});
    }
    return SB_OK;
}

sb_status sb_crew_find_other_file(sb_crew *crew, const sb_dataset *dataset, int rank, const char **change) {
    sb_text *text = &crew->texts[crew->ranks->seat.rank];
    *change = "";
    sb_text_clear(text);
    if (crew->ranks->seat.rank == rank)
        put_lists(text, dataset);
    sb_put_word(text, "");
    SB_TRY(sb_ranks_gather(crew->ranks, crew->texts));
    return sb_leads(crew->ranks) ? compare_lists(&crew->arena, crew->texts[rank].bytes, dataset, change) : SB_OK;
}
