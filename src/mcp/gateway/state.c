#include "mcp/gateway/state.h"

#include "base/lock.h"
#include "mcp/gateway/server.h"
#include "sandbox/core/state.h"

McpGateway mcp_gateway;

static int compare_keys(const void *a, const void *b, void *unused)
{
    return strcmp(a, b);
}

static void unref_server(void *server)
{
    mcp_server_unref(server);
}

bool mcp_gateway_open(Engine *engine, McpConnector *connect, const void *service, GError **error)
{
    mcp_gateway.engine = engine;
    mcp_gateway.store = engine->depot->store;
    mcp_gateway.connect = connect;
    mcp_gateway.service = service;
    mcp_gateway.servers = g_tree_new_full(compare_keys, NULL, g_free, unref_server);

    g_autoptr(json_t) records = store_list(mcp_gateway.store, MCP_SERVER_KIND, error);
    const char *key;
    json_t *record;
    json_object_foreach (records, key, record) {
        g_autoptr(GError) fault = NULL;
        if (mcp_record_check(record, &fault))
            g_tree_insert(mcp_gateway.servers, g_strdup(key), mcp_server_new(record));
        else
            g_message("the MCP server %s is left out: %s", key, fault->message);
    }
    return records != NULL;
}

static int connect_as(void *caller, GError **error)
{
    return mcp_gateway.connect(mcp_gateway.service, caller, error);
}

ApiClient mcp_client_for(const Caller *caller)
{
    return (ApiClient){ .connect = connect_as, .context = (Caller *)caller };
}

bool mcp_log(const char *actor_kind, const char *actor, const char *action, const char *target,
             const char *status, json_t *detail, GError **error)
{
    g_autoptr(json_t) owned = detail;
    const Caller *caller = caller_current();
    g_autoptr(json_t) refs =
        caller && *caller->owner ? json_pack("{ss}", "owner", caller->owner) : NULL;
    AuditEvent event = { .actor_kind = actor_kind,
                         .actor = actor,
                         .action = action,
                         .target = target,
                         .status = status,
                         .detail = detail,
                         .refs = refs };
    return audit_log_append(mcp_gateway.engine->audit, &event, NULL, error);
}

char *mcp_server_key(const char *owner, const char *name)
{
    return g_strconcat(owner, "/", name, NULL);
}

GPtrArray *mcp_servers_of(const Caller *caller)
{
    g_autofree char *person = g_strndup(caller->owner, strcspn(caller->owner, "/"));
    GPtrArray *servers = g_ptr_array_new_with_free_func(unref_server);
    LOCK_SCOPE(&mcp_gateway.lock);
    for (GTreeNode *node = g_tree_node_first(mcp_gateway.servers); node;
         node = g_tree_node_next(node))
        if (g_str_equal(((McpServer *)g_tree_node_value(node))->keeper.owner, person))
            g_ptr_array_add(servers, mcp_server_ref(g_tree_node_value(node)));
    return servers;
}

McpServer *mcp_server_find(const Caller *caller, const char *name, GError **error)
{
    g_autoptr(GPtrArray) servers = mcp_servers_of(caller);
    for (guint i = 0; i < servers->len; i++)
        if (g_str_equal(((McpServer *)servers->pdata[i])->name, name))
            return mcp_server_ref(servers->pdata[i]);
    return fail_null(error, "server.not_found",
                     "there is no MCP server '%s'\n`kosa8 mcp ls` lists them.", name);
}

bool mcp_server_register(json_t *record, GError **error)
{
    g_autoptr(McpServer) server = mcp_server_new(record);
    LOCK_SCOPE(&mcp_gateway.lock);
    if (g_tree_lookup(mcp_gateway.servers, server->key))
        return fail(error, "server.exists",
                    "there is already an MCP server '%s'\nRemove it with `kosa8 mcp rm %s`.",
                    server->name, server->name);
    if (g_tree_nnodes(mcp_gateway.servers) >= MCP_MAX_SERVERS)
        return fail(error, "server.full", "there are %d MCP servers already\nRemove one.",
                    MCP_MAX_SERVERS);
    if (!store_put(mcp_gateway.store, MCP_SERVER_KIND, server->key, record, error))
        return false;
    g_tree_insert(mcp_gateway.servers, g_strdup(server->key), mcp_server_ref(server));
    return true;
}

bool mcp_server_unregister(McpServer *server, GError **error)
{
    LOCK_SCOPE(&mcp_gateway.lock);
    if (!mcp_server_retire(server, error))
        return false;
    g_tree_remove(mcp_gateway.servers, server->key);
    return true;
}
