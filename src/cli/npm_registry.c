#include "cli/npm_registry.h"

char *npm_registry(GError **error)
{
    static const char *const variables[] = { "npm_config_registry", "NPM_CONFIG_REGISTRY" };
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *url = g_getenv(variables[i]);
        if (url && *url)
            return g_strdup(url);
    }

    /* In the root folder: a workspace's own .npmrc may have come from an agent. */
    static const char *const argv[] = {
        "npm", "config", "get", "registry", "--no-update-notifier" /* which would dial */, NULL
    };
    g_autofree char *output = NULL;
    int status = 0;
    if (!g_spawn_sync("/", (char **)argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL,
                      NULL, NULL, &output, NULL, &status, NULL) ||
        status != 0)
        return fail_null(error, "registry.not_found",
                         "'npm config get registry' did not say which registry this host uses\n"
                         "Install npm, or set npm_config_registry.");
    return g_strstrip(g_steal_pointer(&output));
}
