#include "daemon/handlers.h"

#include "sandbox/archive.h"
#include "sandbox/exec.h"
#include "sandbox/output.h"
#include "sandbox/workspace/baseline.h"
#include "sandbox/workspace/sowing.h"

#define LOG_PART_SIZE 65536

static bool takes_no_args(const Request *request, GError **error)
{
    return json_check_fields(request->args, (const Field[]){ { 0 } }, error);
}

json_t *serve_exec(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox)
        return NULL;
    g_autoptr(Exec) exec = request->subject
                               ? exec_start_tool(sandbox, request->subject, request->args, error)
                               : exec_start(sandbox, request->args, error);
    if (!exec || !request_upgrade(request, error))
        return NULL;
    json_t *result = exec_relay(exec, request->socket->fd);
    /* A command's status is its own affair, but a tool's says whether the action was done. */
    if (request->subject && json_get_integer(result, "status", 0) != 0 &&
        !json_get_string(result, "error"))
        json_object_set_new(result, "error", json_string("exec.failed"));
    return result;
}

json_t *serve_attach(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    g_autoptr(Exec) exec = sandbox ? exec_attach(sandbox, request->args, error) : NULL;
    return exec && request_upgrade(request, error) ? exec_relay(exec, request->socket->fd) : NULL;
}

json_t *serve_apply(Request *request, GError **error)
{
    /* It is there for the intent, which the gate has logged. */
    json_object_del(request->args, "change");
    return serve_exec(request, error);
}

json_t *serve_logs(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    g_autoptr(OutputReader) reader = sandbox ? output_open(sandbox, request->args, error) : NULL;
    if (!reader || !request_answer_stream(request, error))
        return NULL;
    uint8_t part[LOG_PART_SIZE];
    ssize_t size;
    while ((size = output_read(reader, part, sizeof part, request->socket->fd, error)) > 0)
        if (!http_write_body(request->connection, part, (size_t)size, error))
            return NULL;
    return size == 0 ? json_object() : NULL;
}

static bool write_archive(void *connection, const void *bytes, size_t size, GError **error)
{
    return http_write_body(connection, bytes, size, error);
}

static ssize_t read_archive(void *connection, void *bytes, size_t capacity, GError **error)
{
    return http_read_body(connection, bytes, capacity, error);
}

json_t *serve_export(Request *request, GError **error)
{
    if (!takes_no_args(request, error))
        return NULL;
    g_autoptr(SnapshotExport) export = snapshot_export_new(request->engine, request->name, error);
    if (!export || !request_answer_stream(request, error) ||
        !snapshot_export_write(export, write_archive, request->connection, error))
        return NULL;
    return json_pack("{s:I}", "size", (json_int_t)snapshot_export_size(export));
}

json_t *serve_import(Request *request, GError **error)
{
    if (!takes_no_args(request, error))
        return NULL;
    return snapshot_import(request->engine, request->name, read_archive, request->connection,
                           error);
}

json_t *serve_seed(Request *request, GError **error)
{
    return takes_no_args(request, error) ? sowing_receive(request->engine, request->name,
                                                          read_archive, request->connection, error)
                                         : NULL;
}

json_t *serve_record(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox || !takes_no_args(request, error))
        return NULL;
    g_autoptr(GBytes) record = workspace_record_read(sandbox, request->subject, error);
    if (!record || !request_answer_bytes(request, g_bytes_get_data(record, NULL),
                                         g_bytes_get_size(record), error))
        return NULL;
    return json_object();
}

json_t *serve_new_record(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox || !takes_no_args(request, error))
        return NULL;
    g_autoptr(GBytes) record =
        http_read_whole_body(request->connection, WORKSPACE_RECORD_MAX_SIZE, error);
    if (!record ||
        !workspace_record_write(sandbox, request->subject, g_bytes_get_data(record, NULL),
                                g_bytes_get_size(record), error))
        return NULL;
    return json_pack("{s:I}", "size", (json_int_t)g_bytes_get_size(record));
}
