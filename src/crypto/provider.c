#include "crypto/provider.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/provider.h>

#include "crypto/failure.h"

bool provider_load(GError **error)
{
    return OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL) ||
           crypto_fail(error, "reading openssl.cnf");
}

bool provider_check(GError **error)
{
    EVP_MD *digest = EVP_MD_fetch(NULL, "SHA256", NULL);
    bool found = digest != NULL;
    EVP_MD_free(digest);
    return found || fail(error, "crypto.failed",
                         "OpenSSL's configuration activates no provider that works\nCheck "
                         "`openssl list -providers`. After an upgrade of a FIPS module, run "
                         "`openssl fipsinstall` again.");
}

bool provider_is_fips(void)
{
    return provider_load(NULL) && EVP_default_properties_is_fips_enabled(NULL) &&
           OSSL_PROVIDER_available(NULL, "fips");
}
