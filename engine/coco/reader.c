// Reads annotations as labelling tools export them.
#include <math.h>
#include <stdlib.h>

#include "base/input.h"
#include "base/integers.h"
#include "base/numbers.h"
#include "engine/coco/classes.h"
#include "engine/coco/entries.h"

#define MOST_FILE_BYTES ((int64_t)8 << 30)
#define LARGEST_WHOLE 0x1p53      // beyond which a double skips some
#define LARGEST_COORDINATE 0x1p31 // so that no arithmetic on boxes overflows, even as float

enum { START_BYTES = 65536 };

// The lists come in any order, so an annotation waits for the image and the category that it names.
typedef struct {
    sb_coco_box box;
    int64_t image_id, category_id, image;
    const char *image_text_id;
} annotation;

typedef struct {
    const char *path;
    sb_arena *arena, scratch;
    sb_input input;
    sb_coco_image *images;
    sb_category *categories;
    annotation *annotations;
    int64_t image_count, image_capacity, category_count, category_capacity, annotation_count, annotation_capacity;
} reader;

// NULL if it is absent or null.
static const json_t *member(const json_t *entry, const char *key) {
    const json_t *value = json_object_get(entry, key);
    return json_is_null(value) ? NULL : value;
}

static sb_status refuse(const char *key, const json_t *value, const char *expected) {
    if (!value)
        return SB_FAIL(SB_INVALID, "it has no '%s'", key);
    sb_text text = {0};
    if (sb_json_write(json_deep_copy(value), JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15), &text) ==
        SB_OK)
        sb_set_error("'%s' is %.80s, not %s", key, sb_text_string(&text), expected);
    sb_text_release(&text);
    return SB_INVALID;
}

// Converters from XML leave numbers in quotes.
static bool as_number(const json_t *value, double *number) {
    *number = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    return json_is_string(value) ? sb_parse_real(json_string_value(value), number) : json_is_number(value);
}

static sb_status read_whole(const json_t *entry, const char *key, int64_t *whole) {
    const json_t *value = member(entry, key);
    double number;
    if (json_is_integer(value))
        *whole = json_integer_value(value);
    else if (as_number(value, &number) && fabs(number) < LARGEST_WHOLE && number == (double)(int64_t)number)
        *whole = (int64_t)number;
    else
        return refuse(key, value, "a whole number");
    return SB_OK;
}

static sb_status read_image_id(sb_arena *arena, const json_t *entry, const char *key, int64_t *id, const char **text) {
    const char *given = json_string_value(member(entry, key));
    *text = given ? sb_arena_copy(arena, given) : NULL;
    return given ? sb_arena_status(arena) : read_whole(entry, key, id);
}

static sb_status read_side(const json_t *entry, const char *key, int64_t *side) {
    if (member(entry, key))
        SB_TRY(read_whole(entry, key, side));
    return *side >= 0 ? SB_OK : refuse(key, member(entry, key), "a size");
}

static sb_status take_image(void *context, const json_t *entry) {
    reader *self = context;
    sb_coco_image image = {0};
    SB_TRY(read_image_id(self->arena, entry, "id", &image.id, &image.text_id));
    SB_TRY(read_side(entry, "height", &image.rows));
    SB_TRY(read_side(entry, "width", &image.columns));
    const json_t *given = member(entry, "file_name");
    size_t length = json_string_length(given);
    if (length == 0)
        return refuse("file_name", given, "a file's name");
    char *name = sb_arena_allocate(self->arena, (int64_t)length + 1, 1);
    if (!name || !sb_reserve(&self->images, &self->image_capacity, self->image_count + 1, sizeof image))
        return SB_NO_MEMORY;
    image.file_name = memcpy(name, json_string_value(given), length);
    while ((name = strchr(name, '\\')))
        *name = '/';
    self->images[self->image_count++] = image;
    return SB_OK;
}

