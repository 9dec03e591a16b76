#include "daemon/images.h"

#include "http/api.h"
#include "sandbox/images/operations.h"
#include "sandbox/shipping/shipping.h"

static bool write_body(void *connection, const void *bytes, size_t size, GError **error)
{
    return http_write_body(connection, bytes, size, error);
}

static ssize_t read_body(void *connection, void *bytes, size_t capacity, GError **error)
{
    return http_read_body(connection, bytes, capacity, error);
}

static bool write_line(void *context, const json_t *value, GError **error)
{
    Request *request = context;
    g_autofree char *text = json_canonical(value);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return (request->answered || request_answer_stream(request, error)) &&
           http_write_body(request->connection, line, strlen(line), error);
}

static Work work_for(Request *request)
{
    Work work = engine_work(request->engine);
    if (json_get_bool(request->args, "progress")) {
        work.progress = write_line;
        work.watcher = request;
    }
    return work;
}

/* After lines of progress, the outcome is one more. */
static json_t *conclude(Request *request, const Work *work, json_t *result, GError **error)
{
    if (!work->progress || (!result && !request->answered))
        return result;
    g_autoptr(json_t) last =
        result ? json_pack("{sO}", "result", result) : api_error_to_json(*error);
    /* The server ends the body of a success. That of a failure is whole too, since it says why. */
    if (!write_line(request, last, NULL) || (!result && !http_end_body(request->connection, NULL)))
        g_message("a caller left before the end of its transfer");
    return result;
}

static json_t *with_registry(Request *request, RegistryOperation *operation, GError **error)
{
    Work work = work_for(request);
    json_t *result = operation(request->engine, &work, request->args,
                               http_header(request->head, API_REGISTRY_AUTH_HEADER), error);
    return conclude(request, &work, result, error);
}

static json_t *with_shipment(Request *request, ShippingOperation *operation, GError **error)
{
    Work work = work_for(request);
    Shipment shipment = { request->name, request->args,
                          http_header(request->head, API_REGISTRY_AUTH_HEADER),
                          http_header(request->head, API_SNAPSHOT_KEY_HEADER) };
    return conclude(request, &work, operation(request->engine, &work, &shipment, error), error);
}

json_t *serve_snapshot_push(Request *request, GError **error)
{
    return with_shipment(request, snapshot_push, error);
}

json_t *serve_snapshot_pull(Request *request, GError **error)
{
    return with_shipment(request, snapshot_pull, error);
}

json_t *serve_pull(Request *request, GError **error)
{
    return with_registry(request, image_pull, error);
}

json_t *serve_push(Request *request, GError **error)
{
    return with_registry(request, image_push, error);
}

json_t *serve_login(Request *request, GError **error)
{
    return with_registry(request, image_login, error);
}

json_t *serve_load(Request *request, GError **error)
{
    return image_load(request->engine, request->args, read_body, request->connection, error);
}

json_t *serve_image_import(Request *request, GError **error)
{
    return image_import(request->engine, request->args, read_body, request->connection, error);
}

json_t *serve_save(Request *request, GError **error)
{
    g_autoptr(Saving) saving = image_prepare_save(request->engine, request->args, error);
    return saving && request_answer_stream(request, error) &&
                   saving_write(saving, write_body, request->connection, error)
               ? json_object()
               : NULL;
}
