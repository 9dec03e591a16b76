#include "broker/session.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "broker/governed.h"
#include "broker/report.h"
#include "broker/state.h"
#include "egress/control.h"

#define SOCKET_BUFFER_SIZE (256 << 10)
#define DRAIN_STEP_MS 5

/* Also held while settings change, so that no grant is made by the old and missed by the sweep. */
static GMutex lock;
static GHashTable *sessions;

/* A failure means that kosa8-net is gone, which the main thread is about to learn. */
static bool tell_net(LinkType type, uint32_t id, LinkStatus status, int passed)
{
    return link_send(BROKER_LINK_FD, &(LinkMessage){ .type = type, .id = id, .status = status },
                     passed);
}

Session *session_new(const LinkMessage *request)
{
    EgressTarget asked = { request->protocol, NULL, request->address, request->port };
    int type = request->protocol == EGRESS_UDP ? SOCK_SEQPACKET : SOCK_STREAM, ends[2];
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!sessions)
        sessions = g_hash_table_new(NULL, NULL);
    if (g_hash_table_size(sessions) == SESSION_MAX_COUNT ||
        socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) != 0) {
        report_denied(&asked, EGRESS_TOO_MANY, 1);
        tell_net(LINK_OPENED, request->id, LINK_REFUSED, -1);
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BUFFER_SIZE }, sizeof(int));

    Session *session = g_new(Session, 1);
    *session = (Session){ .id = request->id,
                          .asked = asked,
                          .guest = stream_new(ends[0]),
                          .lifeline.fd = ends[0],
                          .far_end = ends[1] };
    g_hash_table_add(sessions, session);
    return session;
}

void broker_session_free(Session *session)
{
    if (!session)
        return;
    g_mutex_lock(&lock);
    g_hash_table_remove(sessions, session);
    g_mutex_unlock(&lock);
    session_refuse(session, LINK_REFUSED);
    stream_free(session->guest);
    g_free(session);
}

bool session_accept(Session *session)
{
    if (session->lifeline.cut)
        return false;
    auto_fd far_end = fd_steal(&session->far_end);
    return far_end < 0 || tell_net(LINK_OPENED, session->id, LINK_OK, far_end);
}

void session_refuse(Session *session, LinkStatus status)
{
    auto_fd far_end = fd_steal(&session->far_end);
    if (far_end >= 0)
        tell_net(LINK_OPENED, session->id, status, -1);
}

void session_cut(Session *session)
{
    if (atomic_exchange(&session->lifeline.cut, true))
        return;
    tell_net(LINK_RESET, session->id, LINK_OK, -1);
    shutdown(session->lifeline.fd, SHUT_RDWR);
}

const EgressPolicy *session_policy(const EgressSettings *settings, GrantKind kind)
{
    if (kind == GRANT_UPSTREAM)
        return settings->upstreams;
    return kind == GRANT_DOWNLOAD ? settings->downloads : settings->direct;
}

bool session_admit(Session *session, GrantKind kind, const EgressTarget *target, bool announce)
{
    g_mutex_lock(&lock);
    g_autoptr(EgressSettings) settings = state_settings();
    EgressVerdict verdict = egress_judge(session_policy(settings, kind), target);
    if (verdict.reason == EGRESS_ALLOWED) {
        Grant grant = { kind, *target };
        g_strlcpy(grant.name, target->name ? target->name : "", sizeof grant.name);
        session->grant = grant;
        session->grant.target.name = *grant.name ? session->grant.name : NULL;
    }
    g_mutex_unlock(&lock);

    if (verdict.reason != EGRESS_ALLOWED)
        report_denied(target, verdict.reason, 1);
    else if (announce)
        report_allowed(target, verdict.rule);
    return verdict.reason == EGRESS_ALLOWED;
}

/* With NULL settings, cuts those that rest on a route. */
static void sweep(const EgressSettings *settings)
{
    GHashTableIter each;
    void *key;
    if (!sessions)
        return;
    g_hash_table_iter_init(&each, sessions);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        const Grant *grant = &((Session *)key)->grant;
        if (grant->kind == GRANT_NONE)
            continue;
        if (settings ? egress_judge(session_policy(settings, grant->kind), &grant->target).reason !=
                           EGRESS_ALLOWED
                     : grant->kind == GRANT_UPSTREAM)
            session_cut(key);
    }
}

void sessions_apply(EgressSettings *settings)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    state_set_settings(settings);
    sweep(settings);
}

void sessions_cut_ungoverned(const EgressSettings *settings)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autoptr(GList) all = sessions ? g_hash_table_get_keys(sessions) : NULL;
    for (GList *item = all; item; item = item->next) {
        Session *session = item->data;
        if (!governed_spares(settings, session->grant.name))
            session_cut(session);
    }
}

void sessions_cut_upstreams(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    sweep(NULL);
}

void session_drain(const Session *session)
{
    Deadline deadline = deadline_in(SESSION_LINGER_MS);
    struct pollfd guest = { session->lifeline.fd };
    int unread = 0;
    while (ioctl(guest.fd, SIOCOUTQ, &unread) == 0 && unread > 0 && deadline_left(deadline) > 0 &&
           poll(&guest, 1, DRAIN_STEP_MS) == 0)
        continue;
}

void session_close(Session *session)
{
    uint8_t discarded[16384];
    Deadline deadline = deadline_in(SESSION_LINGER_MS);
    stream_finish(session->guest);
    while (deadline_left(deadline) > 0 &&
           fd_read_some(session->lifeline.fd, discarded, sizeof discarded, deadline) > 0)
        continue;
}
