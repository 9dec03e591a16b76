#include "mcp/front/http.h"

#include <openssl/crypto.h>

#include "crypto/random.h"

#define SESSION_HEADER "Mcp-Session-Id"
#define VERSION_HEADER "MCP-Protocol-Version"
#define SESSION_ID_SIZE 16

/* The answer is one JSON object, unless something must be sent before it. */
typedef struct {
    const McpExchange *exchange;
    char *new_session;
    bool streaming, broken;
} Reply;

static HttpHead *new_head(const Reply *reply, unsigned status, const char *type)
{
    g_autoptr(HttpHead) head = http_head_new_response(status);
    bool last = !http_body_was_read(reply->exchange->connection);
    const HttpHeader headers[] = {
        { "Content-Type", type },
        { "Cache-Control", "no-store" },
        { SESSION_HEADER, reply->new_session },
        { "WWW-Authenticate", status == 401 ? "Bearer" : NULL },
        { "Allow", status == 405 ? "GET, POST" : NULL },
        { "Connection", last || status >= 400 ? "close" : NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++)
        if (headers[i].value && !http_header_add(head, headers[i].name, headers[i].value, NULL))
            return NULL;
    return g_steal_pointer(&head);
}

static bool send_event(void *context, const json_t *message)
{
    Reply *reply = context;
    HttpConnection *connection = reply->exchange->connection;
    if (!reply->streaming) {
        reply->streaming = true;
        g_autoptr(HttpHead) head = new_head(reply, 200, "text/event-stream");
        if (head)
            head->framing = HTTP_BODY_CHUNKED;
        reply->broken = !head || !http_write_head(connection, head, NULL);
    }
    g_autofree char *line = message ? mcp_line(message) : NULL;
    g_autofree char *event =
        line ? g_strconcat("event: message\ndata: ", line, "\n", NULL) : g_strdup(":\n\n");
    reply->broken = reply->broken || !http_write_body(connection, event, strlen(event), NULL);
    return !reply->broken;
}

/* Takes `message`, which may be NULL. Returns whether the connection is of further use. */
static bool finish(Reply *reply, unsigned status, json_t *message)
{
    g_autoptr(json_t) owned = message;
    HttpConnection *connection = reply->exchange->connection;
    if (reply->streaming)
        return (!message || send_event(reply, message)) && http_end_body(connection, NULL);
    g_autofree char *body = message ? mcp_line(message) : g_strdup("");
    g_autoptr(HttpHead) head = new_head(reply, status, message ? "application/json" : NULL);
    return head && http_write_message(connection, head, body, strlen(body), NULL) && status < 400;
}

void mcp_http_refuse(const McpExchange *exchange, unsigned status, const char *reason)
{
    finish(&(Reply){ exchange }, status, rpc_error(NULL, RPC_BAD_REQUEST, "%s", reason));
}

static bool header_is(const HttpHead *head, const char *name, const char *wanted)
{
    return wanted && http_header_count(head, name) == 1 &&
           g_str_equal(http_header(head, name), wanted);
}

/* Only the body is ever judged, but whatever routed the request may have believed its headers. */
static const char *find_mismatch(const HttpHead *head, const json_t *request)
{
    const char *method = mcp_text(request, "method");
    if (!header_is(head, VERSION_HEADER, json_string_value(mcp_stated_version(request))))
        return VERSION_HEADER;
    if (!header_is(head, "Mcp-Method", method))
        return "Mcp-Method";
    const char *name = mcp_text(json_object_get(request, "params"), "name");
    g_autofree char *stated = mcp_header_decode(http_header(head, "Mcp-Name"));
    bool named = http_header_count(head, "Mcp-Name") == 1 && g_strcmp0(stated, name) == 0;
    return g_str_equal(method, "tools/call") && !named ? "Mcp-Name" : NULL;
}

static json_t *refuse_headers(const HttpHead *head, const json_t *message)
{
    const json_t *id = rpc_id(message);
    const char *version = http_header(head, VERSION_HEADER);
    bool is_request = id && mcp_text(message, "method");
    if (is_request && json_is_string(mcp_stated_version(message))) {
        const char *wrong = find_mismatch(head, message);
        return wrong ? rpc_error(id, RPC_HEADER_MISMATCH, "%s must match the body", wrong) : NULL;
    }
    if (!version || mcp_is_legacy_version(version))
        return NULL;
    if (!g_str_equal(version, MCP_MODERN_VERSION))
        return rpc_error(id, RPC_BAD_REQUEST, "Unsupported protocol version: %.40s", version);
    return is_request ? rpc_error(id, RPC_BAD_PARAMS, "_meta needs protocolVersion") : NULL;
}

static bool serve_message(Reply *reply, json_t *message)
{
    const McpExchange *exchange = reply->exchange;
    json_t *refusal = refuse_headers(exchange->head, message);
    if (!refusal && !json_array_size(message))
        refusal = mcp_refuse_malformed(message);
    if (refusal)
        return finish(reply, 400, refusal);

    /* A session's ID only keeps one client's cancellations from another's requests. Nothing is
     * stored for it, so it never expires. */
    bool modern = mcp_stated_version(message);
    if (!modern && g_strcmp0(mcp_text(message, "method"), "initialize") == 0)
        reply->new_session = random_hex(SESSION_ID_SIZE);
    const char *session = modern ? NULL : http_header(exchange->head, SESSION_HEADER);
    g_autoptr(McpTask) task = mcp_task_new(exchange->front, session, message);
    json_t *response =
        mcp_task_run(task, &(McpPeer){ send_event, reply, modern ? exchange->fd : -1 });
    if (response)
        return finish(reply, modern && rpc_error_code(response) == RPC_NO_METHOD ? 404 : 200,
                      response);
    bool was_cancelled = rpc_id(message) && mcp_task_waits(task);
    return (!was_cancelled || send_event(reply, NULL)) && finish(reply, 202, NULL);
}

static bool invite_body(const McpExchange *exchange)
{
    g_autoptr(HttpHead) head = http_head_new_response(100);
    return !http_header_has_token(exchange->head, "Expect", "100-continue") ||
           http_write_head(exchange->connection, head, NULL);
}

static bool serve_post(Reply *reply)
{
    const McpExchange *exchange = reply->exchange;
    const char *type = http_header(exchange->head, "Content-Type");
    if (!type || g_ascii_strncasecmp(type, "application/json", strlen("application/json")) != 0)
        return finish(reply, 415, rpc_error(NULL, RPC_BAD_REQUEST, "send application/json"));
    if (!invite_body(exchange))
        return false;

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) body =
        http_read_whole_body(exchange->connection, MCP_MAX_REQUEST_SIZE, &error);
    g_autoptr(json_t) message =
        body ? mcp_parse(reader_of(g_bytes_get_data(body, NULL), g_bytes_get_size(body)), &error)
             : NULL;
    if (!message)
        return finish(reply, error_is(error, "http.too_large") ? 413 : 400,
                      rpc_error(NULL, RPC_NOT_JSON, "%s", error->message));
    return serve_message(reply, message);
}

