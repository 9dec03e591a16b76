#include "machine/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define STATE_SET 0
#define LOAD_TIMEOUT_MS 60000
#define LAST_WORDS_TIMEOUT_MS 200
#define LAST_WORDS_MAX 600

/* Our end and QEMU's. */
typedef struct {
    int ours, theirs;
} SocketPair;

static void socket_pair_clear(SocketPair *pair)
{
    fd_close(&pair->ours);
    fd_close(&pair->theirs);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SocketPair, socket_pair_clear)

static SocketPair socket_pair_new(void)
{
    int ends[2] = { -1, -1 };
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    return (SocketPair){ ends[0], ends[1] };
}

char *qemu_last_words(const Qemu *qemu)
{
    int status = child_wait(qemu->child, deadline_in(LAST_WORDS_TIMEOUT_MS));
    g_autofree char *complaints = child_capture_text(qemu->errors_fd);
    g_autofree char *console = child_capture_text(qemu->console_fd);
    size_t length = strlen(console);
    /* A kernel names its fault first, and ends with registers. */
    const char *fault = strstr(console, "Oops: ");
    const char *excerpt = fault ? fault : console + length - MIN(length, LAST_WORDS_MAX);
    g_autofree char *ending =
        status < 0 ? g_strdup("") : g_strdup_printf("QEMU ended with status %d. ", status);
    g_autofree char *words =
        g_strdup_printf("%s%.*s %.*s", ending, LAST_WORDS_MAX, complaints, LAST_WORDS_MAX, excerpt);
    return text_escape(g_strstrip(g_strdelimit(words, "\r\n", ' ')), -1);
}

bool qemu_explain(const Qemu *qemu, GError **error)
{
    if (!error)
        return false;
    g_autofree char *words = qemu_last_words(qemu);
    g_autofree char *cause = error_cause(*error);
    g_clear_error(error);
    return fail(error, "machine.failed", "the machine did not start: %s\nRun `kosa8 doctor`.",
                *words ? words : cause);
}

static Child *launch(const QemuOptions *options, const CommandLine *line, GError **error)
{
    g_autoptr(Confinement) own = NULL;
    if (options->kernel || options->share)
        own = hypervisor_confine(options->hypervisor, options->share);
    if (options->kernel) {
        confinement_allow_path(own, options->kernel, CONFINE_READ);
        confinement_allow_path(own, options->initramfs, CONFINE_READ);
    }
    ChildOptions child = { .argv = (const char *const *)line->argv->pdata,
                           .fds = (const int *)(void *)line->fds->data,
                           .fd_count = line->fds->len,
                           .confinement = own ? own : options->hypervisor->confinement,
                           .small_pages = true };
    return child_start(&child, error);
}

/* Returns our end of the monitor. QEMU's ends close here, so that its death is seen at once. */
static int spawn(Qemu *qemu, const QemuOptions *options, GError **error)
{
    g_auto(SocketPair) monitor = socket_pair_new();
    g_auto(SocketPair) control = socket_pair_new();
    qemu->console_fd = child_capture_new();
    qemu->errors_fd = child_capture_new();
    if (monitor.ours < 0 || control.ours < 0 || qemu->console_fd < 0 || qemu->errors_fd < 0) {
        fail_errno(error, "cannot start a machine");
        return -1;
    }
    g_autoptr(CommandLine) line =
        command_line_new(options->hypervisor, qemu->console_fd, qemu->errors_fd);
    qemu->blocks = block_graph_new(line, options->image, options->disk, options->shape.disk, error);
    if (!qemu->blocks)
        return -1;
    if (options->kernel)
        command_line_add_kernel(line, options->hypervisor, options->kernel, options->initramfs);
    else
        command_line_add_incoming(line);
    g_autofree char *data_node = block_graph_top_node(qemu->blocks);
    DeviceOptions devices = { .shape = options->shape,
                              .ram_fd = options->ram_fd,
                              .monitor_fd = monitor.theirs,
                              .control_fd = control.theirs,
                              .frames_fd = options->frames_fd,
                              .data_node = data_node,
                              .share = options->share };
    command_line_add_devices(line, options->hypervisor, &devices, options->kernel != NULL);

    qemu->child = launch(options, line, error);
    qemu->control_fd = fd_steal(&control.ours);
    return qemu->child ? fd_steal(&monitor.ours) : -1;
}

