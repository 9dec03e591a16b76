#include "daemon/serve.h"

#include <sys/socket.h>

#include "daemon/access/presence.h"
#include "daemon/detail.h"
#include "daemon/metrics.h"
#include "docker/docker.h"
#include "http/api.h"

#define MAX_JSON_BODY_SIZE ((size_t)4 << 20)
/* For a head to arrive, and again for a JSON body. */
#define REQUEST_TIMEOUT_MS 30000
/* The longest pause in a raw body, or in reading an answer. */
#define IDLE_TIMEOUT_MS 300000
#define REFUSAL_TIMEOUT_MS 100

static bool check_protocol(const Route *route, const Request *request, GError **error)
{
    const HttpHead *head = request->head;
    const char *version = http_header(head, API_VERSION_HEADER);
    if (version && !route->any_version && !g_str_equal(version, KOSA8_VERSION))
        return fail(error, "daemon.incompatible",
                    "this is kosa8 %.32s, but the running daemon is " KOSA8_VERSION
                    "\nRun `kosa8 daemon stop`, which suspends every sandbox, and try again.",
                    version);
    if (route->upgrades && !request_wants_description(request) &&
        g_strcmp0(http_upgrade(head), API_STREAM_PROTOCOL) != 0)
        return fail(error, "request.invalid",
                    "this route is a stream\nSend \"Connection: Upgrade\" and "
                    "\"Upgrade: " API_STREAM_PROTOCOL "\".");
    return true;
}

static bool invite_body(Request *request, GError **error)
{
    if (!http_header_has_token(request->head, "Expect", "100-continue"))
        return true;
    g_autoptr(HttpHead) head = http_head_new_response(100);
    return http_write_head(request->connection, head, error);
}

static json_t *read_args(const Route *route, Request *request, const char *query, GError **error)
{
    if (route->raw_body)
        return route_parse_query(query, error);
    request->socket->deadline = deadline_in(REQUEST_TIMEOUT_MS);
    g_autoptr(GBytes) body = http_read_whole_body(request->connection, MAX_JSON_BODY_SIZE, error);
    if (!body)
        return NULL;
    size_t size = g_bytes_get_size(body);
    if (size == 0)
        return route_parse_query(query, error);
    if (*query)
        return fail_null(error, "request.invalid", "a request has a query or a body, not both");
    g_autoptr(json_t) args = json_parse(g_bytes_get_data(body, NULL), size, error);
    if (args && !json_is_object(args))
        return fail_null(error, "request.invalid", "the body must be a JSON object");
    return g_steal_pointer(&args);
}

static json_t *pass_gate(const Gate *gate, const Route *route, Request *request, GError **error)
{
    int64_t began = g_get_monotonic_time();
    json_t *result = gate_permit(gate, route, request, error)
                         ? gate_perform(gate, request->caller, route, request, error)
                         : NULL;
    metrics_count_request(route, detail_status(result, *error), g_get_monotonic_time() - began);
    return result;
}

static json_t *perform(const Service *service, Visitor *visitor, Request *request, GError **error)
{
    g_autoptr(Presence) presence = presence_enter(request, &visitor->peer, error);
    if (!presence) {
        metrics_count(COUNT_UNIDENTIFIED);
        if (error_http_status(*error) == 403)
            gate_note_stranger(&service->gate, &visitor->peer, *error);
        return NULL;
    }
    g_atomic_int_set(&visitor->known, true);
    const char *target = request->head->target;
    g_autofree char *path = g_strndup(target, strcspn(target, "?"));
    const char *query = strchr(target, '?') ? strchr(target, '?') + 1 : "";
    g_autofree char *name = NULL, *item = NULL;
    const Route *route =
        routes_find(service->routes, request->head->method, path, &name, &item, error);
    if (!route || !check_protocol(route, request, error) || !invite_body(request, error))
        return NULL;
    g_autoptr(json_t) args = read_args(route, request, query, error);
    if (!args)
        return NULL;

    if (item && route->operation)
        json_object_set_new(args, route->subject, route_typed_value(item));

    request->socket->deadline = 0;
    request->name = name;
    request->item = item;
    request->args = args;
    json_t *result = pass_gate(&service->gate, route, request, error);
    request->name = request->item = NULL;
    request->args = NULL;
    return result;
}

