/* manage.c - what a person does with servers, pins and agents. */
#include "base/text.h"
#include "crypto/random.h"
#include "mcp/gateway/consent.h"
#include "mcp/gateway/pins.h"
#include "mcp/gateway/server.h"
#include "sandbox/rules.h"

#define SERVER_ID_SIZE 16

json_t *mcp_list_servers(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(GPtrArray) servers = mcp_servers_of(caller_current());
    json_t *list = json_array();
    for (guint i = 0; i < servers->len; i++)
        json_array_append_new(list, mcp_server_describe(servers->pdata[i]));
    return json_pack("{so}", "servers", list);
}

static json_t *describe_pins(McpServer *server)
{
    g_autoptr(json_t) record = mcp_server_record(server);
    json_t *shown = mcp_server_describe(server);
    json_object_update_new(shown, json_pack("{so sO sb}", "tools", pins_describe(record), "serial",
                                            json_object_get(record, "serial"), "needs_signature",
                                            consent_needs_signature(mcp_gateway.engine)));
    return shown;
}

static json_t *new_record(const json_t *args, GError **error)
{
    ApiClient api = mcp_client_for(caller_current());
    g_autofree char *path = client_path("/v1/sandboxes/%s", json_get_string(args, "sandbox"));
    g_autoptr(json_t) sandbox = api_call(&api, "GET", path, NULL, error);
    if (!sandbox)
        return NULL;
    g_autofree char *id = random_hex(SERVER_ID_SIZE);
    g_autoptr(json_t) record =
        json_pack("{si ss ss ss si s{} s{}}", "version", MCP_RECORD_VERSION, "id", id, "owner",
                  caller_current()->owner, "sandbox_id", json_get_string(sandbox, "id"), "serial",
                  0, "pins", "offered");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)args, key, value)
        if (!json_is_null(value))
            json_object_set(record, key, value);
    return mcp_record_check(record, error) ? g_steal_pointer(&record) : NULL;
}

json_t *mcp_add_server(Engine *engine, const char *unused, const json_t *args, GError **error)
{
    static const Field fields[] = {
        { "name", FIELD_STRING, true }, { "sandbox", FIELD_STRING, true },
        { "command", FIELD_STRINGS },   { "url", FIELD_STRING },
        { "headers", FIELD_OBJECT },    { "unprefixed", FIELD_BOOLEAN },
        { "source", FIELD_STRING },     { 0 },
    };
    g_autoptr(json_t) record =
        json_check_fields(args, fields, error) ? new_record(args, error) : NULL;
    if (!record || !mcp_server_register(record, error))
        return NULL;
    g_autoptr(McpServer) server =
        mcp_server_find(caller_current(), json_get_string(args, "name"), error);
    g_autoptr(McpUpstream) upstream = server ? mcp_server_survey(server, error) : NULL;
    if (server && !upstream && !mcp_server_unregister(server, NULL))
        g_message("the MCP server %s did not start, but is still listed", server->name);
    return upstream ? describe_pins(server) : NULL;
}

json_t *mcp_remove_server(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(McpServer) server = mcp_server_find(caller_current(), name, error);
    return server && mcp_server_unregister(server, error) ? mcp_server_describe(server) : NULL;
}

/* A server that does not answer still has pins to show, beside its problem. */
json_t *mcp_show_pins(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(McpServer) server = mcp_server_find(caller_current(), name, error);
    if (!server)
        return NULL;
    mcp_upstream_unref(mcp_server_survey(server, NULL));
    return describe_pins(server);
}

json_t *mcp_accept_pins(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "tools", FIELD_OBJECT, true },
                                    { "signature", FIELD_OBJECT },
                                    { 0 } };
    g_autoptr(McpServer) server = json_check_fields(args, fields, error)
                                      ? mcp_server_find(caller_current(), name, error)
                                      : NULL;
    if (!server)
        return NULL;
    const json_t *digests = json_object_get(args, "tools");
    g_autoptr(json_t) record = mcp_server_record(server);
    g_autofree char *statement = pins_statement(record, digests);
    g_autofree char *by = consent_check(engine, statement, args, error);
    g_autoptr(json_t) rehearsal = by ? pins_accept(record, digests, by, error) : NULL;
    if (!rehearsal)
        return NULL;
    json_t *detail = json_pack("{ss so sO*}", "by", by, "statement",
                               json_parse(statement, strlen(statement), NULL), "signature",
                               json_object_get(args, "signature"));
    if (!mcp_log("human", caller_current()->name, "mcp.consent", name, "ok", detail, error) ||
        !mcp_server_pin(server, json_get_integer(record, "serial", 0), digests, by, error))
        return NULL;
    return describe_pins(server);
}

/* Rules that are not mentioned stay, so that no later client drops them by accident. */
json_t *mcp_set_agent(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "rules", FIELD_OBJECT }, { "scorer", FIELD_BOOLEAN }, { 0 } };
    if (!json_check_fields(args, fields, error) || !text_check_name("agent's name", name, error))
        return NULL;
    json_t *rules = json_object_get(args, "rules");
    if (json_is_object(rules) && !rules_check_own(rules, error))
        return NULL;

    Caller agent = caller_agent(caller_current(), name, NULL);
    g_autoptr(json_t) before = NULL;
    if (!rules_read_agent(engine, agent.owner, &before, error))
        return NULL;
    rules = rules ? rules : json_object_get(before, "rules");
    g_autoptr(json_t) record =
        json_pack("{si sb sO*}", "version", RULES_AGENT_VERSION, "scorer",
                  json_get_bool(args, "scorer"), "rules", json_is_object(rules) ? rules : NULL);
    if (!store_put(mcp_gateway.store, RULES_AGENT_KIND, agent.owner, record, error))
        return NULL;
    return json_pack("{ss sb sb}", "name", name, "scorer", json_get_bool(args, "scorer"),
                     "has_rules", json_is_object(rules));
}
