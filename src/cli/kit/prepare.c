#include "cli/kit.h"
#include "cli/kit/library.h"

static bool is_set(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value;
}

Kit *kit_prepare(const char *reference, const char *trust, json_t *request, GError **error)
{
    g_autoptr(Kit) kit = kit_library_load(reference, trust, NULL, error);
    if (!kit || !kit_amend_request(kit, is_set, request, error))
        return NULL;
    kit_library_disclose(kit, reference, request);
    return g_steal_pointer(&kit);
}
