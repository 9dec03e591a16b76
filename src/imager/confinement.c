#include "imager/confinement.h"

#include <sys/socket.h>

#include "base/confine.h"
#include "crypto/provider.h"

bool imager_confine(bool dials, GError **error)
{
    g_autoptr(Confinement) confinement = confinement_new();
    if (dials) {
        confinement_allow_dialling(confinement);
        confinement_allow_call_with(confinement, "socketpair", 1, SOCK_STREAM);
        confinement_allow_path(confinement, g_getenv("SSL_CERT_FILE") ?: "", CONFINE_READ);
        confinement_allow_path(confinement, g_getenv("SSL_CERT_DIR") ?: "", CONFINE_READ);
    }
    return provider_load(error) && confinement_enter(confinement, error);
}
