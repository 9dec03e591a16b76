#include "docker/call.h"

#include "docker/values.h"

#define MAX_QUERY_PARAMETERS 1024
/* A person may be reading a stream through a pager. */
#define STREAM_IDLE_MS (INT64_C(24) * 3600 * 1000)
#define API_WITH_MULTIPLEXED_TYPE 42

static char *decode(const char *text, size_t length, bool in_query)
{
    g_autofree char *copy = g_strndup(text, length);
    g_autofree char *decoded =
        g_uri_unescape_string(in_query ? g_strdelimit(copy, "+", ' ') : copy, NULL);
    return decoded && g_utf8_validate(decoded, -1, NULL) ? g_steal_pointer(&decoded) : NULL;
}

static json_t *parse_query(const char *text)
{
    g_autoptr(json_t) query = json_object();
    g_auto(GStrv) pairs = g_strsplit(text, "&", -1);
    if (g_strv_length(pairs) > MAX_QUERY_PARAMETERS)
        return NULL;
    for (char **pair = pairs; *pair; pair++) {
        size_t length = strcspn(*pair, "=");
        const char *rest = *pair + length + ((*pair)[length] == '=');
        g_autofree char *key = decode(*pair, length, true),
                        *value = decode(rest, strlen(rest), true);
        if (!key || !value)
            return NULL;
        json_array_append_new(array_in(query, key), json_string(value));
    }
    return g_steal_pointer(&query);
}

static bool take_version(const char **target, unsigned *ret, GError **error)
{
    *ret = DOCKER_API_NEWEST;
    if (!g_str_has_prefix(*target, "/v") || !g_ascii_isdigit((*target)[2]))
        return true;
    g_autofree char *asked = g_strndup(*target + 2, strcspn(*target + 2, "/"));
    guint64 minor;
    if (!g_str_has_prefix(asked, "1.") ||
        !g_ascii_string_to_unsigned(asked + 2, 10, DOCKER_API_OLDEST, DOCKER_API_NEWEST, &minor,
                                    NULL))
        return fail(error, "version.invalid",
                    "API version %.16s is not served: the versions are 1.%d to 1.%d\n"
                    "Unset DOCKER_API_VERSION, so that the client negotiates one.",
                    asked, DOCKER_API_OLDEST, DOCKER_API_NEWEST);
    *ret = (unsigned)minor;
    *target += 2 + strlen(asked);
    return true;
}

bool call_parse_target(const char *target, unsigned *ret_version, char **ret_path,
                       json_t **ret_query, GError **error)
{
    if (!take_version(&target, ret_version, error))
        return false;
    size_t length = strcspn(target, "?");
    g_autofree char *path = decode(target, length, false);
    g_autoptr(json_t) query = parse_query(target[length] ? target + length + 1 : "");
    if (!path || !query)
        return fail(error, "request.invalid",
                    "the URL is not UTF-8, or has more than %d parameters", MAX_QUERY_PARAMETERS);
    *ret_path = g_steal_pointer(&path);
    *ret_query = g_steal_pointer(&query);
    return true;
}

const char *call_text(const Call *call, const char *key)
{
    const char *text = json_string_value(json_array_get(json_object_get(call->query, key), 0));
    return text && *text ? text : NULL;
}

bool call_flag(const Call *call, const char *key)
{
    static const char *const noes[] = { "0", "no", "false", "none", "null", "[]", "{}" };
    const char *text = call_text(call, key);
    for (size_t i = 0; text && i < G_N_ELEMENTS(noes); i++)
        if (g_ascii_strcasecmp(text, noes[i]) == 0)
            return false;
    return text != NULL;
}

bool call_number(const Call *call, const char *key, int64_t *ret, GError **error)
{
    const char *text = call_text(call, key);
    return !text || g_ascii_string_to_signed(text, 10, INT64_MIN / 2, INT64_MAX / 2, ret, NULL) ||
           fail(error, "request.invalid", "'%s' must be a whole number, not '%.40s'", key, text);
}

bool call_time(const Call *call, const char *key, int64_t *ret_us, GError **error)
{
    const char *text = call_text(call, key);
    return !text || time_parse(text, ret_us, error);
}

json_t *call_json(const Call *call, const char *key, GError **error)
{
    const char *text = call_text(call, key);
    json_t *value =
        text && !g_str_equal(text, "null") ? json_parse(text, strlen(text), error) : json_object();
    if (!value)
        g_prefix_error(error, "in '%s': ", key);
    return value;
}

bool call_refuse(const Call *call, const char *const *keys, GError **error)
{
    for (; *keys; keys++)
        if (call_flag(call, *keys))
            return fail_unsupported(*keys, NULL, error);
    return true;
}

HttpHead *call_new_head(unsigned status, const char *type)
{
    HttpHead *head = http_head_new_response(status);
    const char *const headers[][2] = {
        { "Api-Version", "1." G_STRINGIFY(DOCKER_API_NEWEST) },
        { "Server", "kosa8/" KOSA8_VERSION },
        { "Ostype", "linux" },
        { "Docker-Experimental", "false" },
        { "Builder-Version", "1" },
        { "Swarm", "inactive" },
        { "Content-Type", type },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(headers) && headers[i][1]; i++)
        if (!http_header_add(head, headers[i][0], headers[i][1], NULL))
            break;
    return head;
}

