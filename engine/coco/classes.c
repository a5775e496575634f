#include "engine/coco/classes.h"

#include "base/text.h"

// Roboflow lists the project itself first, as the supercategory of all the others.
static bool is_roboflow_parent(const sb_category *categories, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (!sb_equal(categories[i].parent, categories->name))
            return false;
    return count > 1 && categories->box_count == 0 && sb_equal(categories->parent, "none");
}

// By name, and among several of that name by id. -1 if there is none, or no telling which.
static int32_t find_class(const sb_coco *training, const sb_category *category) {
    int32_t found = -1, namesakes = 0;
    for (int32_t label = 0; label < training->class_count; label++) {
        if (!sb_equal(training->classes[label].name, category->name))
            continue;
        if (training->classes[label].id == category->id)
            return label;
        found = label;
        namesakes++;
    }
    return namesakes == 1 ? found : -1;
}

static sb_status match_category(const sb_coco *training, sb_category *category, sb_coco_class *classes) {
    category->label = find_class(training, category);
    if (category->label < 0)
        return category->box_count == 0
                   ? SB_OK
                   : SB_FAIL(SB_INVALID, "the category '%s' (id %lld) has boxes, and is no class of the training file",
                             category->name, (long long)category->id);
    sb_coco_class *class = &classes[category->label];
    if (!class->unlisted)
        return SB_FAIL(SB_INVALID, "the categories %lld and %lld are both called '%s', and the training file has one",
                       (long long)class->id, (long long)category->id, category->name);
    *class = (sb_coco_class){category->id, category->name};
    return SB_OK;
}

sb_status sb_assign_classes(sb_arena *arena, sb_category *categories, int64_t count, const sb_coco *training,
                            sb_coco *coco) {
    if (is_roboflow_parent(categories, count)) {
        categories++->label = -1;
        count--;
    }
    int64_t class_count = training ? training->class_count : count;
    sb_coco_class *classes = sb_arena_allocate(arena, class_count, sizeof *classes);
    if (!classes)
        return SB_NO_MEMORY;
    for (int64_t i = 0; training && i < class_count; i++)
        classes[i] = (sb_coco_class){.name = training->classes[i].name, .unlisted = true};
    for (int32_t i = 0; i < count; i++) {
        if (training) {
            SB_TRY(match_category(training, &categories[i], classes));
        } else {
            categories[i].label = i;
            classes[i] = (sb_coco_class){categories[i].id, categories[i].name};
        }
    }
    coco->classes = classes;
    coco->class_count = class_count;
    return SB_OK;
}
