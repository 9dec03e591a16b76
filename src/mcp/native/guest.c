/* guest.c - the native tools that run something in a sandbox. */
#include <errno.h>

#include "channel/wire/tree.h"
#include "http/api.h"
#include "mcp/native/tool.h"

#define DEFAULT_TIMEOUT_MS 120000
#define MAX_LISTED_CHANGES 2000
#define STATUS_OWN_FAILURE 125

typedef struct {
    ByteQueue output, errors;
    bool truncated;
    json_t *exit;
} Outcome;

static void outcome_clear(Outcome *outcome)
{
    byte_queue_clear(&outcome->output);
    byte_queue_clear(&outcome->errors);
    json_decref(outcome->exit);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

static void keep(Outcome *outcome, ClientFrame frame)
{
    ByteQueue *kept = frame.type == CLIENT_FRAME_STDOUT ? &outcome->output : &outcome->errors;
    size_t size = MIN(frame.payload.left, NATIVE_MAX_OUTPUT - kept->size);
    byte_queue_add(kept, frame.payload.at, size);
    outcome->truncated = outcome->truncated || size < frame.payload.left;
}

/* With `only_start`, it hangs up once there is more output than is kept. */
static bool run(const NativeCall *call, json_t *args, const char *input, bool only_start,
                Outcome *ret, GError **error)
{
    json_object_set_new(args, "stdin", json_boolean(input));
    if (!json_get_integer(args, "timeout_ms", 0) && !json_get_bool(args, "detach"))
        json_object_set_new(args, "timeout_ms", json_integer(DEFAULT_TIMEOUT_MS));
    g_autoptr(McpPipe) pipe =
        mcp_pipe_open(&call->context.api, call->subject, "/exec", args, error);
    if (!pipe)
        return false;
    if (input)
        mcp_pipe_set_input(pipe, reader_of(input, strlen(input)));

    McpPatience patience = { DEADLINE_NEVER, call->context.cancel_fd };
    for (ClientFrame frame; !(only_start && ret->truncated); keep(ret, frame)) {
        if (!mcp_pipe_next(pipe, &patience, &frame, error))
            return false;
        if (frame.type == CLIENT_FRAME_EXIT)
            break;
    }
    ret->exit = json_incref((json_t *)mcp_pipe_exit(pipe));
    return json_get_integer(ret->exit, "status", 0) != STATUS_OWN_FAILURE ||
           !json_object_get(ret->exit, "error") || api_error_from_json(ret->exit, error);
}

static json_t *string_of(const ByteQueue *bytes)
{
    g_autofree char *text = mcp_text_of_bytes(byte_queue_view(bytes));
    return json_string(text);
}

static json_t *exec(const NativeCall *call, bool detach, GError **error)
{
    const char *command = json_get_string(call->arguments, "command");
    if (!command == !json_object_get(call->arguments, "argv"))
        return fail_null(error, "arguments.invalid", "give either command or argv");
    g_autoptr(json_t) args = json_copy((json_t *)call->arguments);
    json_object_del(args, "sandbox");
    json_object_del(args, "command");
    json_object_set_new(args, "detach", json_boolean(detach));
    if (command)
        json_object_set_new(args, "argv", json_pack("[sss]", "sh", "-c", command));

    g_auto(Outcome) outcome = { 0 };
    if (!run(call, args, json_get_string(call->arguments, "stdin"), false, &outcome, error))
        return NULL;
    json_t *report = json_copy(outcome.exit);
    json_object_update_new(report, json_pack("{so so so*}", "stdout", string_of(&outcome.output),
                                             "stderr", string_of(&outcome.errors), "truncated",
                                             outcome.truncated ? json_true() : NULL));
    json_t *result = mcp_result_of_object(report);
    if (json_get_integer(report, "status", 0) != 0)
        json_object_set_new(result, "isError", json_true());
    return result;
}

json_t *native_exec(const NativeCall *call, GError **error)
{
    return exec(call, false, error);
}

json_t *native_exec_detached(const NativeCall *call, GError **error)
{
    return exec(call, true, error);
}

/* An agent's values reach the script as arguments, or "content" as input; never as its text. */
static bool run_script(const NativeCall *call, Outcome *ret, GError **error)
{
    json_t *argv = json_pack("[ssss]", "sh", "-c", call->tool->how, call->tool->name);
    for (const Parameter *parameter = &call->tool->parameters[1]; parameter->name; parameter++) {
        const json_t *value = json_object_get(call->arguments, parameter->name);
        if (json_is_number(value))
            json_array_append_new(argv, json_sprintf("%.0f", json_number_value(value)));
        else if (!g_str_equal(parameter->name, "content"))
            json_array_append_new(argv, json_string(value ? json_string_value(value) : ""));
    }
    g_autoptr(json_t) args = json_pack("{so}", "argv", argv);
    if (!run(call, args, json_get_string(call->arguments, "content"), true, ret, error))
        return false;
    int status = (int)json_get_integer(ret->exit, "status", 0);
    g_autofree char *errors = mcp_text_of_bytes(byte_queue_view(&ret->errors));
    return status == 0 ||
           fail(error, "exec.failed", "status %d: %.2000s", status, g_strstrip(errors));
}

static void add_text(json_t *result, const char *text)
{
    json_array_append_new(json_object_get(result, "content"),
                          json_pack("{ss ss}", "type", "text", "text", text));
}

json_t *native_script(const NativeCall *call, GError **error)
{
    g_auto(Outcome) outcome = { 0 };
    if (!run_script(call, &outcome, error))
        return NULL;
    g_autofree char *text = mcp_text_of_bytes(byte_queue_view(&outcome.output));
    json_t *result = mcp_result_of_text(text, false);
    if (outcome.truncated)
        add_text(result, "kosa8: that is only the start; ask for a narrower path");
    return result;
}

json_t *native_read_file(const NativeCall *call, GError **error)
{
    g_auto(Outcome) outcome = { 0 };
    if (!run_script(call, &outcome, error))
        return NULL;
    Reader bytes = byte_queue_view(&outcome.output);
    const char *start = bytes.left ? (const char *)bytes.at : "", *valid_end;
    bool is_text = g_utf8_validate_len(start, bytes.left, &valid_end);
    size_t size = (size_t)(valid_end - start);
    /* The limit may have cut a character, of at most four bytes. */
    is_text = is_text || (outcome.truncated && bytes.left - size < 4);
    size = is_text ? size : bytes.left;

    g_autofree char *text = is_text ? g_strndup(start, size) : g_base64_encode(bytes.at, size);
    json_t *result = mcp_result_of_text(text, false);
    if (!is_text)
        add_text(result, "kosa8: the file is not UTF-8 text, so that is base64");
    g_autofree char *more =
        g_strdup_printf("kosa8: there is more, from offset %" G_GUINT64_FORMAT,
                        (guint64)json_get_integer(call->arguments, "offset", 0) + size);
    if (outcome.truncated)
        add_text(result, more);
    return result;
}

typedef struct {
    McpPipe *pipe;
    McpPatience patience;
    Reader unread;
    GError **error;
} Source;

static ssize_t read_output(void *context, void *bytes, size_t capacity)
{
    Source *source = context;
    for (ClientFrame frame; !source->unread.left && !mcp_pipe_exit(source->pipe);) {
        errno = EIO;
        if (!mcp_pipe_next(source->pipe, &source->patience, &frame, source->error))
            return -1;
        if (frame.type == CLIENT_FRAME_STDOUT)
            source->unread = frame.payload;
    }
    size_t size = MIN(capacity, source->unread.left);
    return reader_copy(&source->unread, bytes, size) ? (ssize_t)size : -1;
}

json_t *native_changes(const NativeCall *call, GError **error)
{
    g_autoptr(McpPipe) pipe =
        mcp_pipe_open(&call->context.api, call->subject, "/workspace/changes", NULL, error);
    if (!pipe)
        return NULL;
    mcp_pipe_set_input(pipe, (Reader){ 0 });
    g_autoptr(GError) cause = NULL;
    Source source = {
        pipe, { deadline_in(DEFAULT_TIMEOUT_MS), call->context.cancel_fd }, { 0 }, &cause
    };
    g_autofree TreeIn *in = g_new(TreeIn, 1);
    g_autoptr(json_t) changes = json_array();
    TreeEntry entry = { 0 };
    bool read = tree_in_begin(in, read_output, &source);
    while (read && json_array_size(changes) < MAX_LISTED_CHANGES &&
           (read = tree_in_next(in, &entry)) && entry.kind != TREE_END) {
        if (entry.kind != TREE_FILE && entry.kind != TREE_LINK && entry.kind != TREE_GONE)
            continue;
        g_autofree char *path = g_utf8_make_valid(entry.path, -1);
        json_array_append_new(changes, json_pack("{ss ss}", "path", path, "change",
                                                 entry.kind == TREE_GONE ? "deleted" : "written"));
    }
    if (read)
        return mcp_result_of_object(
            json_pack("{sO sb}", "changes", changes, "truncated", entry.kind != TREE_END));
    g_autofree char *words = cause ? error_cause(cause) : mcp_pipe_last_words(pipe);
    return fail_null(error, "workspace.failed",
                     "cannot list the changes (%s)\nOnly a sandbox with a workspace has them.",
                     words);
}
