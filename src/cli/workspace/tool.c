#include "cli/workspace/tool.h"

#include "base/text.h"
#include "cli/session.h"

struct Tool {
    Session *session;
    GError *error;
    GThread *watchdog;
    GMutex lock;
    GCond wake;
    bool progressed, done, stalled;
};

static void *watch(void *context)
{
    Tool *tool = context;
    g_mutex_lock(&tool->lock);
    while (!tool->done && !tool->stalled) {
        tool->progressed = false;
        gint64 until = g_get_monotonic_time() + (gint64)TOOL_MAX_SILENCE_S * G_USEC_PER_SEC;
        tool->stalled = !g_cond_wait_until(&tool->wake, &tool->lock, until) && !tool->progressed;
    }
    if (tool->stalled)
        session_cancel(tool->session);
    g_mutex_unlock(&tool->lock);
    return NULL;
}

static void raise_flag(Tool *tool, bool *flag)
{
    g_mutex_lock(&tool->lock);
    *flag = true;
    g_mutex_unlock(&tool->lock);
}

static void stop_watchdog(Tool *tool)
{
    raise_flag(tool, &tool->done);
    g_cond_signal(&tool->wake);
    g_clear_pointer(&tool->watchdog, g_thread_join);
}

Tool *tool_open(const char *sandbox, const char *route, const char *const *args, GError **error)
{
    g_autoptr(json_t) request = json_pack("{s:s, s:[]}", "user", "root", "args");
    for (; args && *args; args++)
        if (json_array_append_new(json_object_get(request, "args"), json_string(*args)) < 0)
            return fail_null(error, "path.invalid",
                             "%s is not UTF-8\nName the folder that holds it instead.", *args);
    return tool_open_with(sandbox, route, request, error);
}

Tool *tool_open_with(const char *sandbox, const char *route, const json_t *request, GError **error)
{
    Session *session = session_open(sandbox, route, request, error);
    if (!session)
        return NULL;
    Tool *tool = g_new0(Tool, 1);
    tool->session = session;
    g_mutex_init(&tool->lock);
    g_cond_init(&tool->wake);
    tool->watchdog = g_thread_new("watchdog", watch, tool);
    return tool;
}

void tool_free(Tool *tool)
{
    if (!tool)
        return;
    stop_watchdog(tool);
    session_free(tool->session);
    g_clear_error(&tool->error);
    g_mutex_clear(&tool->lock);
    g_cond_clear(&tool->wake);
    g_free(tool);
}

bool tool_sink(void *context, const void *bytes, size_t size)
{
    Tool *tool = context;
    raise_flag(tool, &tool->progressed);
    return !tool->error && session_write(tool->session, bytes, size, &tool->error);
}

bool tool_has_failed(const Tool *tool)
{
    return tool->error != NULL;
}

static bool copy_output(Tool *tool, int fd, uint64_t max_size, GError **error)
{
    uint8_t buffer[TREE_BUFFER_SIZE];
    for (uint64_t total = 0;;) {
        ssize_t size = session_read(tool->session, buffer, sizeof buffer, error);
        if (size <= 0)
            return size == 0;
        raise_flag(tool, &tool->progressed);
        total += (uint64_t)size;
        if (total > max_size) {
            g_autofree char *limit = text_format_size(max_size);
            return fail(error, "workspace.too_large",
                        "the sandbox sent more than %s\nDelete or git-ignore the large files in "
                        "it, and fetch those that you need with 'kosa8 cp'.",
                        limit);
        }
        if (!fd_write_all(fd, buffer, (size_t)size, DEADLINE_NEVER))
            return fail_errno(error, "cannot keep what the sandbox sent");
    }
}

bool tool_finish(Tool *tool, int fd, uint64_t max_size, GError **error)
{
    bool ok = !tool->error && session_close_input(tool->session, &tool->error) &&
              copy_output(tool, fd, max_size, &tool->error) &&
              session_succeed(tool->session, &tool->error);
    stop_watchdog(tool);
    if (!ok && tool->stalled)
        return fail(error, "guest.timeout",
                    "the sandbox was silent for %d seconds\nStop and start it, then try again.",
                    TOOL_MAX_SILENCE_S);
    if (!ok)
        g_propagate_error(error, g_steal_pointer(&tool->error));
    return ok;
}
