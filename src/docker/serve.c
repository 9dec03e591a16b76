/* The table of endpoints, and the requests on one connection. Nothing is decided or logged here:
 * each endpoint makes native calls, which pass the gate. */
#include "crypto/digest.h"
#include "docker/docker.h"
#include "docker/endpoints.h"
#include "http/api.h"

#define MAX_JSON_BODY_SIZE ((size_t)4 << 20)
/* For a JSON body to arrive. */
#define BODY_TIMEOUT_MS 30000
/* The longest pause between requests, in a raw body, or in reading an answer. */
#define IDLE_TIMEOUT_MS 300000
#define REFUSAL_TIMEOUT_MS 100

typedef struct {
    const char *method;
    const char *path; /* a * stands for a name, which may hold slashes */
    Endpoint *endpoint;
    bool raw_body;
} DockerRoute;

static const DockerRoute routes[] = {
    { "GET", "/_ping", docker_ping },
    { "HEAD", "/_ping", docker_ping },
    { "GET", "/version", docker_version },
    { "GET", "/info", docker_info },
    { "GET", "/system/df", docker_disk_usage },
    { "GET", "/events", docker_events },
    { "POST", "/auth", docker_login },

    { "GET", "/containers/json", docker_container_list },
    { "POST", "/containers/create", docker_container_create },
    { "POST", "/containers/prune", docker_container_prune },
    { "GET", "/containers/*/json", docker_container_inspect },
    { "POST", "/containers/*/start", docker_container_start },
    { "POST", "/containers/*/stop", docker_container_stop },
    { "POST", "/containers/*/restart", docker_container_restart },
    { "POST", "/containers/*/kill", docker_container_kill },
    { "POST", "/containers/*/pause", docker_container_pause },
    { "POST", "/containers/*/unpause", docker_container_unpause },
    { "POST", "/containers/*/rename", docker_container_rename },
    { "POST", "/containers/*/update", docker_container_update },
    { "POST", "/containers/*/resize", docker_container_resize },
    { "POST", "/containers/*/wait", docker_container_wait },
    { "POST", "/containers/*/attach", docker_container_attach },
    { "GET", "/containers/*/logs", docker_container_logs },
    { "GET", "/containers/*/top", docker_container_top },
    { "GET", "/containers/*/stats", docker_container_stats },
    { "GET", "/containers/*/changes", docker_container_changes },
    { "GET", "/containers/*/export", docker_container_export },
    { "HEAD", "/containers/*/archive", docker_archive_read },
    { "GET", "/containers/*/archive", docker_archive_read },
    { "PUT", "/containers/*/archive", docker_archive_write, .raw_body = true },
    { "DELETE", "/containers/*", docker_container_remove },
    { "POST", "/containers/*/exec", docker_exec_create },
    { "POST", "/exec/*/start", docker_exec_start },
    { "POST", "/exec/*/resize", docker_exec_resize },
    { "GET", "/exec/*/json", docker_exec_inspect },

    { "GET", "/images/json", docker_image_list },
    { "GET", "/images/get", docker_image_save },
    { "POST", "/images/create", docker_image_create, .raw_body = true },
    { "POST", "/images/load", docker_image_load, .raw_body = true },
    { "POST", "/images/prune", docker_image_prune },
    { "GET", "/images/*/json", docker_image_inspect },
    { "GET", "/images/*/history", docker_image_history },
    { "GET", "/images/*/get", docker_image_save },
    { "POST", "/images/*/tag", docker_image_tag },
    { "POST", "/images/*/push", docker_image_push },
    { "DELETE", "/images/*", docker_image_remove },
    { "POST", "/commit", docker_image_commit },
    { "POST", "/build", docker_build, .raw_body = true },
    { "POST", "/build/prune", docker_build_prune },

    { "GET", "/volumes", docker_volume_list },
    { "POST", "/volumes/create", docker_volume_create },
    { "POST", "/volumes/prune", docker_volume_prune },
    { "GET", "/volumes/*", docker_volume_inspect },
    { "DELETE", "/volumes/*", docker_volume_remove },

    { "GET", "/networks", docker_network_list },
    { "GET", "/networks/", docker_network_list },
    { "POST", "/networks/create", docker_network_create },
    { "POST", "/networks/prune", docker_network_prune },
    { "GET", "/networks/*", docker_network_inspect },
    { "POST", "/networks/*/connect", docker_network_connect },
    { "POST", "/networks/*/disconnect", docker_network_disconnect },
    { "DELETE", "/networks/*", docker_network_remove },
};

