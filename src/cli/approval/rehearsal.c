/* rehearsal.c - collects the gated calls of a command, and presents its approval. */
#include "cli/approval.h"
#include "cli/approval/request.h"
#include "cli/client.h"
#include "crypto/digest.h"
#include "http/api.h"

#define REHEARSED "approval.rehearsed"

static struct {
    const char *id;
    RequestOptions request;
    json_t *described; /* the gated calls; not NULL during a rehearsal */
} state;

const Option approval_options[] = {
    { "request-approval", 0, OPTION_TEXT, &state.request.path, "FILE",
      "Do nothing but write a signed request for approval" },
    REQUEST_OPTIONS(state.request),
    { "approval", 0, OPTION_TEXT, &state.id, "ID", "Spend this approval" },
    { 0 },
};

bool approval_begin(const Invocation *call, const char *own_key, GError **error)
{
    RequestOptions *request = &state.request;
    if (request->path && own_key)
        request->key = own_key;
    if (request->path && state.id)
        return command_misused(call, error, "--request-approval cannot go with --approval");
    if (request->path && !request->key)
        return command_misused(call, error, "--request-approval needs --key");
    if (!request->path && (request->key || request->reason || request->valid_ms))
        return command_misused(call, error,
                               "--key, --reason and --valid-for go only with --request-approval");
    if (state.id && !digest_is_hex(state.id))
        return command_misused(call, error,
                               "--approval takes the ID that `kosa8 approval submit` prints");
    if (request->path)
        state.described = json_array();
    return true;
}

bool approval_finish(const Invocation *call, GError **error)
{
    g_autoptr(json_t) described = g_steal_pointer(&state.described);
    if (json_array_size(described) == 0)
        return fail(error, "approval.unneeded",
                    "the policy asks no approval for this, so nothing was written or done\n"
                    "Run it without --request-approval.");
    return request_write(call, &state.request, described, error);
}

const char *approval_presented(void)
{
    return approval_is_rehearsal() ? API_APPROVAL_DESCRIBE : state.id;
}

bool approval_admit_call(ApiClient *client, const char *method, const char *path,
                         const json_t *args, GError **error)
{
    client->approval = approval_presented();
    if (!approval_is_rehearsal())
        return true;
    /* A daemon from before approvals would ignore the header, and act. It lacks this route. */
    g_autoptr(json_t) probe = api_call(client, "GET", "/v1/approvals/terms/-", NULL, error);
    g_autoptr(json_t) described = probe ? api_call(client, method, path, args, error) : NULL;
    if (!described)
        return false;
    if (g_strcmp0(json_get_string(described, "class"), "read") == 0) {
        client->approval = NULL;
        return true;
    }
    if (json_object_get(described, "step"))
        json_array_append(state.described, described);
    return fail(error, REHEARSED, "this call was only described");
}

bool approval_is_rehearsal(void)
{
    return state.described != NULL;
}

bool approval_was_rehearsed(const GError *error)
{
    return error_is(error, REHEARSED);
}

void approval_state_purpose(json_t *args, json_t *purpose)
{
    /* An agent's refused call becomes the request, so it must equal the one that follows. */
    if (approval_presented() || client_token())
        json_object_set(args, "purpose", purpose);
    json_decref(purpose);
}
