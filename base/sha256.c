#include "base/sha256.h"

#include <pthread.h>
#include <string.h>

#include <openssl/evp.h>

#include "base/numbers.h"

static const EVP_MD *algorithm;

// Given EVP_sha256(), OpenSSL 3 searches its providers for each digest, which takes longer than a link of a run's
// chain.
static void find_algorithm(void) {
#if OPENSSL_VERSION_MAJOR >= 3
    algorithm = EVP_MD_fetch(NULL, "SHA256", NULL);
#endif
    algorithm = algorithm ? algorithm : EVP_sha256();
}

sb_sha256 sb_sha256_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_algorithm);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    return (sb_sha256){context, !context || !EVP_DigestInit_ex(context, algorithm, NULL)};
}

void sb_sha256_add(sb_sha256 *sha, const void *bytes, size_t length) {
    sha->failed = sha->failed || !EVP_DigestUpdate(sha->context, bytes, length);
}

void sb_sha256_add_integer(sb_sha256 *sha, uint64_t value) {
    uint8_t bytes[8];
    sb_store_le(bytes, value, 8);
    sb_sha256_add(sha, bytes, sizeof bytes);
}

void sb_sha256_add_text(sb_sha256 *sha, const char *text) {
    sb_sha256_add(sha, text, strlen(text) + 1);
}

sb_status sb_sha256_finish(sb_sha256 *sha, sb_digest *digest) {
    bool failed = sha->failed || !EVP_DigestFinal_ex(sha->context, digest->bytes, NULL);
    EVP_MD_CTX_free(sha->context);
    *sha = (sb_sha256){.failed = true};
    return failed ? SB_FAIL(SB_SYSTEM, "OpenSSL could not compute a SHA-256 digest") : SB_OK;
}

sb_status sb_sha256_of(const void *bytes, size_t length, sb_digest *digest) {
    sb_sha256 sha = sb_sha256_start();
    sb_sha256_add(&sha, bytes, length);
    return sb_sha256_finish(&sha, digest);
}

sb_digest_text sb_digest_hex(const sb_digest *digest) {
    sb_digest_text hex;
    sb_format_hex(digest->bytes, sizeof digest->bytes, hex.text);
    return hex;
}
