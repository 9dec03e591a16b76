#include "http/client.h"

#include "http/api.h"
#include "http/connection.h"

#define MAX_ANSWER_SIZE ((size_t)64 << 20)
#define COPY_SIZE 65536

/* One request and its answer. Work may take any time, and the daemon bounds it, so we do not. */
typedef struct {
    const ApiClient *client;
    HttpSocket socket;
    HttpConnection *connection;
    HttpHead *request, *response;
    GError *send_error; /* kept back, since the daemon may have said why it stopped reading */
} Exchange;

static void exchange_clear(Exchange *exchange)
{
    http_head_free(exchange->request);
    http_head_free(exchange->response);
    g_clear_error(&exchange->send_error);
    if (exchange->connection)
        fd_close(&exchange->socket.fd);
    http_connection_free(exchange->connection);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Exchange, exchange_clear)

char *client_path(const char *format, ...)
{
    GString *path = g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark; (mark = strstr(format, "%s")); format = mark + strlen("%s")) {
        g_string_append_len(path, format, mark - format);
        g_string_append_uri_escaped(path, va_arg(arguments, const char *), NULL, FALSE);
    }
    va_end(arguments);
    return g_string_free(g_string_append(path, format), FALSE);
}

static char *with_query(const char *path, const json_t *args)
{
    GString *target = g_string_new(path);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)args, key, value) {
        g_autofree char *text =
            json_is_string(value) ? g_strdup(json_string_value(value)) : json_canonical(value);
        g_autofree char *pair = client_path("%s=%s", key, text);
        g_string_append_printf(target, "%c%s", strchr(target->str, '?') ? '&' : '?', pair);
    }
    return g_string_free(target, FALSE);
}

static bool add_credentials(HttpHead *request, const ApiClient *client, GError **error)
{
    g_autofree char *bearer = client->token ? g_strconcat("Bearer ", client->token, NULL) : NULL;
    return (!bearer || http_header_add(request, "Authorization", bearer, error)) &&
           (!client->agent || http_header_add(request, API_AGENT_HEADER, client->agent, error)) &&
           (!client->registry_auth ||
            http_header_add(request, API_REGISTRY_AUTH_HEADER, client->registry_auth, error)) &&
           (!client->snapshot_key ||
            http_header_add(request, API_SNAPSHOT_KEY_HEADER, client->snapshot_key, error)) &&
           (!client->approval ||
            http_header_add(request, API_APPROVAL_HEADER, client->approval, error));
}

static bool exchange_open(Exchange *exchange, const char *method, const char *path,
                          const json_t *query, GError **error)
{
    g_autofree char *target = with_query(path, query);
    exchange->request = http_head_new_request(method, target);
    if (!http_header_add(exchange->request, "Host", "kosa8", error) ||
        !http_header_add(exchange->request, API_VERSION_HEADER, KOSA8_VERSION, error) ||
        !add_credentials(exchange->request, exchange->client, error))
        return false;
    exchange->socket.fd = exchange->client->connect(exchange->client->context, error);
    if (exchange->socket.fd < 0)
        return false;
    exchange->connection = http_connection_new(http_socket_transport(&exchange->socket));
    return true;
}

static bool send_bytes(Exchange *exchange, const void *bytes, size_t size, GError **error)
{
    if (http_write_message(exchange->connection, exchange->request, bytes, size,
                           &exchange->send_error) ||
        error_is(exchange->send_error, "http.io"))
        return true;
    g_propagate_error(error, g_steal_pointer(&exchange->send_error));
    return false;
}

static bool send_json(Exchange *exchange, const json_t *args, GError **error)
{
    g_autofree char *body = args ? json_canonical(args) : g_strdup("");
    return http_header_add(exchange->request, "Content-Type", "application/json", error) &&
           send_bytes(exchange, body, strlen(body), error);
}

static bool send_stream(Exchange *exchange, ApiSource *source, void *context, GError **error)
{
    uint8_t part[COPY_SIZE];
    exchange->request->framing = HTTP_BODY_CHUNKED;
    bool sent = http_write_head(exchange->connection, exchange->request, &exchange->send_error);
    for (ssize_t size = 1; sent && size > 0;) {
        size = source(context, part, sizeof part, error);
        if (size < 0)
            return false;
        sent =
            size ? http_write_body(exchange->connection, part, (size_t)size, &exchange->send_error)
                 : http_end_body(exchange->connection, &exchange->send_error);
    }
    return true;
}

static bool fail_lost(const GError *cause, GError **error)
{
    if (error_is(cause, "http.too_large"))
        return fail(error, "daemon.too_large", "%s", cause->message);
    return fail(error, "daemon.lost",
                "the daemon did not finish its answer: %s\nSee " API_LOG_NAME
                " in the folder that `kosa8 daemon status` names.",
                cause->message);
}