/* Whether the connection can take another. */
static bool serve_request(const Service *service, Visitor *visitor, HttpConnection *connection,
                          HttpSocket *socket)
{
    Request request = {
        .engine = service->engine, .service = service, .connection = connection, .socket = socket
    };
    g_autoptr(GError) error = NULL;
    socket->idle_ms = IDLE_TIMEOUT_MS;
    socket->deadline = deadline_in(REQUEST_TIMEOUT_MS);
    g_autoptr(HttpHead) head = http_read_request(connection, &error);
    if (error_is(error, "http.closed") || error_is(error, "http.timeout"))
        return false;
    request.head = head;
    g_autoptr(json_t) result = head ? perform(service, visitor, &request, &error) : NULL;

    socket->deadline = 0;
    if (!result) {
        if (head && (request.answered || error_http_status(error) == 500))
            g_message("%s %.200s: %s", head->method, head->target, error->message);
        if (!request.answered)
            request_answer_error(&request, error);
        return false;
    }
    bool sent = request.answered ? http_end_body(connection, NULL)
                                 : request_answer_json(&request, result, NULL);
    return sent && !request.upgraded && http_body_was_read(connection) && http_keeps_alive(head);
}

void service_serve_visitor(const Service *service, Visitor *visitor, int fd)
{
    HttpSocket socket = { .fd = fd };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    while (serve_request(service, visitor, connection, &socket))
        continue;
}

void service_serve(const Service *service, int fd, Face face)
{
    Caller caller;
    g_autoptr(GError) error = NULL;
    if (!gate_identify(&service->gate, fd, &caller, &error) ||
        !gate_admit(&service->gate, &caller, &error) ||
        !presence_count_connection(&caller, &error)) {
        service_refuse(fd, face, error);
        return;
    }
    Delegate delegate = { service, caller };
    ApiClient native = service_client(&delegate);
    if (face == FACE_DOCKER)
        docker_serve(&native, fd);
    else
        service_serve_delegate(&delegate, fd);
    presence_uncount_connection(&caller);
}

void service_serve_delegate(const Delegate *delegate, int fd)
{
    service_serve_visitor(delegate->service, &(Visitor){ delegate->caller }, fd);
}

typedef struct {
    Delegate delegate;
    int fd;
} Errand;

static void *serve_errand(void *data)
{
    g_autofree Errand *errand = data;
    service_serve_delegate(&errand->delegate, errand->fd);
    fd_close(&errand->fd);
    return NULL;
}

static int connect_as_delegate(void *delegate, GError **error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        fail_errno(error, "cannot make a connection within the daemon");
        return -1;
    }
    auto_fd ours = pair[0];
    Errand *errand = g_memdup2(&(Errand){ *(Delegate *)delegate, pair[1] }, sizeof(Errand));
    GThread *thread = g_thread_try_new("errand", serve_errand, errand, NULL);
    if (!thread) {
        fd_close(&errand->fd);
        g_free(errand);
        fail(error, "daemon.busy", "the daemon cannot start another thread\nTry again soon.");
        return -1;
    }
    g_thread_unref(thread);
    return fd_steal(&ours);
}

ApiClient service_client(Delegate *delegate)
{
    return (ApiClient){ .connect = connect_as_delegate, .context = delegate };
}

void service_refuse(int fd, Face face, const GError *reason)
{
    if (face == FACE_DOCKER)
        docker_refuse(fd, reason);
    if (face != FACE_NATIVE)
        return;
    HttpSocket socket = { .fd = fd, .idle_ms = REFUSAL_TIMEOUT_MS };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    Request request = { .connection = connection, .socket = &socket };
    request_answer_error(&request, reason);
}
