// The orientation in an EXIF block, which is laid out as a TIFF file.
#include <string.h>

#include "engine/images/codecs.h"

enum { UPRIGHT = 1, LAST_ORIENTATION = 8, ORIENTATION_TAG = 0x112, SHORT_TYPE = 3, LONG_TYPE = 4, ENTRY_BYTES = 12 };

// 0 beyond the end.
static int64_t number_at(sb_encoded tiff, int64_t at, int width) {
    int64_t value = 0;
    for (int i = 0; i < width && at + width <= tiff.length; i++)
        value = value << 8 | tiff.bytes[at + (tiff.bytes[0] == 'M' ? i : width - 1 - i)];
    return value;
}

static bool begins_with(sb_encoded block, const char *prefix, int length) {
    return block.length >= length && memcmp(block.bytes, prefix, (size_t)length) == 0;
}

int sb_exif_orientation(sb_encoded exif) {
    if (begins_with(exif, SB_EXIF_PREFIX, sizeof SB_EXIF_PREFIX))
        exif = (sb_encoded){exif.bytes + sizeof SB_EXIF_PREFIX, exif.length - (int64_t)sizeof SB_EXIF_PREFIX};
    if (!begins_with(exif, "II*\0", 4) && !begins_with(exif, "MM\0*", 4))
        return UPRIGHT;
    int64_t directory = number_at(exif, 4, 4), end = directory + 2 + number_at(exif, directory, 2) * ENTRY_BYTES;
    for (int64_t entry = directory + 2; entry < end && entry < exif.length; entry += ENTRY_BYTES) {
        int64_t type = number_at(exif, entry + 2, 2);
        if (number_at(exif, entry, 2) != ORIENTATION_TAG || (type != SHORT_TYPE && type != LONG_TYPE))
            continue;
        int64_t value = number_at(exif, entry + 8, type == SHORT_TYPE ? 2 : 4);
        return value >= UPRIGHT && value <= LAST_ORIENTATION ? (int)value : UPRIGHT;
    }
    return UPRIGHT;
}
