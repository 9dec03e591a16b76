#include "mcp/native/native.h"

#include "mcp/native/tool.h"

#define DEFAULT_LOG_LINES 200
#define DEFAULT_AUDIT_ENTRIES 50

static json_t *schema_of(const Parameter *parameter)
{
    json_t *schema =
        json_pack("{ss ss}", "type", parameter->type, "description", parameter->description);
    if (g_str_equal(parameter->type, "array"))
        json_object_set_new(schema, "items", json_pack("{ss}", "type", "string"));
    if (g_str_equal(parameter->type, "object"))
        json_object_set_new(schema, "additionalProperties", json_pack("{ss}", "type", "string"));
    if (g_str_equal(parameter->type, "integer"))
        json_object_set_new(schema, "minimum", json_integer(0));
    return schema;
}

static json_t *define(const NativeTool *tool)
{
    json_t *properties = json_object(), *required = json_array();
    for (const Parameter *parameter = tool->parameters; parameter->name; parameter++) {
        json_object_set_new(properties, parameter->name, schema_of(parameter));
        if (parameter->required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb sb sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->effect == ONLY_READS, "destructiveHint",
                     tool->effect == MAY_DESTROY, "openWorldHint", false);
}

static void *define_all(void *unused)
{
    json_t *definitions = json_object();
    for (const NativeTool *tool = native_tools; tool->name; tool++)
        json_object_set_new(definitions, tool->name, define(tool));
    return definitions;
}

const json_t *mcp_native_definitions(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, define_all, NULL);
}

const json_t *mcp_native_definition(const char *name)
{
    return json_object_get(mcp_native_definitions(), name);
}

json_t *mcp_native_call(const NativeContext *context, const char *name, const json_t *arguments,
                        GError **error)
{
    const NativeTool *tool = native_tools;
    while (tool->name && !g_str_equal(tool->name, name))
        tool++;
    if (!tool->name)
        return fail_null(error, "tool.not_found", "there is no tool '%.200s'", name);
    const char *first = tool->parameters[0].name;
    NativeCall call = { tool, *context, arguments,
                        first ? json_get_string(arguments, first) : NULL };
    call.context.api.approval = json_get_string(arguments, "approval");
    return tool->run(&call, error);
}

static json_t *as_result(json_t *reply)
{
    return reply ? mcp_result_of_object(reply) : NULL;
}

json_t *native_request(const NativeCall *call, GError **error)
{
    const NativeTool *tool = call->tool;
    g_autoptr(json_t) args = json_copy((json_t *)call->arguments);
    json_object_del(args, "approval");
    if (strstr(tool->path, "%s"))
        json_object_del(args, tool->parameters[0].name);
    g_autofree char *path = client_path(tool->path, call->subject);
    return as_result(api_call(&call->context.api, tool->how, path, args, error));
}

/* Said outright, so that neither the policy's default nor a snapshot gives it a way out. */
json_t *native_create(const NativeCall *call, GError **error)
{
    g_autoptr(json_t) args = json_copy((json_t *)call->arguments);
    json_object_set_new(args, "network", json_pack("{ss}", "egress", "deny"));
    return as_result(api_call(&call->context.api, "POST", "/v1/sandboxes", args, error));
}

static bool keep_the_end(void *queue, const void *bytes, size_t size, GError **error)
{
    ByteQueue *kept = queue;
    byte_queue_add(kept, bytes, size);
    byte_queue_drop(kept, kept->size - MIN(kept->size, NATIVE_MAX_OUTPUT));
    return true;
}

/* The end of a text whose length `key` bounds. */
static json_t *fetch_end(const NativeCall *call, const char *path, json_t *args, const char *key,
                         int usual, GError **error)
{
    json_object_set_new(args, key, json_integer(json_get_integer(call->arguments, key, usual)));
    ByteQueue kept = { 0 };
    bool fetched =
        api_fetch_stream(&call->context.api, "GET", path, args, keep_the_end, &kept, error);
    g_autofree char *text = mcp_text_of_bytes(byte_queue_view(&kept));
    byte_queue_clear(&kept);
    return fetched ? mcp_result_of_text(text, false) : NULL;
}

json_t *native_logs(const NativeCall *call, GError **error)
{
    g_autofree char *path = client_path("/v1/sandboxes/%s/logs", call->subject);
    g_autoptr(json_t) args = json_object();
    return fetch_end(call, path, args, "tail", DEFAULT_LOG_LINES, error);
}

json_t *native_audit(const NativeCall *call, GError **error)
{
    g_autoptr(json_t) args = json_copy((json_t *)call->arguments);
    return fetch_end(call, "/v1/audit/entries", args, "last", DEFAULT_AUDIT_ENTRIES, error);
}
