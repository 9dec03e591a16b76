#include "daemon/mcp.h"

#include <poll.h>
#include <sys/socket.h>

#include "http/api.h"
#include "mcp/gateway/gateway.h"

#define CALL_TIMEOUT_MS (INT64_C(60) * 60 * 1000)
#define WRITE_TIMEOUT_MS 60000
#define STAMP_INTERVAL_MS 500

static int connect_as(const void *service, const Caller *caller, GError **error)
{
    Delegate delegate = { service, *caller };
    ApiClient client = service_client(&delegate);
    return client.connect(client.context, error);
}

bool mcp_start(const Service *service, GError **error)
{
    mcp_open_doors(service);
    return mcp_gateway_open(service->engine, connect_as, service, error);
}

/* Takes `event`. A client that has gone is noticed by the wait for the tool. */
static void send_event(Request *request, json_t *event)
{
    g_autofree char *line = mcp_line(event);
    json_decref(event);
    if (!fd_write_all(request->socket->fd, line, strlen(line), deadline_in(WRITE_TIMEOUT_MS)))
        shutdown(request->socket->fd, SHUT_RDWR);
}

static void send_progress(void *request, json_t *params)
{
    json_t *progress = json_object_get(params, "progress"),
           *total = json_object_get(params, "total");
    if (json_is_number(progress))
        send_event(request, json_pack("{s{sO sO* ss*}}", "progress", "progress", progress, "total",
                                      json_is_number(total) ? total : NULL, "message",
                                      mcp_text(params, "message")));
}

json_t *serve_mcp_call(Request *request, GError **error)
{
    static const Field fields[] = { { "name", FIELD_STRING, true },
                                    { "arguments", FIELD_OBJECT },
                                    { 0 } };
    if (!json_check_fields(request->args, fields, error) || !request_upgrade(request, error))
        return NULL;
    json_t *given = json_object_get(request->args, "arguments");
    g_autoptr(json_t) arguments = json_is_object(given) ? json_incref(given) : json_object();
    McpWait wait = { { deadline_in(CALL_TIMEOUT_MS), request->socket->fd },
                     send_progress,
                     request };
    g_autoptr(json_t) result =
        mcp_call_tool(json_get_string(request->args, "name"), arguments, &wait, error);
    send_event(request, result ? json_pack("{sO}", "result", result) : api_error_to_json(*error));
    if (!result)
        return NULL;
    return json_pack("{ss*}", "error", json_get_bool(result, "isError") ? "tool.failed" : NULL);
}

json_t *serve_mcp_changes(Request *request, GError **error)
{
    if (!request_answer_stream(request, error))
        return NULL;
    do {
        g_autofree char *stamp = mcp_stamp_tools(), *line = g_strconcat(stamp, "\n", NULL);
        if (!http_write_body(request->connection, line, strlen(line), NULL))
            break;
    } while (!fd_wait(request->socket->fd, POLLIN, deadline_in(STAMP_INTERVAL_MS)));
    return json_object();
}