static sb_status take_category(void *context, const json_t *entry) {
    reader *self = context;
    sb_category category = {0};
    SB_TRY(read_whole(entry, "id", &category.id));
    const json_t *name = member(entry, "name"), *parent = member(entry, "supercategory");
    if (!json_is_string(name) && !json_is_integer(name))
        return refuse("name", name, "text");
    category.name = json_is_string(name) ? sb_arena_copy(self->arena, json_string_value(name))
                                         : sb_arena_format(self->arena, "%lld", (long long)json_integer_value(name));
    category.parent = json_is_string(parent) ? sb_arena_copy(&self->scratch, json_string_value(parent)) : "";
    if (!sb_reserve(&self->categories, &self->category_capacity, self->category_count + 1, sizeof category))
        return SB_NO_MEMORY;
    self->categories[self->category_count++] = category;
    return SB_OK;
}

static sb_status read_box(const json_t *entry, sb_coco_box *box) {
    const json_t *sides = member(entry, "bbox"), *area = member(entry, "area"), *crowd = member(entry, "iscrowd");
    double *numbers[] = {&box->x, &box->y, &box->width, &box->height}, flag = 0, id;
    for (int i = 0; i < SB_COUNT(numbers); i++)
        if (json_array_size(sides) != SB_COUNT(numbers) || !as_number(json_array_get(sides, (size_t)i), numbers[i]) ||
            fabs(*numbers[i]) > LARGEST_COORDINATE)
            return refuse("bbox", sides, "[x, y, width, height] in pixels");
    box->area = box->width * box->height;
    if (area && !as_number(area, &box->area))
        return refuse("area", area, "a number");
    if (crowd && ((!as_number(crowd, &flag) && !json_is_boolean(crowd)) || (flag != 0 && flag != 1)))
        return refuse("iscrowd", crowd, "0 or 1");
    box->crowd = flag == 1;
    box->has_id_0 = as_number(member(entry, "id"), &id) && id == 0;
    return SB_OK;
}

static sb_status take_annotation(void *context, const json_t *entry) {
    reader *self = context;
    annotation item = {0};
    SB_TRY(read_image_id(&self->scratch, entry, "image_id", &item.image_id, &item.image_text_id));
    SB_TRY(read_whole(entry, "category_id", &item.category_id));
    SB_TRY(read_box(entry, &item.box));
    if (!sb_reserve(&self->annotations, &self->annotation_capacity, self->annotation_count + 1, sizeof item))
        return SB_NO_MEMORY;
    self->annotations[self->annotation_count++] = item;
    return SB_OK;
}

static int image_order(const void *left, const void *right) {
    const sb_coco_image *a = left, *b = right;
    if (a->text_id && b->text_id)
        return strcmp(a->text_id, b->text_id);
    return a->text_id ? 1 : b->text_id ? -1 : (a->id > b->id) - (a->id < b->id);
}

