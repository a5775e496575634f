#include <png.h>
#include <stdio.h>

#include <jpeglib.h>

#include "capture/record.h"
#include "engine/images/image.h"

void sb_describe_image_libraries(sb_arena *arena, sb_entries *environment) {
    // libjpeg has no call for its version, so this is the header's.
    int jpeg = LIBJPEG_TURBO_VERSION_NUMBER;
    const char *version =
        sb_arena_format(arena, "built with %d.%d.%d", jpeg / 1000000, jpeg / 1000 % 1000, jpeg % 1000);
    sb_entries_add(arena, environment, (sb_entry){"library.libjpeg-turbo", version, SB_ROLE_MACHINE, NULL});
    sb_entries_add(arena, environment, (sb_entry){"library.libpng", png_get_libpng_ver(NULL), SB_ROLE_MACHINE, NULL});
}