static GBytes *receive_bytes(Exchange *exchange, size_t max_size, GError **error)
{
    g_autoptr(GError) cause = NULL;
    GBytes *body = http_read_whole_body(exchange->connection, max_size, &cause);
    if (!body)
        fail_lost(cause, error);
    return body;
}

static json_t *receive_json(Exchange *exchange, GError **error)
{
    g_autoptr(GBytes) body = receive_bytes(exchange, MAX_ANSWER_SIZE, error);
    json_t *result =
        body ? json_parse(g_bytes_get_data(body, NULL), g_bytes_get_size(body), error) : NULL;
    if (!exchange->client->notify)
        return result;
    g_auto(GStrv) notices = json_get_strings(result, "notices");
    for (char **notice = notices; *notice; notice++)
        exchange->client->notify(exchange->client->context, *notice);
    json_object_del(result, "notices");
    return result;
}

/* Any status but `wanted` becomes the daemon's error. */
static bool receive_head(Exchange *exchange, unsigned wanted, GError **error)
{
    g_autoptr(GError) cause = NULL;
    exchange->response =
        http_read_response(exchange->connection, exchange->request->method, &cause);
    if (!exchange->response)
        return fail_lost(cause, error);
    if (!http_header(exchange->response, API_VERSION_HEADER))
        return fail(error, "daemon.unreachable",
                    "what answered is not a kosa8 daemon\nCheck KOSA8_HOST.");
    if (exchange->response->status == wanted)
        return true;
    g_autoptr(json_t) failure = receive_json(exchange, error);
    return failure && api_error_from_json(failure, error);
}

static json_t *receive_result(Exchange *exchange, GError **error)
{
    return receive_head(exchange, 200, error) ? receive_json(exchange, error) : NULL;
}

/* Opens the exchange and sends `args` where the method has them. */
static bool send_args(Exchange *exchange, const char *method, const char *path, const json_t *args,
                      GError **error)
{
    bool in_query = g_str_equal(method, "GET") || g_str_equal(method, "DELETE");
    return exchange_open(exchange, method, path, in_query ? args : NULL, error) &&
           send_json(exchange, in_query ? NULL : args, error);
}

json_t *api_call(const ApiClient *client, const char *method, const char *path, const json_t *args,
                 GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!send_args(&exchange, method, path, args, error))
        return NULL;
    return receive_result(&exchange, error);
}

json_t *api_send_bytes(const ApiClient *client, const char *method, const char *path,
                       const void *bytes, size_t size, GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!exchange_open(&exchange, method, path, NULL, error) ||
        !send_bytes(&exchange, bytes, size, error))
        return NULL;
    return receive_result(&exchange, error);
}

json_t *api_send_stream(const ApiClient *client, const char *method, const char *path,
                        ApiSource *source, void *context, GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!exchange_open(&exchange, method, path, NULL, error) ||
        !send_stream(&exchange, source, context, error))
        return NULL;
    return receive_result(&exchange, error);
}

GBytes *api_fetch_bytes(const ApiClient *client, const char *path, const json_t *args,
                        size_t max_size, GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!send_args(&exchange, "GET", path, args, error) || !receive_head(&exchange, 200, error))
        return NULL;
    return receive_bytes(&exchange, max_size, error);
}

bool api_fetch_stream(const ApiClient *client, const char *method, const char *path,
                      const json_t *args, ApiSink *sink, void *context, GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!send_args(&exchange, method, path, args, error) || !receive_head(&exchange, 200, error))
        return false;
    g_autoptr(GError) cause = NULL;
    uint8_t part[COPY_SIZE];
    ssize_t size;
    while ((size = http_read_body(exchange.connection, part, sizeof part, &cause)) > 0)
        if (!sink(context, part, (size_t)size, error))
            return false;
    return size == 0 || fail_lost(cause, error);
}

static int upgrade(const ApiClient *client, const char *method, const char *path,
                   const json_t *args, GError **error)
{
    g_auto(Exchange) exchange = { client };
    if (!exchange_open(&exchange, method, path, NULL, error) ||
        !http_header_add(exchange.request, "Connection", "Upgrade", error) ||
        !http_header_add(exchange.request, "Upgrade", API_STREAM_PROTOCOL, error) ||
        !send_json(&exchange, args, error) || !receive_head(&exchange, 101, error))
        return -1;
    return fd_steal(&exchange.socket.fd);
}

int api_upgrade(const ApiClient *client, const char *path, const json_t *args, GError **error)
{
    return upgrade(client, "POST", path, args, error);
}

int api_watch(const ApiClient *client, const char *path, const json_t *args, GError **error)
{
    return upgrade(client, "GET", path, args, error);
}
