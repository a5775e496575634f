#include "base/sha256.h"

#include <string.h>

#include "base/numbers.h"

sb_sha256 sb_sha256_start(void) {
    sb_sha256 sha;
    SHA256_Init(&sha);
    return sha;
}

void sb_sha256_add(sb_sha256 *sha, const void *bytes, size_t length) {
    SHA256_Update(sha, bytes, length);
}

void sb_sha256_add_integer(sb_sha256 *sha, uint64_t value) {
    uint8_t bytes[8];
    sb_store_le(bytes, value, 8);
    sb_sha256_add(sha, bytes, sizeof bytes);
}

void sb_sha256_add_text(sb_sha256 *sha, const char *text) {
    sb_sha256_add(sha, text, strlen(text) + 1);
}

sb_digest sb_sha256_finish(sb_sha256 *sha) {
    sb_digest digest;
    SHA256_Final(digest.bytes, sha);
    return digest;
}

sb_digest sb_sha256_of(const void *bytes, size_t length) {
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, bytes, length);
    return sb_sha256_finish(&sha);
}

sb_digest_text sb_digest_hex(const sb_digest *digest) {
    sb_digest_text hex;
    sb_format_hex(digest->bytes, sizeof digest->bytes, hex.text);
    return hex;
}