static const DockerRoute *find_route(const char *method, const char *path, char **ret_name,
                                     GError **error)
{
    for (const DockerRoute *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
        const char *star = strchr(route->path, '*');
        if (!g_str_equal(method, route->method))
            continue;
        if (!star && g_str_equal(path, route->path))
            return route;
        if (star && strlen(path) >= strlen(route->path) &&
            strncmp(path, route->path, (size_t)(star - route->path)) == 0 &&
            g_str_has_suffix(path, star + 1)) {
            *ret_name =
                g_strndup(path + (star - route->path), strlen(path) - strlen(route->path) + 1);
            return route;
        }
    }
    return fail_null(error, "route.not_found",
                     "kosa8 does not serve %s %.100s\nIt has no Swarm, plugins or BuildKit. "
                     "docs/docker.md lists what works.",
                     method, path);
}

static json_t *read_json(Call *call, GError **error)
{
    call->socket->deadline = deadline_in(BODY_TIMEOUT_MS);
    g_autoptr(GBytes) body = http_read_whole_body(call->connection, MAX_JSON_BODY_SIZE, error);
    call->socket->deadline = 0;
    if (!body)
        return NULL;
    Reader text = reader_of(g_bytes_get_data(body, NULL), g_bytes_get_size(body));
    if (text.left == 0 || reader_equals(text, "null") || reader_equals(text, "null\n"))
        return json_object();
    g_autoptr(json_t) value = json_parse(text.at, text.left, error);
    if (value && !json_is_object(value))
        return fail_null(error, "request.invalid", "the body must be a JSON object");
    return g_steal_pointer(&value);
}

static bool take_credentials(Call *call, GError **error)
{
    const char *authorization = http_header(call->head, "Authorization");
    call->api.approval = http_header(call->head, API_APPROVAL_HEADER);
    if (call->api.approval && !digest_is_hex(call->api.approval))
        return fail(error, "approval.invalid",
                    API_APPROVAL_HEADER " is not an approval's ID\n"
                                        "Give the one that `kosa8 approval submit` printed.");
    if (authorization && !g_str_has_prefix(authorization, "Bearer "))
        return fail(error, "token.invalid", "Authorization must be \"Bearer TOKEN\"");
    call->api.token = authorization ? authorization + strlen("Bearer ") : NULL;
    return true;
}

static bool perform(Call *call, GError **error)
{
    g_autofree char *path = NULL, *name = NULL;
    g_autoptr(json_t) query = NULL;
    if (!call_parse_target(call->head->target, &call->version, &path, &query, error))
        return false;
    const DockerRoute *route = find_route(call->head->method, path, &name, error);
    if (!route || !take_credentials(call, error))
        return false;
    if (http_header_has_token(call->head, "Expect", "100-continue")) {
        g_autoptr(HttpHead) invitation = http_head_new_response(100);
        if (!http_write_head(call->connection, invitation, error))
            return false;
    }
    g_autoptr(json_t) body = route->raw_body ? NULL : read_json(call, error);
    call->name = name;
    call->query = query;
    call->body = body;
    bool done = (route->raw_body || body) && route->endpoint(call, error);
    if (!done && !*error)
        fail(error, "internal.failed", "%s %s failed without saying why", route->method,
             route->path);
    return done;
}

/* A client that is still sending would see a reset, and not the answer. */
static void discard_body(Call *call)
{
    uint8_t dropped[16384];
    call->socket->deadline = deadline_in(BODY_TIMEOUT_MS);
    while (!http_body_was_read(call->connection) &&
           http_read_body(call->connection, dropped, sizeof dropped, NULL) > 0)
        continue;
    call->socket->deadline = 0;
}

/* Whether the connection can take another. */
static bool serve_request(Call call)
{
    g_autoptr(GError) error = NULL;
    call.socket->idle_ms = IDLE_TIMEOUT_MS;
    g_autoptr(HttpHead) head = http_read_request(call.connection, &error);
    if (error_is(error, "http.closed") || error_is(error, "http.timeout"))
        return false;
    call.head = head;
    bool done = head && perform(&call, &error);
    if (head && !call.hijacked && !g_str_has_prefix(error ? error_code(error) : "", "http."))
        discard_body(&call);
    if (!done)
        call_answer_error(&call, error);
    return done && !call.hijacked && (!call.streaming || http_end_body(call.connection, NULL)) &&
           http_body_was_read(call.connection) && http_keeps_alive(head);
}

void docker_serve(const ApiClient *native, int fd)
{
    HttpSocket socket = { .fd = fd };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    while (serve_request((Call){ *native, connection, &socket }))
        continue;
}

void docker_refuse(int fd, const GError *reason)
{
    HttpSocket socket = { .fd = fd, .idle_ms = REFUSAL_TIMEOUT_MS };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    call_answer_error(&(Call){ .connection = connection, .socket = &socket }, reason);
}
