#include "engine/images/codecs.h"
#include "tests/fuzz/target.h"

static void run(fuzz_input input) {
    int orientation = sb_exif_orientation((sb_encoded){input.bytes, (int64_t)input.length});
    REQUIRE(orientation >= 1 && orientation <= 8);
}

const fuzz_target fuzz_exif = {"exif", run};
