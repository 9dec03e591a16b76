#include "sandbox/network/helpers.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/paths.h"
#include "egress/control.h"
#include "egress/lan.h"
#include "egress/link.h"

#define LAST_REPORTS_MS 200
#define EXIT_MS 2000

struct NetworkHelpers {
    Child *net, *broker;
    int control, lan;
    NetworkJournal *journal;
    GThread *listener;
    uint32_t asked;
    int rules_line;
    Desk *desk;
    GThread *desk_thread;

    GMutex lock;
    GCond changed;
    uint32_t answered;
    bool lost, ending;
};

static bool make_pair(int type, int *ret_one, int *ret_other, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot connect the network helpers");
    *ret_one = ends[0];
    *ret_other = ends[1];
    return true;
}

/* They get no environment, since the daemon's may hold whatever its first caller's did. */
static Child *start_helper(const char *name, int third, int fourth, int fifth, GError **error)
{
    G_STATIC_ASSERT(NET_FRAMES_FD == 3 && NET_LINK_FD == 4 && NET_LAN_FD == 5);
    G_STATIC_ASSERT(BROKER_CONTROL_FD == 3 && BROKER_LINK_FD == 4 && BROKER_RULES_FD == 5);
    g_autofree char *program = paths_program(name);
    const char *argv[] = { program, NULL };
    int fds[] = { -1, -1, -1, third, fourth, fifth };
    return child_start(&(ChildOptions){ .argv = argv, .fds = fds, .fd_count = G_N_ELEMENTS(fds) },
                       error);
}

NetworkHelpers *network_helpers_start(int *ret_frames_fd, GError **error)
{
    g_autoptr(NetworkHelpers) helpers = g_new0(NetworkHelpers, 1);
    helpers->control = helpers->rules_line = helpers->lan = -1;
    g_mutex_init(&helpers->lock);
    g_cond_init(&helpers->changed);

    auto_fd qemu_frames = -1;
    auto_fd net_frames = -1;
    auto_fd net_link = -1;
    auto_fd net_lan = -1;
    auto_fd broker_link = -1;
    auto_fd broker_control = -1;
    auto_fd broker_rules = -1;
    if (!make_pair(SOCK_STREAM, &qemu_frames, &net_frames, error) ||
        !make_pair(SOCK_SEQPACKET, &net_link, &broker_link, error) ||
        !make_pair(SOCK_STREAM, &helpers->control, &broker_control, error) ||
        !make_pair(SOCK_STREAM, &helpers->rules_line, &broker_rules, error) ||
        !make_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &helpers->lan, &net_lan, error))
        return NULL;
    shutdown(helpers->lan, SHUT_RD);
    helpers->broker =
        start_helper("kosa8-broker", broker_control, broker_link, broker_rules, error);
    if (helpers->broker)
        helpers->net = start_helper("kosa8-net", net_frames, net_link, net_lan, error);
    if (!helpers->net)
        return NULL;
    *ret_frames_fd = fd_steal(&qemu_frames);
    return g_steal_pointer(&helpers);
}

static void end_both(NetworkHelpers *helpers)
{
    if (helpers->net)
        child_kill(helpers->net);
    if (helpers->broker)
        child_kill(helpers->broker);
}

static bool take_message(NetworkHelpers *helpers)
{
    g_auto(ControlMessage) message = { .fd = -1 };
    if (!control_receive_from_broker(helpers->control, &message))
        return false;
    if (message.type == CONTROL_EVENT) {
        EgressEvent event;
        if (!egress_event_decode(message.body, &event))
            return false;
        network_journal_record(helpers->journal, &event);
        return true;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&helpers->lock);
    g_cond_broadcast(&helpers->changed);
    return reader_be32(&message.body, &helpers->answered);
}

/* When their machine ends first, both helpers follow it and exit with success. */
static bool ended_as_expected(NetworkHelpers *helpers)
{
    g_mutex_lock(&helpers->lock);
    bool ending = helpers->ending;
    g_mutex_unlock(&helpers->lock);
    Deadline deadline = deadline_in(EXIT_MS);
    return ending ||
           (child_wait(helpers->broker, deadline) == 0 && child_wait(helpers->net, deadline) == 0);
}

static void *listen_to_broker(void *data)
{
    NetworkHelpers *helpers = data;
    for (;;) {
        if (!fd_wait(helpers->control, POLLIN, network_journal_due(helpers->journal)))
            network_journal_flush(helpers->journal);
        else if (!take_message(helpers))
            break;
    }
    bool expected = ended_as_expected(helpers);
    end_both(helpers);

    g_mutex_lock(&helpers->lock);
    helpers->lost = true;
    expected = expected || helpers->ending; /* We may have killed them meanwhile. */
    g_cond_broadcast(&helpers->changed);
    g_mutex_unlock(&helpers->lock);

    network_journal_flush(helpers->journal);
    if (!expected)
        network_journal_helper_lost(helpers->journal);
    return NULL;
}

