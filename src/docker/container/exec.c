/* `docker exec`. What Docker calls an exec instance lives only in this table. */
#include <sys/socket.h>

#include "base/lock.h"
#include "crypto/random.h"
#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/link.h"
#include "docker/values.h"
#include "http/api.h"

/* Past this, the oldest one that is not running is forgotten. */
#define MAX_EXECS 2048
#define MAX_EXEC_SIZE ((size_t)256 << 10)
#define STATUS_FAILED 125

typedef struct {
    char *id, *container;
    json_t *args; /* of the native exec */
    Streams streams;
    bool started, running;
    int status;
    GMutex link_lock; /* held while another thread uses `link` */
    Link *link;
} Exec;

static GMutex lock;
static GQueue execs;

static void exec_clear(void *data)
{
    Exec *exec = data;
    g_free(exec->id);
    g_free(exec->container);
    json_decref(exec->args);
}

static void exec_unref(Exec *exec)
{
    g_atomic_rc_box_release_full(exec, exec_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exec, exec_unref)

static bool remember(Exec *exec, GError **error)
{
    LOCK_SCOPE(&lock);
    for (GList *old = execs.head; old && execs.length >= MAX_EXECS; old = old->next) {
        if (!((Exec *)old->data)->running) {
            exec_unref(old->data);
            g_queue_delete_link(&execs, old);
            break;
        }
    }
    if (execs.length >= MAX_EXECS)
        return fail(error, "exec.busy", "%d commands are running\nWait for some to end.",
                    MAX_EXECS);
    g_queue_push_tail(&execs, g_atomic_rc_box_acquire(exec));
    return true;
}

static Exec *find_exec(const char *id, GError **error)
{
    LOCK_SCOPE(&lock);
    for (GList *each = execs.tail; each; each = each->prev)
        if (g_str_equal(((Exec *)each->data)->id, id))
            return g_atomic_rc_box_acquire(each->data);
    return fail_null(error, "exec.not_found", "No such exec instance: %.100s", id);
}

static void take_size(json_t *args, const json_t *size)
{
    if (value_is_blank(size))
        return;
    json_object_set(args, "rows", json_array_get(size, 0));
    json_object_set(args, "columns", json_array_get(size, 1));
}

bool docker_exec_create(Call *call, GError **error)
{
    static const Option options[] = {
        { "Cmd", "l" },
        { "Env", "l" },
        { "User", "s" },
        { "WorkingDir", "s" },
        { "Tty", "b" },
        { "AttachStdin", "b" },
        { "AttachStdout", "b" },
        { "AttachStderr", "b" },
        { "ConsoleSize", "a" },
        { "DetachKeys", "s" },
        { "Detach", "b" },
        { "Container", "s" },
        { 0 },
    };
    g_autoptr(json_t) wanted = options_accept(call->body, options, "", error);
    g_autoptr(json_t) container = wanted ? container_find(call, call->name, error) : NULL;
    if (!container || !container_check_running(container, error))
        return false;
    if (json_array_size(json_object_get(wanted, "Cmd")) == 0)
        return fail(error, "request.invalid", "the command is empty\nName a program to run.");
    if (json_dumpb(wanted, NULL, 0, JSON_COMPACT) > MAX_EXEC_SIZE)
        return fail(error, "exec.too_large", "the command and its variables are over %zu KiB",
                    MAX_EXEC_SIZE >> 10);

    const json_t *main = container_main(container);
    Streams streams = { json_get_bool(wanted, "AttachStdin"), json_get_bool(wanted, "AttachStdout"),
                        json_get_bool(wanted, "AttachStderr"), json_get_bool(wanted, "Tty") };
    json_t *args = json_pack("{sO ss* ss* sb sb}", "argv", json_object_get(wanted, "Cmd"), "user",
                             text_or(wanted, "User", json_get_string(main, "user")), "workdir",
                             text_or(wanted, "WorkingDir", json_get_string(main, "workdir")), "tty",
                             streams.tty, "stdin", streams.input);
    variables_apply(object_in(args, "env"), json_object_get(wanted, "Env"));
    take_size(args, json_object_get(wanted, "ConsoleSize"));
    g_autoptr(Exec) exec = g_atomic_rc_box_new0(Exec);
    *exec = (Exec){ random_hex(32), container_id(container), args, streams };
    return remember(exec, error) &&
           call_answer(call, 201, json_pack("{ss}", "Id", exec->id), error);
}

static bool claim(Exec *exec, GError **error)
{
    LOCK_SCOPE(&lock);
    if (exec->started)
        return fail(error, "exec.conflict", "exec %s has already been started", exec->id);
    exec->started = exec->running = true;
    return true;
}

static void set_link(Exec *exec, Link *link)
{
    LOCK_SCOPE(&exec->link_lock);
    exec->link = link;
}

static void explain_failure(Call *call, Streams streams, const Link *link, const char *container)
{
    g_autoptr(GError) error = NULL;
    if (json_object_get(link->exit, "error") && !api_error_from_json(link->exit, &error)) {
        g_autofree char *cause = error_cause(error);
        g_autofree char *line = g_strconcat("kosa8: ", cause, streams.tty ? "\r\n" : "\n", NULL);
        (void)!streams_write(call, streams, CLIENT_FRAME_STDERR, reader_of(line, strlen(line)));
    } else if (json_get_integer(link->exit, "status", 0) != 0) {
        g_autoptr(json_t) denied = container_denials(call, container);
        streams_tell_denials(call, streams, denied);
    }
}

/* A detached one is still followed, so that its exit status is known. */
static bool run(Call *call, Exec *exec, Link *link, const char *container, GError **error)
{
    if (!json_get_bool(call->body, "Detach")) {
        if (!call_hijack(call, exec->streams.tty, error))
            return false;
        streams_relay(call, exec->streams, link);
        explain_failure(call, exec->streams, link, container);
        return true;
    }
    g_autoptr(HttpHead) head = call_new_head(200, NULL);
    if (!http_header_add(head, "Connection", "close", error) ||
        !call_answer_with(call, head, "", error))
        return false;
    call->hijacked = true;
    shutdown(call->socket->fd, SHUT_RDWR);
    link->client = -1;
    streams_relay(call, (Streams){ 0 }, link);
    return true;
}

bool docker_exec_start(Call *call, GError **error)
{
    g_autoptr(Exec) exec = find_exec(call->name, error);
    g_autoptr(json_t) container = exec ? container_find(call, exec->container, error) : NULL;
    if (!container || !container_check_running(container, error) || !claim(exec, error))
        return false;
    json_t *args = json_deep_copy(exec->args);
    take_size(args, json_object_get(call->body, "ConsoleSize"));
    if (json_get_bool(call->body, "Detach"))
        json_object_del(args, "stdin");
    g_autoptr(Link) link = link_open(call, "POST", container_name(container), "/exec", args, error);
    set_link(exec, link);
    bool done = link && run(call, exec, link, container_name(container), error);
    set_link(exec, NULL);
    LOCK_SCOPE(&lock);
    exec->running = false;
    exec->status = (int)json_get_integer(link ? link->exit : NULL, "status", STATUS_FAILED);
    return done;
}

bool docker_exec_resize(Call *call, GError **error)
{
    int64_t rows = 0, columns = 0;
    g_autoptr(Exec) exec = find_exec(call->name, error);
    if (!exec || !call_number(call, "h", &rows, error) || !call_number(call, "w", &columns, error))
        return false;
    uint8_t bytes[4];
    Writer size = writer_into(bytes, sizeof bytes);
    writer_number(&size, 2, (uint64_t)CLAMP(rows, 0, UINT16_MAX));
    writer_number(&size, 2, (uint64_t)CLAMP(columns, 0, UINT16_MAX));
    g_mutex_lock(&exec->link_lock);
    bool sent = exec->link && link_post(exec->link, CLIENT_FRAME_RESIZE, bytes, size.size);
    g_mutex_unlock(&exec->link_lock);
    return sent ? call_answer_empty(call, 200, error)
                : fail(error, "exec.conflict", "exec %s is not running", exec->id);
}

static json_t *describe(const Exec *exec)
{
    json_t *arguments = json_deep_copy(json_object_get(exec->args, "argv"));
    json_t *program = json_incref(json_array_get(arguments, 0));
    json_array_remove(arguments, 0);
    LOCK_SCOPE(&lock);
    return json_pack("{ss ss sb so? sb sb sb si s{so so sb sb ss}}", "ID", exec->id, "ContainerID",
                     exec->container, "Running", exec->running, "ExitCode",
                     exec->started && !exec->running ? json_integer(exec->status) : NULL,
                     "OpenStdin", exec->streams.input, "OpenStdout", exec->streams.output,
                     "OpenStderr", exec->streams.errors, "Pid", 0, "ProcessConfig", "entrypoint",
                     program, "arguments", arguments, "tty", exec->streams.tty, "privileged", false,
                     "user", text_or(exec->args, "user", ""));
}

bool docker_exec_inspect(Call *call, GError **error)
{
    g_autoptr(Exec) exec = find_exec(call->name, error);
    return exec && call_answer(call, 200, describe(exec), error);
}
