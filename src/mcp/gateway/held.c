/* held.c - a person's view of held calls, whether made over MCP or through a broker. */
#include "rules/held.h"

#include "mcp/gateway/consent.h"
#include "mcp/gateway/state.h"

json_t *mcp_list_held(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(json_t) all = held_list();
    json_t *calls = json_array(), *call;
    size_t i;
    json_array_foreach (all, i, call)
        if (caller_sees(caller_current(), json_get_string(call, "owner")))
            json_array_append(calls, call);
    return json_pack("{so sb}", "calls", calls, "needs_signature", consent_needs_signature(engine));
}

static json_t *find_own(const char *id, GError **error)
{
    g_autoptr(json_t) call = held_find(id, error);
    if (call && !caller_owns(caller_current(), json_get_string(call, "owner")))
        return fail_null(error, "call.denied", "that call is another person's");
    return g_steal_pointer(&call);
}

/* A tool's arguments are not logged, and nor is an unsalted digest, which would confirm guesses. */
static bool log_answer(const json_t *call, const char *status, const char *by, const json_t *args,
                       GError **error)
{
    json_t *detail = json_pack(
        "{ss ss ss ss ss sO*}", "id", json_get_string(call, "id"), "agent",
        json_get_string(call, "agent"), "server", json_get_string(call, "server"), "tool",
        json_get_string(call, "tool"), "by", by, "signature", json_object_get(args, "signature"));
    return mcp_log("human", caller_current()->name, "mcp.consent", json_get_string(call, "id"),
                   status, detail, error);
}

json_t *mcp_approve_held(Engine *engine, const char *id, const json_t *args, GError **error)
{
    static const Field fields[] = { { "signature", FIELD_OBJECT }, { 0 } };
    g_autoptr(json_t) call = json_check_fields(args, fields, error) ? find_own(id, error) : NULL;
    g_autofree char *statement = call ? held_statement(call) : NULL;
    g_autofree char *by = call ? consent_check(engine, statement, args, error) : NULL;
    if (!by || !log_answer(call, "ok", by, args, error) || !held_answer(id, true, error))
        return NULL;
    return json_pack("{ss ss}", "id", id, "by", by);
}

json_t *mcp_refuse_held(Engine *engine, const char *id, const json_t *args, GError **error)
{
    g_autoptr(json_t) call = find_own(id, error);
    if (!call || !log_answer(call, "denied", caller_current()->name, NULL, error) ||
        !held_answer(id, false, error))
        return NULL;
    return json_pack("{ss}", "id", id);
}
