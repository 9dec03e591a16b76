#include "cli/kit.h"
#include "cli/kit/library.h"
#include "cli/print.h"

static bool is_set(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value;
}

/* A kit file chooses which of our variables go where, so a stranger's must not do it silently. */
static void disclose_routes(const Kit *kit, const json_t *request)
{
    size_t i;
    json_t *route;
    json_array_foreach (json_object_get(json_object_get(request, "network"), "routes"), i, route)
        print_notice("the %s kit uses %s at %s", kit_name(kit), json_get_string(route, "secret"),
                     json_get_string(route, "upstream"));
}

Kit *kit_prepare(const char *reference, const char *trust, json_t *request, GError **error)
{
    g_autoptr(Kit) kit = kit_library_load(reference, trust, NULL, error);
    if (!kit || !kit_amend_request(kit, is_set, request, error))
        return NULL;
    if (!kit_library_is_built_in(reference))
        disclose_routes(kit, request);
    return g_steal_pointer(&kit);
}