bool call_answer_with(Call *call, HttpHead *head, const char *text, GError **error)
{
    call->answered = true;
    if (head->status == 204 || head->status == 304) {
        head->body_omitted = head->status == 304;
        return http_write_head(call->connection, head, error);
    }
    bool headless = call->head && g_str_equal(call->head->method, "HEAD");
    return http_write_message(call->connection, head, text, headless ? 0 : strlen(text), error);
}

bool call_answer(Call *call, unsigned status, json_t *body, GError **error)
{
    g_autoptr(json_t) owned = body;
    if (!body)
        return false;
    g_autofree char *text = json_canonical(body), *line = g_strconcat(text, "\n", NULL);
    g_autoptr(HttpHead) head = call_new_head(status, "application/json");
    return (status < 400 || http_header_add(head, "Connection", "close", error)) &&
           call_answer_with(call, head, line, error);
}

bool call_answer_empty(Call *call, unsigned status, GError **error)
{
    g_autoptr(HttpHead) head = call_new_head(status, NULL);
    return call_answer_with(call, head, "", error);
}

bool call_answer_done(Call *call, json_t *result, GError **error)
{
    g_autoptr(json_t) owned = result;
    return owned && call_answer_empty(call, 204, error);
}

void call_answer_error(Call *call, const GError *failure)
{
    g_autofree char *text = describe_error(failure);
    g_autoptr(GError) ignored = NULL;
    unsigned status = (unsigned)error_http_status(failure);
    if (!call->answered)
        (void)!call_answer(call, status, json_pack("{ss}", "message", text), &ignored);
    else if (call->progress)
        (void)!(call_send(call,
                          json_pack("{ss s{ss}}", "error", text, "errorDetail", "message", text),
                          NULL) &&
                http_end_body(call->connection, NULL));
}

bool call_stream_with(Call *call, HttpHead *head, GError **error)
{
    call->answered = call->streaming = true;
    call->socket->idle_ms = STREAM_IDLE_MS;
    head->framing = HTTP_BODY_CHUNKED;
    return http_write_head(call->connection, head, error);
}

bool call_stream(Call *call, const char *type, GError **error)
{
    g_autoptr(HttpHead) head = call->answered ? NULL : call_new_head(200, type);
    return !head || call_stream_with(call, head, error);
}

const char *call_output_type(const Call *call, bool tty)
{
    return tty || call->version < API_WITH_MULTIPLEXED_TYPE
               ? "application/vnd.docker.raw-stream"
               : "application/vnd.docker.multiplexed-stream";
}

bool call_hijack(Call *call, bool tty, GError **error)
{
    bool upgrade = http_header(call->head, "Upgrade") != NULL;
    g_autoptr(HttpHead) head = call_new_head(upgrade ? 101 : 200, call_output_type(call, tty));
    head->framing = upgrade ? HTTP_BODY_NONE : HTTP_BODY_UNTIL_CLOSE;
    call->answered = call->hijacked = true;
    call->socket->idle_ms = 0;
    return (!upgrade || (http_header_add(head, "Connection", "Upgrade", error) &&
                         http_header_add(head, "Upgrade", "tcp", error))) &&
           http_write_head(call->connection, head, error);
}

bool call_write(void *context, const void *bytes, size_t size, GError **error)
{
    const Call *call = context;
    if (!call->hijacked)
        return http_write_body(call->connection, bytes, size, error);
    return fd_write_all(call->socket->fd, bytes, size, deadline_in(STREAM_IDLE_MS)) ||
           fail(error, "http.io", "the client has gone");
}

ssize_t call_read_body(void *call, void *bytes, size_t capacity, GError **error)
{
    return http_read_body(((Call *)call)->connection, bytes, capacity, error);
}

bool call_send(Call *call, json_t *message, GError **error)
{
    g_autoptr(json_t) owned = message;
    g_autofree char *text = json_canonical(message), *line = g_strconcat(text, "\n", NULL);
    return call_stream(call, "application/json", error) &&
           call_write(call, line, strlen(line), error);
}

bool call_report(Call *call, json_t *message, GError **error)
{
    call->progress = true;
    return call_send(call, message, error);
}

json_t *call_native(const Call *call, const char *method, const char *format, const char *name,
                    json_t *args, GError **error)
{
    g_autoptr(json_t) owned = args;
    g_autofree char *path = client_path(format, name);
    return api_call(&call->api, method, path, owned, error);
}

json_t *call_native_list(const Call *call, const char *path, const char *key, GError **error)
{
    g_autoptr(json_t) result = api_call(&call->api, "GET", path, NULL, error);
    return result ? json_incref(array_in(result, key)) : NULL;
}

bool call_prune(const Call *call, const char *format, const char *name, bool *ret_removed,
                GError **error)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) result = call_native(call, "DELETE", format, name, NULL, &problem);
    *ret_removed = result != NULL;
    if (result || error_http_status(problem) == 404 || error_http_status(problem) == 409)
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}
