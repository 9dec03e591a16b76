/* Runs a command on our own standard streams, as ssh does. */
#include "cli/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/session/link.h"
#include "cli/terminal.h"
#include "http/api.h"

/* A command need not heed a signal, so there are ways out that do not depend on it: this many
 * interrupts in quick succession, or one while nobody reads our output. */
#define INSISTENT_COUNT 3
#define INSISTENT_MS 2000

static const int caught[] = {
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGPIPE
};
static int signal_pipe[2] = { -1, -1 };

typedef struct {
    SessionLink link;
    bool tty, raw, reading;
    TerminalSize size;
    ClientFrame output;
    char typed[2]; /* the last two keys */

    int interrupt;
    unsigned interrupt_count;
    Deadline interrupt_expiry;
    int left_by; /* the signal to report, if we leave before the command ends */
} Run;

static void note_signal(int number)
{
    int saved = errno;
    G_GNUC_UNUSED ssize_t written = write(signal_pipe[1], &(uint8_t){ (uint8_t)number }, 1);
    errno = saved;
}

/* Without SA_RESTART, so that a signal gets through while a write of ours is blocked. */
static void catch_signals(struct sigaction *ret_old)
{
    struct sigaction action = { .sa_handler = note_signal };
    for (size_t i = 0; i < G_N_ELEMENTS(caught); i++)
        if (sigaction(caught[i], NULL, &ret_old[i]) == 0 && ret_old[i].sa_handler != SIG_IGN)
            sigaction(caught[i], &action, NULL);
}

static void release_signals(const struct sigaction *old)
{
    for (size_t i = 0; i < G_N_ELEMENTS(caught); i++)
        sigaction(caught[i], &old[i], NULL);
    fd_close(&signal_pipe[0]);
    fd_close(&signal_pipe[1]);
}

static void send_size(Run *run)
{
    TerminalSize size = terminal_size();
    if (!run->tty || (size.rows == run->size.rows && size.columns == run->size.columns))
        return;
    run->size = size;
    client_frame_put_number(&run->link.outbox, CLIENT_FRAME_RESIZE, 4,
                            (uint32_t)size.rows << 16 | size.columns);
}

static void count_interrupt(Run *run, int number)
{
    if (deadline_left(run->interrupt_expiry) == 0)
        run->interrupt_count = 0;
    run->interrupt = number;
    run->interrupt_expiry = deadline_in(INSISTENT_MS);
    if (++run->interrupt_count == INSISTENT_COUNT)
        run->left_by = number;
}

static void take_signals(Run *run)
{
    for (uint8_t number; read(signal_pipe[0], &number, 1) == 1;) {
        if (number == SIGWINCH)
            send_size(run);
        else if (number == SIGHUP || number == SIGPIPE)
            run->left_by = number;
        else
            client_frame_put_number(&run->link.outbox, CLIENT_FRAME_SIGNAL, 1, number);
        if (number == SIGINT || number == SIGQUIT || number == SIGTERM)
            count_interrupt(run, number);
    }
}

/* Enter, "~" and "." hang up, since a raw terminal sends no signals. */
static void watch_for_escape(Run *run, const char *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (run->typed[0] == '\r' && run->typed[1] == '~' && keys[i] == '.')
            run->left_by = SIGHUP;
        run->typed[0] = run->typed[1];
        run->typed[1] = keys[i];
    }
}

static bool read_input(Run *run, GError **error)
{
    char bytes[CLIENT_FRAME_MAX_PAYLOAD];
    ssize_t size = read(STDIN_FILENO, bytes, session_link_room(&run->link));
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    /* EBADF is what nohup leaves us; EIO, a terminal that has gone. */
    if (size < 0 && errno != EBADF && errno != EIO)
        return fail_errno(error, "reading standard input");
    size = MAX(size, 0);
    run->reading = size > 0;
    if (run->raw)
        watch_for_escape(run, bytes, (size_t)size);
    if (!run->left_by)
        session_link_put_input(&run->link, bytes, (size_t)size);
    return true;
}

static bool write_output(Run *run, GError **error)
{
    Reader *bytes = &run->output.payload;
    /* Only so much is sure to fit, and after an interrupt we must not block. */
    size_t limit = run->interrupt ? PIPE_BUF : SIZE_MAX;
    ssize_t size = write(run->output.type, bytes->at, MIN(bytes->left, limit));
    if (size >= 0)
        return reader_skip(bytes, (size_t)size);
    if (errno == EPIPE)
        run->left_by = SIGPIPE;
    return errno == EPIPE || errno == EAGAIN || errno == EINTR ||
           fail_errno(error, "writing the command's output");
}

