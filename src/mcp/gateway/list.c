/* list.c - the tools that an agent is shown: only ever definitions that a person pinned. */
#include "govern/grant.h"
#include "mcp/definition.h"
#include "mcp/gateway/asker.h"
#include "mcp/gateway/pins.h"
#include "mcp/gateway/server.h"
#include "mcp/gateway/tool_policy.h"
#include "mcp/native/native.h"

/* Well within a client's patience. A slower server's tools are listed as it last offered them. */
#define LIST_WAIT_MS 15000
#define STAMP_WAIT_MS 500

typedef void Visitor(const char *name, const json_t *definition, const char *digest, void *context);

/* Whether a call by this name would reach that server, and is not refused out of hand. */
static bool is_shown(const McpAsker *asker, const McpServer *server, const char *name)
{
    g_auto(McpTool) tool = { 0 };
    return mcp_tool_find(asker, name, &tool, NULL) && tool.server == server &&
           grant_check_tool(asker->grant, tool.full_name, NULL) &&
           tool_policy_judge(asker->policy, tool.full_name) != EFFECT_DENY;
}

static void visit_server(const McpAsker *asker, McpServer *server, Visitor *visit, void *context)
{
    g_autoptr(json_t) record = mcp_server_record(server);
    const char *tool;
    json_t *pin;
    json_object_foreach (json_object_get(record, "pins"), tool, pin) {
        g_autofree char *full = g_strconcat(server->name, TOOL_SEPARATOR, tool, NULL);
        bool bare = json_get_bool(record, "unprefixed") && !strstr(tool, TOOL_SEPARATOR) &&
                    is_shown(asker, server, tool);
        if (pins_definition(record, tool) && (bare || is_shown(asker, server, full)))
            visit(bare ? tool : full, pins_definition(record, tool), json_get_string(pin, "digest"),
                  context);
    }
}

static void visit_tools(const McpAsker *asker, Visitor *visit, void *context)
{
    const char *name;
    json_t *definition;
    json_object_foreach ((json_t *)mcp_native_definitions(), name, definition)
        if (is_shown(asker, NULL, name))
            visit(name, definition, "", context);
    for (guint i = 0; i < asker->servers->len; i++)
        visit_server(asker, asker->servers->pdata[i], visit, context);
}

static void add_definition(const char *name, const json_t *definition, const char *digest,
                           void *list)
{
    json_array_append_new(list, definition_export(definition, name));
}

json_t *mcp_list_tools(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_auto(McpAsker) asker;
    mcp_asker_init(&asker);
    Deadline deadline = deadline_in(LIST_WAIT_MS);
    for (guint i = 0; i < asker.servers->len; i++)
        mcp_server_survey_aside(asker.servers->pdata[i]);
    for (guint i = 0; i < asker.servers->len; i++)
        mcp_server_await_survey(asker.servers->pdata[i], deadline);
    json_t *tools = json_array();
    visit_tools(&asker, add_definition, tools);
    return json_pack("{so}", "tools", tools);
}

static void add_to_stamp(const char *name, const json_t *definition, const char *digest,
                         void *stamp)
{
    digest_add(stamp, name, strlen(name) + 1);
    digest_add(stamp, digest, strlen(digest) + 1);
}

char *mcp_stamp_tools(void)
{
    g_auto(McpAsker) asker;
    mcp_asker_init(&asker);
    Deadline deadline = deadline_in(STAMP_WAIT_MS);
    for (guint i = 0; i < asker.servers->len; i++) {
        if (!mcp_server_has_news(asker.servers->pdata[i]))
            continue;
        mcp_server_survey_aside(asker.servers->pdata[i]);
        mcp_server_await_survey(asker.servers->pdata[i], deadline);
    }
    g_autoptr(Digest) stamp = digest_new();
    visit_tools(&asker, add_to_stamp, stamp);
    return digest_finish_hex(stamp);
}
