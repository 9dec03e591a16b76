#include "mcp/gateway/server.h"

#include "base/lock.h"
#include "mcp/gateway/pins.h"

McpServer *mcp_server_new(const json_t *record)
{
    McpServer *server = g_atomic_rc_box_new0(McpServer);
    server->name = g_strdup(json_get_string(record, "name"));
    server->key = mcp_server_key(json_get_string(record, "owner"), server->name);
    server->keeper = caller_of_owner(json_get_string(record, "owner"));
    g_snprintf(server->keeper.name, sizeof server->keeper.name, "mcp-gateway:%s", server->name);
    server->api = mcp_client_for(&server->keeper);
    server->record = json_deep_copy(record);
    g_mutex_init(&server->survey_lock);
    g_mutex_init(&server->lock);
    g_cond_init(&server->surveyed);
    return server;
}

McpServer *mcp_server_ref(McpServer *server)
{
    return g_atomic_rc_box_acquire(server);
}

static void clear(void *data)
{
    McpServer *server = data;
    mcp_upstream_unref(server->upstream);
    json_decref(server->record);
    g_clear_error(&server->problem);
    g_mutex_clear(&server->survey_lock);
    g_mutex_clear(&server->lock);
    g_cond_clear(&server->surveyed);
    g_free(server->name);
    g_free(server->key);
}

void mcp_server_unref(McpServer *server)
{
    if (server)
        g_atomic_rc_box_release_full(server, clear);
}

json_t *mcp_server_record(McpServer *server)
{
    LOCK_SCOPE(&server->lock);
    return json_deep_copy(server->record);
}

json_t *mcp_server_describe(McpServer *server)
{
    LOCK_SCOPE(&server->lock);
    g_autoptr(json_t) shown = json_copy(server->record);
    json_t *offer;
    int pinned = 0, offered = 0;
    const char *tool;
    json_object_foreach (json_object_get(shown, "offered"), tool, offer) {
        offered++;
        pinned += pins_state(shown, tool) == PIN_HOLDS;
    }
    static const char *const hidden[] = { "version", "owner", "pins", "offered" };
    for (size_t i = 0; i < G_N_ELEMENTS(hidden); i++)
        json_object_del(shown, hidden[i]);

    bool talking = server->upstream && !mcp_upstream_is_over(server->upstream);
    g_autofree char *problem = server->problem ? error_cause(server->problem) : NULL;
    const char *state = talking ? "running" : "idle";
    json_object_update_new(shown, json_pack("{si si ss ss?}", "pinned", pinned, "withheld",
                                            offered - pinned, "state", problem ? "failed" : state,
                                            "problem", problem));
    return json_deep_copy(shown);
}

/* With `lock` held. NULL removes it from the store. */
static bool store_record(McpServer *server, const json_t *record, GError **error)
{
    if (server->retired)
        return fail(error, "server.not_found", "the MCP server %s was removed", server->name);
    if (!store_put(mcp_gateway.store, MCP_SERVER_KIND, server->key, record, error))
        return false;
    server->retired = !record;
    if (record) {
        json_decref(server->record);
        server->record = json_deep_copy(record);
    }
    return true;
}

bool mcp_server_retire(McpServer *server, GError **error)
{
    LOCK_SCOPE(&server->lock);
    return store_record(server, NULL, error);
}

bool mcp_server_pin(McpServer *server, int64_t serial, const json_t *digests, const char *by,
                    GError **error)
{
    LOCK_SCOPE(&server->lock);
    if (serial != json_get_integer(server->record, "serial", 0))
        return fail(error, "pin.conflict", "the pins changed meanwhile\nLook at them again.");
    g_autoptr(json_t) next = pins_accept(server->record, digests, by, error);
    return next && store_record(server, next, error);
}

static bool log_withheld(const json_t *record, const json_t *earlier, GError **error)
{
    g_autoptr(json_t) tools = json_array();
    const char *tool, *name = json_get_string(record, "name");
    json_t *offer;
    json_object_foreach (json_object_get(record, "offered"), tool, offer) {
        PinState state = pins_state(record, tool);
        if (state != PIN_HOLDS && !json_equal(offer, json_object_get(earlier, tool)))
            json_array_append_new(tools, json_pack("{ss ss ss}", "tool", tool, "state",
                                                   pins_state_word(state), "digest",
                                                   json_get_string(offer, "digest")));
    }
    return json_array_size(tools) == 0 || mcp_log("tool", name, "mcp.withhold", name, "denied",
                                                  json_pack("{sO}", "tools", tools), error);
}

