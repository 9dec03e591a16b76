#include "mcp/upstream/upstream.h"

#include "mcp/definition.h"
#include "mcp/upstream/transport.h"

#define CANCEL_MS 10000

struct McpUpstream {
    McpTransport *transport;
    char version[sizeof MCP_MODERN_VERSION]; /* empty until it is agreed */
    atomic_int_fast64_t last_id;
};

static bool is_modern(const McpUpstream *upstream)
{
    return g_str_equal(upstream->version, MCP_MODERN_VERSION);
}

/* Takes `params`. */
static bool notify(McpUpstream *upstream, const char *method, json_t *params, Deadline deadline,
                   GError **error)
{
    g_autoptr(json_t) message = rpc_request(NULL, method, params);
    g_autoptr(json_t) headers = json_pack("{ss}", "MCP-Protocol-Version", upstream->version);
    return upstream->transport->exchange(upstream->transport, message, headers,
                                         &(McpWait){ { deadline, -1 } }, error);
}

static json_t *new_meta(const McpUpstream *upstream, json_t *token)
{
    json_t *meta = json_pack("{sO*}", "progressToken", token);
    if (is_modern(upstream))
        json_object_update_new(meta, json_pack("{ss s{} so}", MCP_META("protocolVersion"),
                                               MCP_MODERN_VERSION, MCP_META("clientCapabilities"),
                                               MCP_META("clientInfo"), mcp_implementation()));
    return meta;
}

static json_t *result_of(const json_t *response, GError **error)
{
    json_t *result = json_object_get(response, "result");
    const json_t *type = json_object_get(result, "resultType");
    if (json_object_get(response, "error")) {
        const char *text = mcp_text(json_object_get(response, "error"), "message");
        return fail_null(error, "server.refused", "the server answered with error %d: %.2000s",
                         rpc_error_code(response), text ? text : "");
    }
    if (!json_is_object(result))
        return fail_null(error, "server.damaged", "the server's answer has no result");
    if (type && g_strcmp0(json_string_value(type), "complete") != 0)
        return fail_null(error, "server.incompatible",
                         "the server asks for more input, which the gateway does not relay");
    return json_incref(result);
}

/* Takes `params`, and `headers`, which may be NULL. */
static json_t *request(McpUpstream *upstream, const char *method, json_t *params, json_t *headers,
                       McpWait *wait, GError **error)
{
    g_autoptr(json_t) id = json_integer(++upstream->last_id);
    g_autoptr(json_t) meta = new_meta(upstream, wait->progress ? id : NULL);
    g_autoptr(json_t) all_headers = headers ? headers : json_object();
    if (json_object_size(meta))
        json_object_set(params, "_meta", meta);
    if (*upstream->version)
        json_object_set_new(all_headers, "MCP-Protocol-Version", json_string(upstream->version));
    if (is_modern(upstream))
        json_object_set_new(all_headers, "Mcp-Method", json_string(method));

    g_autoptr(json_t) message = rpc_request(id, method, params);
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) response =
        upstream->transport->exchange(upstream->transport, message, all_headers, wait, &failure);
    if (response)
        return result_of(response, error);
    if (*upstream->version &&
        (error_is(failure, "call.cancelled") || error_is(failure, "call.timeout")))
        notify(upstream, "notifications/cancelled", json_pack("{sO}", "requestId", id),
               deadline_in(CANCEL_MS), NULL);
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

/* The legacy greeting comes first, since some servers of that era exit on any other. */
static bool greet(McpUpstream *upstream, Deadline deadline, GError **error)
{
    McpWait wait = { { deadline, -1 } };
    g_autoptr(GError) refusal = NULL;
    g_autoptr(json_t) result =
        request(upstream, "initialize",
                json_pack("{ss s{} so}", "protocolVersion", MCP_LEGACY_VERSION, "capabilities",
                          "clientInfo", mcp_implementation()),
                NULL, &wait, &refusal);
    const char *version = mcp_text(result, "protocolVersion");
    if (result && !mcp_is_legacy_version(version))
        return fail(error, "server.incompatible", "the server speaks an unknown version of MCP");
    g_strlcpy(upstream->version, result ? version : MCP_MODERN_VERSION, sizeof upstream->version);
    if (result)
        return notify(upstream, "notifications/initialized", NULL, deadline, error);

    if (error_is(refusal, "server.refused"))
        result = request(upstream, "server/discover", json_object(), NULL, &wait, NULL);
    if (!result)
        g_propagate_error(error, g_steal_pointer(&refusal));
    return result != NULL;
}

