#include "machine/qmp.h"

#include <errno.h>

#include "base/fd.h"

/* `stop` flushes the disks, which can take a while. */
#define REPLY_TIMEOUT_MS 120000
#define MESSAGE_MAX ((size_t)1 << 20)

struct Qmp {
    int fd;
    GByteArray *input;
    json_int_t last_id;
    bool resumed;
};

static bool fail_connection(GError **error)
{
    if (errno == ETIMEDOUT)
        return fail(error, "machine.timeout", "QEMU does not answer");
    return fail(error, "machine.failed", "QEMU has ended");
}

static json_t *next_message(Qmp *qmp, Deadline deadline, GError **error)
{
    Reader rest = reader_of(qmp->input->data, qmp->input->len), line;
    while (!reader_until(&rest, '\n', &line)) {
        if (qmp->input->len > MESSAGE_MAX)
            return fail_null(error, "machine.failed", "QEMU sent an oversized message");
        uint8_t block[4096];
        errno = 0;
        ssize_t n = fd_read_some(qmp->fd, block, sizeof block, deadline);
        if (n <= 0) {
            fail_connection(error);
            return NULL;
        }
        g_byte_array_append(qmp->input, block, (unsigned)n);
        rest = reader_of(qmp->input->data, qmp->input->len);
    }
    g_autoptr(json_t) message = json_parse(line.at, line.left, NULL);
    g_byte_array_remove_range(qmp->input, 0, (unsigned)line.left + 1);
    if (!message || deadline_left(deadline) == 0)
        return fail_null(error, "machine.failed", "QEMU does not follow its protocol");
    if (g_strcmp0(json_get_string(message, "event"), "RESUME") == 0)
        qmp->resumed = true;
    return g_steal_pointer(&message);
}

static json_t *call(Qmp *qmp, const char *command, json_t *arguments, int passed, GError **error)
{
    g_autoptr(json_t) request =
        json_pack("{ss so* sI}", "execute", command, "arguments", arguments, "id", ++qmp->last_id);
    g_autofree char *text = json_canonical(request);
    Deadline deadline = deadline_in(REPLY_TIMEOUT_MS);
    size_t size = strlen(text);
    ssize_t sent = passed < 0 ? 0 : fd_send(qmp->fd, text, size, passed);
    if (sent < 0 || !fd_write_all(qmp->fd, text + sent, size - (size_t)sent, deadline)) {
        fail_connection(error);
        return NULL;
    }
    for (;;) {
        g_autoptr(json_t) reply = next_message(qmp, deadline, error);
        if (!reply)
            return NULL;
        if (json_get_integer(reply, "id", 0) != qmp->last_id)
            continue;
        json_t *result = json_object_get(reply, "return");
        if (result)
            return json_incref(result);
        const char *reason = json_get_string(json_object_get(reply, "error"), "desc");
        return fail_null(error, "machine.failed", "QEMU refused %s: %.300s", command,
                         reason ? reason : "no reason given");
    }
}

Qmp *qmp_open(int fd, GError **error)
{
    g_autoptr(Qmp) qmp = g_new0(Qmp, 1);
    qmp->fd = fd;
    qmp->input = g_byte_array_new();
    if (!fd_set_nonblocking(fd))
        return fail_errno_null(error, "cannot reach QEMU");
    g_autoptr(json_t) greeting = next_message(qmp, deadline_in(REPLY_TIMEOUT_MS), error);
    return greeting && qmp_run(qmp, "qmp_capabilities", NULL, error) ? g_steal_pointer(&qmp) : NULL;
}

void qmp_free(Qmp *qmp)
{
    if (!qmp)
        return;
    fd_close(&qmp->fd);
    g_byte_array_unref(qmp->input);
    g_free(qmp);
}

bool qmp_run(Qmp *qmp, const char *command, json_t *arguments, GError **error)
{
    g_autoptr(json_t) result = call(qmp, command, arguments, -1, error);
    return result != NULL;
}

bool qmp_add_fd(Qmp *qmp, int set, int fd, GError **error)
{
    g_autoptr(json_t) result = call(qmp, "add-fd", json_pack("{si}", "fdset-id", set), fd, error);
    return result != NULL;
}

void qmp_remove_fds(Qmp *qmp, int set)
{
    qmp_run(qmp, "remove-fd", json_pack("{si}", "fdset-id", set), NULL);
}

bool qmp_name_fd(Qmp *qmp, const char *name, int fd, GError **error)
{
    g_autoptr(json_t) result = call(qmp, "getfd", json_pack("{ss}", "fdname", name), fd, error);
    return result != NULL;
}

bool qmp_await_resume(Qmp *qmp, GError **error)
{
    Deadline deadline = deadline_in(REPLY_TIMEOUT_MS);
    while (!qmp->resumed) {
        g_autoptr(json_t) message = next_message(qmp, deadline, error);
        if (!message)
            return false;
    }
    return true;
}