static bool take_offer(McpServer *server, const json_t *tools, GError **error)
{
    g_autoptr(json_t) before = mcp_server_record(server);
    const json_t *earlier = json_object_get(before, "offered");
    g_autoptr(json_t) offered = pins_survey(tools, earlier);
    if (json_equal(offered, earlier))
        return true;
    LOCK_SCOPE(&server->lock);
    g_autoptr(json_t) next = json_copy(server->record);
    json_object_set(next, "offered", offered);
    return log_withheld(next, earlier, error) && store_record(server, next, error);
}

static McpUpstream *live_upstream(McpServer *server)
{
    LOCK_SCOPE(&server->lock);
    return server->upstream && !mcp_upstream_is_over(server->upstream)
               ? mcp_upstream_ref(server->upstream)
               : NULL;
}

static McpUpstream *open_upstream(McpServer *server, Deadline deadline, GError **error)
{
    g_autoptr(json_t) record = mcp_server_record(server);
    McpUpstream *upstream = mcp_upstream_open(&server->api, record, deadline, error);
    g_mutex_lock(&server->lock);
    g_autoptr(McpUpstream) former = server->upstream;
    server->upstream = upstream ? mcp_upstream_ref(upstream) : NULL;
    g_mutex_unlock(&server->lock);
    return upstream;
}

static bool survey(McpServer *server, GError **error)
{
    Deadline deadline = deadline_in(SERVER_SURVEY_MS);
    g_autoptr(McpUpstream) upstream = live_upstream(server);
    g_autoptr(json_t) tools = upstream ? mcp_upstream_list(upstream, deadline, error) : NULL;
    if (!tools && (!upstream || mcp_upstream_is_over(upstream))) {
        g_clear_error(error);
        mcp_upstream_unref(upstream);
        upstream = open_upstream(server, deadline, error);
        tools = upstream ? mcp_upstream_list(upstream, deadline, error) : NULL;
    }
    /* A server that hangs is started afresh, though not by this survey, whose time is up. */
    if (upstream && error_is(*error, "call.timeout"))
        mcp_upstream_give_up(upstream);
    return tools && take_offer(server, tools, error);
}

McpUpstream *mcp_server_survey(McpServer *server, GError **error)
{
    int64_t asked = g_get_monotonic_time();
    g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&server->survey_lock);
    /* Those who queued share one survey, if it is new enough for them, or its failure. */
    if ((server->problem ? server->survey_ended : server->survey_began) <= asked) {
        GError *problem = NULL;
        server->survey_began = g_get_monotonic_time();
        if (!survey(server, &problem))
            g_prefix_error(&problem, "MCP server %s: ", server->name);
        server->survey_ended = g_get_monotonic_time();
        LOCK_SCOPE(&server->lock);
        g_clear_error(&server->problem);
        server->problem = problem;
    }
    LOCK_SCOPE(&server->lock);
    if (!server->problem)
        return mcp_upstream_ref(server->upstream);
    g_propagate_error(error, g_error_copy(server->problem));
    return NULL;
}

static void *survey_on_thread(void *data)
{
    g_autoptr(McpServer) server = data;
    mcp_upstream_unref(mcp_server_survey(server, NULL));
    g_mutex_lock(&server->lock);
    server->surveying_aside = false;
    g_cond_broadcast(&server->surveyed);
    g_mutex_unlock(&server->lock);
    return NULL;
}

void mcp_server_survey_aside(McpServer *server)
{
    LOCK_SCOPE(&server->lock);
    if (server->surveying_aside)
        return;
    GThread *thread = g_thread_try_new("survey", survey_on_thread, mcp_server_ref(server), NULL);
    server->surveying_aside = thread != NULL;
    if (thread)
        g_thread_unref(thread);
    else
        mcp_server_unref(server);
}

void mcp_server_await_survey(McpServer *server, Deadline deadline)
{
    int64_t end = g_get_monotonic_time() + deadline_left(deadline) * G_TIME_SPAN_MILLISECOND;
    LOCK_SCOPE(&server->lock);
    while (server->surveying_aside && g_cond_wait_until(&server->surveyed, &server->lock, end))
        continue;
}

bool mcp_server_has_news(McpServer *server)
{
    g_autoptr(McpUpstream) upstream = live_upstream(server);
    return upstream && mcp_upstream_has_news(upstream);
}
