#include "compare/layers.h"

#include "base/integers.h"
#include "base/text.h"
#include "compare/differences.h"

// Beyond this, layers behind the first mismatch stay unpaired.
enum { MOST_TABLE_CELLS = 1 << 22 };

static const char *last_part(const char *key) {
    const char *dot = strrchr(key, '.');
    return dot ? dot + 1 : key;
}

// Whether the place is the layer, or one of its tensors.
static bool belongs_to(const char *place, const char *layer) {
    return sb_starts_with(place, layer) && (place[strlen(layer)] == '\0' || place[strlen(layer)] == '.');
}

static sb_layer_list list_layers(sb_arena *arena, const sb_run_header *header) {
    sb_layer_list list = {sb_arena_allocate(arena, header->config.count, sizeof(sb_config_layer)), 0};
    for (int64_t i = 0; list.items && i < header->config.count; i++) {
        const sb_entry *entry = &header->config.items[i];
        if (!*entry->owner)
            continue;
        if (i == 0 || !sb_equal(entry[-1].owner, entry->owner)) {
            sb_config_layer *layer = &list.items[list.count++];
            *layer = (sb_config_layer){.name = entry->owner, .entries = entry};
            layer->path =
                sb_arena_format(arena, "%.*s", (int)sb_max(last_part(entry->key) - entry->key - 1, 0), entry->key);
            for (int64_t j = 0; j < header->seeds.count; j++)
                layer->draws |= belongs_to(header->seeds.items[j].key, layer->name);
        }
        list.items[list.count - 1].entry_count++;
    }
    return list;
}

static const sb_entry *setting_of(const sb_config_layer *layer, const char *key) {
    for (int64_t i = 0; i < layer->entry_count; i++)
        if (sb_equal(last_part(layer->entries[i].key), last_part(key)))
            return &layer->entries[i];
    return NULL;
}

// 0 for layers of different ops, which are never paired. Equal arguments count for more than an equal name.
enum { SAME_OP = 2, SAME_NAME = 1, SAME_ARGUMENTS = 2 };

static int likeness(const sb_config_layer *a, const sb_config_layer *b) {
    if (!sb_equal(last_part(a->path), last_part(b->path)))
        return 0;
    bool same_arguments = true;
    for (const sb_entry *mine = a->entries; mine < a->entries + a->entry_count; mine++) {
        const sb_entry *theirs = setting_of(b, mine->key);
        same_arguments &= !sb_equal(mine->role, SB_ROLE_MODEL) || (theirs && sb_equal(mine->value, theirs->value));
    }
    return SAME_OP + SAME_ARGUMENTS * same_arguments + SAME_NAME * sb_equal(a->name, b->name);
}

static void pair(sb_config_layer *a, sb_config_layer *b) {
    a->partner = b;
    b->partner = a;
}

// The pairing, in order, with the most likeness: a longest common subsequence with weights.
static void pair_the_rest(sb_arena *arena, sb_config_layer *a, int64_t rows, sb_config_layer *b, int64_t columns) {
    int64_t width = columns + 1;
    int32_t *best =
        rows * columns <= MOST_TABLE_CELLS ? sb_arena_allocate(arena, (rows + 1) * width, sizeof *best) : NULL;
    if (!best)
        return;
    for (int64_t i = rows - 1; i >= 0; i--) {
        for (int64_t j = columns - 1; j >= 0; j--) {
            int32_t *cell = &best[i * width + j];
            *cell = (int32_t)sb_max(sb_max(cell[1], cell[width]), cell[width + 1] + likeness(&a[i], &b[j]));
        }
    }
    for (int64_t i = 0, j = 0; i < rows && j < columns;) {
        const int32_t *cell = &best[i * width + j];
        int gain = likeness(&a[i], &b[j]);
        if (gain > 0 && *cell == cell[width + 1] + gain)
            pair(&a[i++], &b[j++]);
        else if (*cell == cell[width])
            i++;
        else
            j++;
    }
}