static int category_order(const void *left, const void *right) {
    const sb_category *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static const char *spell_id(reader *self, const sb_coco_image *image) {
    return image->text_id ? sb_arena_format(&self->scratch, "\"%.80s\"", image->text_id)
                          : sb_arena_format(&self->scratch, "%lld", (long long)image->id);
}

static sb_status sort_by_id(reader *self) {
    if (self->image_count == 0 || self->category_count == 0)
        return SB_FAIL(SB_INVALID, "%s lists no %s", self->path, self->image_count == 0 ? "images" : "categories");
    qsort(self->images, (size_t)self->image_count, sizeof *self->images, image_order);
    qsort(self->categories, (size_t)self->category_count, sizeof *self->categories, category_order);
    for (const sb_coco_image *image = self->images + 1; image < self->images + self->image_count; image++)
        if (image_order(image - 1, image) == 0)
            return SB_FAIL(SB_INVALID, "%s: the images %s and %s both have the id %s", self->path, image[-1].file_name,
                           image->file_name, spell_id(self, image));
    for (const sb_category *next = self->categories + 1; next < self->categories + self->category_count; next++)
        if (category_order(next - 1, next) == 0)
            return SB_FAIL(SB_INVALID, "%s: the categories '%s' and '%s' both have the id %lld", self->path,
                           next[-1].name, next->name, (long long)next->id);
    return SB_OK;
}

// For now a box's label is the index of its category.
static sb_status resolve_annotations(reader *self) {
    for (long long i = 0; i < self->annotation_count; i++) {
        annotation *item = &self->annotations[i];
        const sb_coco_image wanted = {item->image_id, item->image_text_id};
        sb_coco_image *image = bsearch(&wanted, self->images, (size_t)self->image_count, sizeof *image, image_order);
        sb_category *category = bsearch(&(sb_category){item->category_id}, self->categories,
                                        (size_t)self->category_count, sizeof *category, category_order);
        if (!image)
            return SB_FAIL(SB_INVALID, "%s: annotations[%lld]: no image has the id %s", self->path, i,
                           spell_id(self, &wanted));
        if (!category)
            return SB_FAIL(SB_INVALID, "%s: annotations[%lld]: no category has the id %lld", self->path, i,
                           (long long)item->category_id);
        item->image = image - self->images;
        item->box.label = (int32_t)(category - self->categories);
        image->box_count++;
        category->box_count++;
    }
    return SB_OK;
}

// Each image's boxes keep the order of the file.
static sb_status deal_boxes(const reader *self, sb_coco *coco) {
    sb_coco_image *images = sb_arena_allocate(self->arena, self->image_count, sizeof *images);
    sb_coco_box *boxes = sb_arena_allocate(self->arena, self->annotation_count, sizeof *boxes);
    if (!images || !boxes)
        return SB_NO_MEMORY;
    for (int64_t i = 0, first = 0; i < self->image_count; first += self->images[i++].box_count) {
        images[i] = self->images[i];
        images[i].boxes = boxes + first;
        images[i].box_count = 0;
    }
    for (int64_t i = 0; i < self->annotation_count; i++) {
        sb_coco_image *image = &images[self->annotations[i].image];
        sb_coco_box *box = boxes + (image->boxes - boxes) + image->box_count++;
        *box = self->annotations[i].box;
        box->label = self->categories[box->label].label;
    }
    coco->images = images;
    coco->image_count = self->image_count;
    return SB_OK;
}

static sb_status read_file(reader *self, sb_text *content, const sb_coco *training, sb_coco *coco, sb_digest *digest) {
    static const sb_json_list lists[] = {
        {"images", take_image}, {"categories", take_category}, {"annotations", take_annotation}};
    SB_TRY(sb_input_open(self->path, &self->input));
    SB_TRY(sb_input_check_size(&self->input, MOST_FILE_BYTES));
    SB_TRY(sb_input_read_start(&self->input, START_BYTES, content));
    SB_TRY(sb_json_check_start(self->path, content, lists->key));
    SB_TRY(sb_input_read_rest(&self->input, MOST_FILE_BYTES, content));
    *digest = sb_sha256_of(sb_text_string(content), (size_t)content->length);
    SB_TRY(sb_json_visit_lists(self->path, content, lists, SB_COUNT(lists), self));
    SB_TRY(sb_arena_status(self->arena));
    SB_TRY(sb_arena_status(&self->scratch));
    SB_TRY(sort_by_id(self));
    SB_TRY(resolve_annotations(self));
    sb_status status = sb_assign_classes(self->arena, self->categories, self->category_count, training, coco);
    return status == SB_OK ? deal_boxes(self, coco) : SB_FAIL(status, "%s: %s", self->path, sb_last_error());
}

sb_status sb_coco_read(sb_arena *arena, const char *path, const sb_coco *training, sb_coco *coco, sb_digest *digest) {
    reader self = {path, arena};
    sb_text content = {0};
    sb_status status = read_file(&self, &content, training, coco, digest);
    sb_input_close(&self.input);
    sb_text_release(&content);
    sb_arena_release(&self.scratch);
    sb_free(self.images);
    sb_free(self.categories);
    sb_free(self.annotations);
    return status;
}
