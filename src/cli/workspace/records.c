#include "cli/workspace/records.h"

#include "cli/client.h"
#include "cli/launch.h"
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

Root *record_open_workspace(const char *name, Baseline **ret_baseline, GError **error)
{
    g_autoptr(json_t) sandbox = client_call_sandbox("GET", name, "", NULL, error);
    if (!sandbox)
        return NULL;
    const char *live = json_get_string(sandbox, "live");
    const char *folder = json_get_string(sandbox, "workspace");
    if (live)
        return fail_null(
            error, "workspace.not_found",
            "%s shares %s live, so there is nothing to diff, apply or sync: its changes are "
            "already there\nUse 'git diff' in that folder.",
            name, live);
    /* The same path on this machine is another folder, which its maker had no right to name. */
    if (folder && json_get_bool(sandbox, "remote_workspace") != launch_is_remote())
        return fail_null(
            error, "workspace.denied",
            "%s is a copy of a folder on another machine\nRun this there, or fetch its "
            "files with 'kosa8 cp %s:PATH .'.",
            name, name);
    g_autoptr(GBytes) record = record_fetch(name, "baseline", error);
    if (!record)
        return NULL;
    if (!folder || g_bytes_get_size(record) == 0)
        return fail_null(error, "workspace.not_found",
                         "%s was given no workspace\nFetch its files with 'kosa8 cp %s:PATH .'.",
                         name, name);
    return (*ret_baseline = baseline_parse(record, error)) ? root_open(folder, error) : NULL;
}