/* By its ID, since anyone may make a new sandbox of the same name. */
static json_t *wake_sandbox(const ApiClient *api, const json_t *server, GError **error)
{
    const char *name = json_get_string(server, "sandbox");
    g_autofree char *path = client_path("/v1/sandboxes/%s", name);
    g_autoptr(json_t) sandbox = api_call(api, "GET", path, NULL, NULL);
    if (g_strcmp0(json_get_string(sandbox, "id"), json_get_string(server, "sandbox_id")) != 0)
        return fail_null(error, "server.damaged",
                         "its sandbox %s is gone\nRun `kosa8 mcp rm %s`, and add it again.", name,
                         json_get_string(server, "name"));
    const char *state = json_get_string(sandbox, "state");
    if (g_strcmp0(state, "running") == 0)
        return g_steal_pointer(&sandbox);
    g_autofree char *wake =
        g_strconcat(path, g_strcmp0(state, "stopped") ? "/resume" : "/start", NULL);
    return api_call(api, "POST", wake, NULL, error);
}

McpUpstream *mcp_upstream_open(const ApiClient *api, const json_t *server, Deadline deadline,
                               GError **error)
{
    g_autoptr(json_t) sandbox = wake_sandbox(api, server, error);
    if (!sandbox)
        return NULL;
    g_autoptr(McpUpstream) upstream = g_atomic_rc_box_new0(McpUpstream);
    upstream->transport = (json_object_get(server, "url") ? mcp_remote_open : mcp_command_open)(
        api, server, sandbox, error);
    return upstream->transport && greet(upstream, deadline, error) ? g_steal_pointer(&upstream)
                                                                   : NULL;
}

McpUpstream *mcp_upstream_ref(McpUpstream *upstream)
{
    return g_atomic_rc_box_acquire(upstream);
}

static void clear(void *data)
{
    McpUpstream *upstream = data;
    if (upstream->transport)
        upstream->transport->free(upstream->transport);
}

void mcp_upstream_unref(McpUpstream *upstream)
{
    if (upstream)
        g_atomic_rc_box_release_full(upstream, clear);
}

bool mcp_upstream_is_over(const McpUpstream *upstream)
{
    return upstream->transport->over;
}

void mcp_upstream_give_up(McpUpstream *upstream)
{
    upstream->transport->over = true;
}

bool mcp_upstream_has_news(const McpUpstream *upstream)
{
    return upstream->transport->news;
}

json_t *mcp_upstream_list(McpUpstream *upstream, Deadline deadline, GError **error)
{
    g_autoptr(json_t) tools = json_array();
    g_autoptr(json_t) cursor = NULL;
    size_t size = 0;
    upstream->transport->news = false;
    for (unsigned page = 0; page < UPSTREAM_MAX_PAGES; page++) {
        g_autoptr(json_t) result =
            request(upstream, "tools/list", json_pack("{so*}", "cursor", g_steal_pointer(&cursor)),
                    NULL, &(McpWait){ { deadline, -1 } }, error);
        if (!result)
            return NULL;
        if (json_array_extend(tools, json_object_get(result, "tools")) != 0)
            return fail_null(error, "server.damaged", "the server's list of tools is malformed");
        size += json_dumpb(result, NULL, 0, JSON_COMPACT);
        if (json_array_size(tools) > UPSTREAM_MAX_TOOLS || size > MCP_MAX_ANSWER_SIZE)
            break;
        cursor = json_incref(json_object_get(result, "nextCursor"));
        if (!json_is_string(cursor))
            return g_steal_pointer(&tools);
    }
    return fail_null(error, "server.too_large",
                     "the server lists over %d tools, %d pages or %zu MiB", UPSTREAM_MAX_TOOLS,
                     UPSTREAM_MAX_PAGES, MCP_MAX_ANSWER_SIZE >> 20);
}

json_t *mcp_upstream_call(McpUpstream *upstream, const json_t *definition, json_t *arguments,
                          McpWait *wait, GError **error)
{
    json_t *headers = is_modern(upstream) ? definition_headers(definition, arguments) : NULL;
    json_t *params =
        json_pack("{ss sO}", "name", mcp_text(definition, "name"), "arguments", arguments);
    return request(upstream, "tools/call", params, headers, wait, error);
}
