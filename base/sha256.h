// SHA-256, by OpenSSL.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Unlike EVP, the plain functions allocate nothing, cannot fail, and read none of the machine's OpenSSL settings.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

typedef struct {
    uint8_t bytes[32];
} sb_digest;

typedef struct {
    char text[65];
} sb_digest_text;

typedef SHA256_CTX sb_sha256;

sb_sha256 sb_sha256_start(void);
void sb_sha256_add(sb_sha256 *sha, const void *bytes, size_t length);
void sb_sha256_add_integer(sb_sha256 *sha, uint64_t value); // eight bytes, little-endian
void sb_sha256_add_text(sb_sha256 *sha, const char *text);  // with its terminator, so that fields cannot run together
sb_digest sb_sha256_finish(sb_sha256 *sha);

sb_digest sb_sha256_of(const void *bytes, size_t length);
sb_digest_text sb_digest_hex(const sb_digest *digest);
