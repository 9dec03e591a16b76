#include "cli/workspace/records.h"

#include "cli/client.h"
#include "sandbox/workspace/baseline.h"

GBytes *record_fetch(const char *sandbox, const char *which, GError **error)
{
    g_autofree char *path = client_path("/v1/sandboxes/%s/workspace/%s", sandbox, which);
    return client_fetch_bytes(path, NULL, WORKSPACE_RECORD_MAX_SIZE, error);
}

bool record_store(const char *sandbox, const char *which, GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) owned = bytes;
    if (!owned || g_bytes_get_size(owned) > WORKSPACE_RECORD_MAX_SIZE)
        return fail(error, "workspace.too_large",
                    "the workspace has too many files or refs to keep track of\nLeave some out "
                    "with --exclude.");
    g_autofree char *path = client_path("/v1/sandboxes/%s/workspace/%s", sandbox, which);
    g_autoptr(json_t) answer = client_send_bytes("PUT", path, g_bytes_get_data(owned, NULL),
                                                 g_bytes_get_size(owned), error);
    return answer != NULL;
}