static bool step(Run *run, GError **error)
{
    G_STATIC_ASSERT(CLIENT_FRAME_STDOUT == STDOUT_FILENO && CLIENT_FRAME_STDERR == STDERR_FILENO);
    SessionLink *link = &run->link;
    session_link_flush(link);
    if (run->output.payload.left == 0 && !session_link_next(link, &run->output, error))
        return false;
    if (link->exit)
        return true;

    bool writing = run->output.payload.left > 0;
    short events = (short)((writing ? 0 : POLLIN) | (link->outbox.size ? POLLOUT : 0));
    struct pollfd fds[] = {
        { signal_pipe[0], POLLIN },
        { run->reading && session_link_room(link) ? STDIN_FILENO : -1, POLLIN },
        { writing ? run->output.type : -1, POLLOUT },
        { events ? link->fd : -1, events },
    };
    int ready = poll(fds, G_N_ELEMENTS(fds), writing && run->interrupt ? INSISTENT_MS : -1);
    if (ready == 0)
        run->left_by = run->interrupt;
    if (ready <= 0)
        return true;
    if (fds[0].revents) {
        take_signals(run);
        return true;
    }
    return (!fds[1].revents || read_input(run, error)) &&
           (!fds[2].revents || write_output(run, error));
}

static bool attend(Run *run, GError **error)
{
    if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(error, "watching for signals");
    struct sigaction old[G_N_ELEMENTS(caught)];
    catch_signals(old);
    send_size(run);
    (void)fflush(stdout);
    run->raw = run->tty && run->reading && terminal_make_raw();

    bool ok = true;
    while (ok && !run->link.exit && !run->left_by)
        ok = step(run, error);

    terminal_restore();
    release_signals(old);
    return ok;
}

static json_t *build_request(const SessionCommand *command, const Run *run, GError **error)
{
    for (size_t i = 0; command->argv[i]; i++)
        if (!g_utf8_validate(command->argv[i], -1, NULL))
            return fail_null(error, "exec.invalid",
                             "the argument '%s' is not UTF-8\nSend such bytes on standard input.",
                             command->argv[i]);
    json_t *env = command->env ? json_deep_copy(command->env) : json_object();
    if (command->tty && terminal_type() && !json_object_get(env, "TERM"))
        json_object_set_new(env, "TERM", json_string(terminal_type()));

    json_t *request = json_pack(
        "{so so ss? ss? sb si si sb sb sI sb ss* sb}", "argv", json_from_strings(command->argv),
        "env", env, "user", command->user, "workdir", command->workdir, "tty", command->tty, "rows",
        run->size.rows, "columns", run->size.columns, "stdin", run->reading, "detach",
        command->detach, "timeout_ms", (json_int_t)command->timeout_ms, "log", command->log,
        "image", command->image, "keep", command->keep);
    return request ? request : fail_null(error, "exec.invalid", "the user or folder is not UTF-8");
}

static bool report(const Run *run, int *ret_status, GError **error)
{
    const json_t *exit = run->link.exit;
    if (!exit) {
        *ret_status = 128 + run->left_by;
        return true;
    }
    if (!session_link_status(&run->link, ret_status, error))
        return false;
    if (json_get_bool(exit, "timed_out"))
        print_notice("the command ran past its timeout, and was killed");
    if (json_object_get(exit, "error")) {
        g_autoptr(GError) cause = NULL;
        api_error_from_json(exit, &cause);
        print_error(cause);
    }
    return true;
}

static bool was_cut_off(const json_t *exit)
{
    return !exit || json_get_bool(exit, "timed_out") ||
           g_strcmp0(json_get_string(json_object_get(exit, "error"), "code"),
                     "sandbox.interrupted") == 0;
}

static bool see_through(Run *run, const char *sandbox, bool kept, int *ret_status, GError **error)
{
    bool ok = attend(run, error);
    if (run->tty && was_cut_off(run->link.exit))
        terminal_reset_modes();
    if (kept && !run->link.exit)
        print_notice("it goes on; `kosa8 attach %s` returns to it", sandbox);
    ok = ok && report(run, ret_status, error);
    session_link_clear(&run->link);
    return ok;
}

bool session_run(const char *sandbox, const SessionCommand *command, int *ret_status,
                 GError **error)
{
    Run run = {
        .tty = command->tty && !command->detach,
        .reading = !command->no_input && !command->detach && !terminal_is_in_background(),
        .size = command->tty ? terminal_size() : (TerminalSize){ 0 },
        .typed = { 0, '\r' },
    };
    g_autoptr(json_t) request = build_request(command, &run, error);
    if (!request || !session_link_open(&run.link, sandbox, "/exec", request, error))
        return false;

    return see_through(&run, sandbox, command->keep && !command->timeout_ms, ret_status, error);
}

static bool open_attachment(Run *run, const char *sandbox, bool tty, GError **error)
{
    *run = (Run){ .tty = tty, .reading = tty, .typed = { 0, '\r' } };
    run->size = tty ? terminal_size() : run->size;
    g_autoptr(json_t) request =
        json_pack("{sb si si}", "tty", tty, "rows", run->size.rows, "columns", run->size.columns);
    return session_link_open(&run->link, sandbox, "/attach", request, error);
}

bool session_attach(const char *sandbox, int *ret_status, GError **error)
{
    Run run;
    bool tty = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !terminal_is_in_background();
    bool opened = open_attachment(&run, sandbox, tty, error);
    if (!opened && error_is(*error, "terminal.conflict")) {
        g_clear_error(error);
        opened = open_attachment(&run, sandbox, false, error);
    }
    if (opened && run.tty)
        print_notice("attached to %s; type Enter, ~ and . to leave it running", sandbox);
    return opened && see_through(&run, sandbox, true, ret_status, error);
}