bool mcp_http_serve(const McpExchange *exchange)
{
    const HttpHead *head = exchange->head;
    Reply reply = { exchange };
    bool usable = false;
    if (g_str_equal(head->method, "POST")) {
        usable = serve_post(&reply);
    } else if (g_str_equal(head->method, "GET") && http_header(head, SESSION_HEADER) &&
               !header_is(head, VERSION_HEADER, MCP_MODERN_VERSION)) {
        if (send_event(&reply, NULL))
            mcp_announce_changes(exchange->front, &(McpPeer){ send_event, &reply, exchange->fd });
    } else {
        mcp_http_refuse(exchange, 405, "POST an MCP message here");
    }
    g_free(reply.new_session);
    return usable && http_keeps_alive(head);
}

/* A page that had its own name resolve to loopback still sends that name. */
static bool is_loopback(Reader authority)
{
    if (!reader_literal(&authority, "127.0.0.1") && !reader_literal(&authority, "localhost") &&
        !reader_literal(&authority, "[::1]"))
        return false;
    if (authority.left && !reader_literal(&authority, ":"))
        return false;
    for (uint8_t digit; reader_u8(&authority, &digit);)
        if (!g_ascii_isdigit(digit))
            return false;
    return true;
}

static bool admits_origin(const HttpHead *head, const char *const *origins)
{
    const char *origin = http_header(head, "Origin");
    if (!origin)
        return true;
    Reader rest = reader_of(origin, strlen(origin));
    return http_header_count(head, "Origin") == 1 &&
           (g_strv_contains(origins, origin) ||
            (reader_literal(&rest, "http://") && is_loopback(rest)));
}

static bool bears(const HttpHead *head, const char *token)
{
    static const char scheme[] = "Bearer ";
    const char *value = http_header(head, "Authorization");
    return value && g_ascii_strncasecmp(value, scheme, strlen(scheme)) == 0 &&
           strlen(value) == strlen(scheme) + strlen(token) &&
           CRYPTO_memcmp(&value[strlen(scheme)], token, strlen(token)) == 0;
}

unsigned mcp_http_judge(const HttpHead *head, const char *token, const char *const *origins,
                        const char **ret_reason)
{
    const char *host = http_header(head, "Host");
    if (!host || !is_loopback(reader_of(host, strlen(host))) || !admits_origin(head, origins)) {
        *ret_reason = "this Host or Origin is not allowed; see `kosa8 mcp serve --help`";
        return 403;
    }
    if (!bears(head, token)) {
        *ret_reason = "send the token that `kosa8 mcp serve` names, as Authorization: Bearer TOKEN";
        return 401;
    }
    *ret_reason = "the endpoint is " MCP_HTTP_PATH;
    return g_str_equal(head->target, MCP_HTTP_PATH) ? 0 : 404;
}