void sb_pair_layers(sb_arena *arena, sb_run *const run[2], sb_layer_list layers[2]) {
    for (int side = 0; side < 2; side++)
        layers[side] = list_layers(arena, &run[side]->header);
    sb_config_layer *a = layers[0].items, *b = layers[1].items;
    int64_t same = 0, shorter = sb_min(layers[0].count, layers[1].count);
    for (; same < shorter && likeness(&a[same], &b[same]) == SAME_OP + SAME_ARGUMENTS + SAME_NAME; same++)
        pair(&a[same], &b[same]);
    if (same < shorter)
        pair_the_rest(arena, a + same, layers[0].count - same, b + same, layers[1].count - same);
}

static const sb_config_layer *layer_at(const sb_layer_list *list, const char *place) {
    for (int64_t i = 0; i < list->count; i++)
        if (belongs_to(place, list->items[i].name))
            return &list->items[i];
    return NULL;
}

const char *sb_paired_place(sb_arena *arena, const sb_layer_list layers[2], int side, const char *place) {
    const sb_config_layer *layer = layer_at(&layers[side], place);
    if (!layer)
        return place;
    const sb_config_layer *first = side == 0 ? layer : layer->partner;
    return first ? sb_arena_format(arena, "%s%s", first->name, place + strlen(layer->name))
                 : sb_arena_format(arena, "%s, only in b", place);
}

// A connection to a layer that only one run has follows from that layer being there.
static bool connects_alike(const sb_layer_list layers[2], const char *a, const char *b) {
    const sb_config_layer *from[2] = {layer_at(&layers[0], a), layer_at(&layers[1], b)};
    if ((from[0] && !from[0]->partner) || (from[1] && !from[1]->partner))
        return true;
    return from[0] ? from[0]->partner == from[1] : !from[1];
}

static bool have_the_same_names(const sb_layer_list layers[2]) {
    for (int64_t i = 0; i < layers[0].count; i++)
        if (!layer_at(&layers[1], layers[0].items[i].name))
            return false;
    return layers[0].count == layers[1].count;
}

// A name matters only to a layer that draws. The same names in other places are layers in another order.
static const char *role_of(const sb_layer_list layers[2], const sb_config_layer *layer, const sb_entry *setting) {
    if (!sb_equal(setting->role, SB_ROLE_NAME))
        return setting->role;
    return have_the_same_names(layers) ? SB_ROLE_CONNECTION : layer->draws ? SB_ROLE_NAME : SB_ROLE_PLACEMENT;
}

static void add_settings(sb_arena *arena, const sb_layer_list layers[2], const sb_config_layer *layer,
                         sb_differences *list) {
    for (const sb_entry *mine = layer->entries; mine < layer->entries + layer->entry_count; mine++) {
        const sb_entry *theirs = setting_of(layer->partner, mine->key);
        bool connects = sb_equal(mine->role, SB_ROLE_CONNECTION);
        if (theirs &&
            (connects ? connects_alike(layers, mine->value, theirs->value) : sb_equal(mine->value, theirs->value)))
            continue;
        sb_differences_add(arena, list,
                           (sb_difference){"config",
                                           mine->key,
                                           {mine->value, theirs ? theirs->value : NULL},
                                           role_of(layers, layer, mine),
                                           .owner = layer->name});
    }
}

void sb_add_layer_differences(sb_arena *arena, const sb_layer_list layers[2], sb_differences *list) {
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < layers[side].count; i++) {
            const sb_config_layer *layer = &layers[side].items[i];
            sb_difference lone = {"config", layer->path, .role = SB_ROLE_CONNECTION};
            lone.value[side] = layer->name;
            if (!layer->partner)
                sb_differences_add(arena, list, lone);
            else if (side == 0)
                add_settings(arena, layers, layer, list);
        }
    }
}
