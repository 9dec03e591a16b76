#include "crypto/failure.h"

#include <openssl/err.h>

bool crypto_fail(GError **error, const char *doing)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return fail(error, "crypto.failed", "%s: %s", doing,
                reason ? reason : "OpenSSL gave no reason");
}