Qemu *qemu_start(const QemuOptions *options, GError **error)
{
    g_autoptr(Qemu) qemu = g_new(Qemu, 1);
    *qemu = (Qemu){ .control_fd = -1, .errors_fd = -1, .console_fd = -1, .state_fd = -1 };
    int monitor = spawn(qemu, options, error);
    if (monitor < 0)
        return NULL;
    qemu->qmp = qmp_open(monitor, error);
    return qemu->qmp || qemu_explain(qemu, error) ? g_steal_pointer(&qemu) : NULL;
}

void qemu_free(Qemu *qemu)
{
    if (!qemu)
        return;
    if (qemu->channel)
        channel_close(qemu->channel, "the machine has ended");
    g_clear_pointer(&qemu->channel, channel_unref);
    child_free(qemu->child);
    qmp_free(qemu->qmp);
    block_graph_free(qemu->blocks);
    fd_close(&qemu->control_fd);
    fd_close(&qemu->errors_fd);
    fd_close(&qemu->console_fd);
    fd_close(&qemu->state_fd);
    g_free(qemu);
}

bool qemu_load_state(Qemu *qemu, Layer *state, GError **error)
{
    g_autoptr(GMappedFile) file = layer_map(state, error);
    if (!file)
        return false;
    g_auto(SocketPair) stream = socket_pair_new();
    if (stream.ours < 0)
        return fail_errno(error, "cannot start a machine");
    if (!qmp_name_fd(qemu->qmp, "state", stream.theirs, error))
        return qemu_explain(qemu, error);
    fd_close(&stream.theirs);
    if (!qmp_run(qemu->qmp, "migrate-incoming", json_pack("{ss}", "uri", "fd:state"), error))
        return qemu_explain(qemu, error);
    if (!fd_write_all(stream.ours, g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
                      deadline_in(LOAD_TIMEOUT_MS))) {
        fail_errno(error, "cannot load the machine's state");
        return qemu_explain(qemu, error);
    }
    fd_close(&stream.ours);
    return qmp_await_resume(qemu->qmp, error) || qemu_explain(qemu, error);
}

/* One file serves every save, since a paused QEMU lets go of no descriptor. */
static bool prepare_state_file(Qemu *qemu, GError **error)
{
    if (qemu->state_fd >= 0)
        return lseek(qemu->state_fd, 0, SEEK_SET) == 0 ||
               fail_errno(error, "cannot save the machine's state");
    auto_fd file = memfd_create("kosa8-state", MFD_CLOEXEC);
    auto_fd writable = file < 0 ? -1 : fd_reopen(file, O_WRONLY);
    if (writable < 0)
        return fail_errno(error, "cannot save the machine's state");
    if (!qmp_add_fd(qemu->qmp, STATE_SET, writable, error))
        return false;
    qemu->state_fd = fd_steal(&writable);
    return true;
}

GBytes *qemu_save_state(Qemu *qemu, GError **error)
{
    if (!prepare_state_file(qemu, error))
        return NULL;
    /* It needs no Xen, and is the only command that saves devices without RAM. */
    bool saved = qmp_run(
        qemu->qmp, "xen-save-devices-state",
        json_pack("{ss sb}", "filename", "/dev/fdset/" G_STRINGIFY(STATE_SET), "live", false),
        error);

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", qemu->state_fd);
    size_t size = 0;
    char *bytes = saved ? file_read(path, DEVICE_STATE_MAX, &size, error) : NULL;
    return bytes ? g_bytes_new_take(bytes, size) : NULL;
}

bool qemu_connect(Qemu *qemu, Deadline deadline, GError **error)
{
    qemu->channel = channel_open(fd_steal(&qemu->control_fd), deadline, error);
    return qemu->channel || qemu_explain(qemu, error);
}
