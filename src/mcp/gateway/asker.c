#include "mcp/gateway/asker.h"

#include "base/lock.h"
#include "govern/grant.h"
#include "mcp/definition.h"
#include "mcp/gateway/pins.h"
#include "mcp/gateway/server.h"
#include "mcp/native/native.h"
#include "sandbox/core/state.h"

/* A sandbox is not its own agent's, so kosa8 itself looks it up. */
static char **servers_given_to(const McpAsker *asker)
{
    const Caller *current = caller_current();
    caller_set_current(NULL);
    g_autoptr(Sandbox) sandbox = sandbox_find(mcp_gateway.engine, asker->sandbox, NULL);
    caller_set_current(current);
    g_autoptr(json_t) shown = sandbox ? sandbox_describe(sandbox) : NULL;
    /* After a rename, the name may be a stranger's. */
    bool same = g_strcmp0(json_get_string(shown, "lineage"), asker->caller.lineage) == 0;
    return json_get_strings(same ? json_object_get(shown, "network") : NULL, "mcp");
}

void mcp_asker_init(McpAsker *asker)
{
    const Caller *current = caller_current();
    *asker = (McpAsker){
        .caller = current->kind == CALLER_AGENT ? *current : caller_agent(current, "mcp", NULL),
        .grant = grant_current(),
        .policy = engine_policy(mcp_gateway.engine),
        .servers = mcp_servers_of(current),
    };
    if (g_str_has_prefix(asker->caller.name, CALLER_INSIDER_PREFIX)) {
        asker->sandbox = &asker->caller.name[strlen(CALLER_INSIDER_PREFIX)];
        asker->listed = servers_given_to(asker);
    }
    for (guint i = asker->servers->len; i-- > 0;)
        if (!mcp_asker_reaches(asker, ((McpServer *)asker->servers->pdata[i])->name))
            g_ptr_array_remove_index(asker->servers, i);
}

void mcp_asker_clear(McpAsker *asker)
{
    policy_unref(asker->policy);
    g_strfreev(asker->listed);
    g_ptr_array_unref(asker->servers);
}

bool mcp_asker_reaches(const McpAsker *asker, const char *server)
{
    return !asker->sandbox || g_strv_contains((const char *const *)asker->listed, server);
}

/* Its name within `server`, or NULL. A bare name never passes for another server's tool. */
static const char *name_within(McpServer *server, const char *name, bool pinned_only)
{
    LOCK_SCOPE(&server->lock);
    const json_t *record = server->record;
    g_autofree char *prefix = g_strconcat(server->name, TOOL_SEPARATOR, NULL);
    const char *own = g_str_has_prefix(name, prefix) ? &name[strlen(prefix)] : NULL;
    if (json_get_bool(record, "unprefixed") && !strstr(name, TOOL_SEPARATOR) &&
        !mcp_native_definition(name))
        own = name;
    if (!own)
        return NULL;
    bool pinned = json_object_get(json_object_get(record, "pins"), own);
    return pinned || (!pinned_only && pins_state(record, own) != PIN_GONE) ? own : NULL;
}

bool mcp_tool_find(const McpAsker *asker, const char *name, McpTool *ret, GError **error)
{
    *ret = (McpTool){ 0 };
    if (mcp_native_definition(name) && mcp_asker_reaches(asker, MCP_NATIVE_SERVER))
        ret->name = name;
    /* Pinned tools first, so that a server cannot take a name just by offering it. */
    for (guint i = 0, count = asker->servers->len; !ret->name && i < 2 * count; i++) {
        ret->server = asker->servers->pdata[i % count];
        ret->name = name_within(ret->server, name, i < count);
    }
    if (!ret->name)
        return fail(error, "tool.not_found", "there is no tool '%.200s'", name);
    ret->full_name = g_strconcat(ret->server ? ret->server->name : MCP_NATIVE_SERVER,
                                 TOOL_SEPARATOR, ret->name, NULL);
    return true;
}

void mcp_tool_clear(McpTool *tool)
{
    g_free(tool->full_name);
}