bool network_helpers_listen(NetworkHelpers *helpers, NetworkJournal *journal, GError **error)
{
    helpers->journal = journal;
    helpers->listener = g_thread_try_new("network", listen_to_broker, helpers, NULL);
    return helpers->listener ||
           fail(error, "host.busy", "cannot start a thread\nStop some sandboxes and try again.");
}

static void *serve_rules_line(void *data)
{
    NetworkHelpers *helpers = data;
    desk_serve(helpers->desk, helpers->rules_line);
    shutdown(helpers->rules_line, SHUT_RDWR);
    return NULL;
}

/* Without the thread, the broker gets no permits. */
void network_helpers_serve(NetworkHelpers *helpers, Desk *desk)
{
    if (helpers->desk_thread)
        return;
    helpers->desk = desk;
    helpers->desk_thread = g_thread_try_new("rules", serve_rules_line, helpers, NULL);
}

pid_t network_helpers_guard(const NetworkHelpers *helpers)
{
    return child_pid(helpers->net);
}

int network_helpers_lan(const NetworkHelpers *helpers)
{
    return helpers->lan;
}

bool network_helpers_alive(NetworkHelpers *helpers)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&helpers->lock);
    /* Nobody listens to those of a spare, so their end goes unnoticed. */
    return !helpers->lost && child_wait(helpers->broker, deadline_in(0)) < 0 &&
           child_wait(helpers->net, deadline_in(0)) < 0;
}

static void end_unless(NetworkHelpers *helpers, bool sent)
{
    if (!sent)
        end_both(helpers);
}

void network_helpers_send_settings(NetworkHelpers *helpers, const json_t *settings)
{
    g_autofree char *text = json_canonical(settings);
    end_unless(helpers,
               control_send(helpers->control, CONTROL_SETTINGS, reader_of(text, strlen(text)),
                            deadline_in(HELPERS_ANSWER_MS)));
}

void network_helpers_send_secret(NetworkHelpers *helpers, const char *name, Secret *value)
{
    end_unless(helpers,
               control_send_secret(helpers->control, name, value, deadline_in(HELPERS_ANSWER_MS)));
}

void network_helpers_forget_secrets(NetworkHelpers *helpers)
{
    end_unless(helpers, control_send(helpers->control, CONTROL_FORGET, (Reader){ 0 },
                                     deadline_in(HELPERS_ANSWER_MS)));
}

static bool send_number(NetworkHelpers *helpers, ControlType type, uint32_t number, int passed,
                        int64_t limit_ms)
{
    return fd_wait(helpers->control, POLLOUT, deadline_in(limit_ms)) &&
           control_send_number(helpers->control, type, number, passed);
}

void network_helpers_send_door(NetworkHelpers *helpers, int door)
{
    end_unless(helpers, send_number(helpers, CONTROL_GATEWAY, 0, door, HELPERS_ANSWER_MS));
}

void network_helpers_capture(NetworkHelpers *helpers, int fd, uint32_t limit)
{
    end_unless(helpers, send_number(helpers, CONTROL_CAPTURE, limit, fd, HELPERS_ANSWER_MS));
}

static bool sync_within(NetworkHelpers *helpers, int64_t limit_ms)
{
    int64_t end = g_get_monotonic_time() + limit_ms * G_TIME_SPAN_MILLISECOND;
    bool waiting = send_number(helpers, CONTROL_SYNC, ++helpers->asked, -1, limit_ms);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&helpers->lock);
    while (waiting && !helpers->lost && helpers->answered != helpers->asked)
        waiting = g_cond_wait_until(&helpers->changed, &helpers->lock, end);
    bool answered = !helpers->lost && helpers->answered == helpers->asked;
    end_unless(helpers, answered);
    return answered;
}

bool network_helpers_sync(NetworkHelpers *helpers)
{
    return sync_within(helpers, HELPERS_ANSWER_MS);
}

void network_helpers_free(NetworkHelpers *helpers)
{
    if (!helpers)
        return;
    if (helpers->listener) {
        g_mutex_lock(&helpers->lock);
        helpers->ending = true;
        g_mutex_unlock(&helpers->lock);
        sync_within(helpers, LAST_REPORTS_MS);
        shutdown(helpers->control, SHUT_RDWR);
        g_thread_join(helpers->listener);
    }
    end_both(helpers);
    if (helpers->desk_thread) {
        shutdown(helpers->rules_line, SHUT_RDWR);
        g_thread_join(helpers->desk_thread);
    }
    fd_close(&helpers->rules_line);
    g_clear_pointer(&helpers->net, child_free);
    g_clear_pointer(&helpers->broker, child_free);
    fd_close(&helpers->control);
    fd_close(&helpers->lan);
    g_cond_clear(&helpers->changed);
    g_mutex_clear(&helpers->lock);
    g_free(helpers);
}
