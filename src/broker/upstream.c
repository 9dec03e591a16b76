#include "broker/upstream.h"

#include <sys/timerfd.h>

#include "broker/resolve.h"
#include "broker/tls.h"

static GMutex lock;
static GQueue idle; /* newest first */
static int timer = -1;
static bool timer_set;

void upstream_free(Upstream *upstream)
{
    if (!upstream)
        return;
    http_connection_free(upstream->http);
    stream_free(upstream->stream);
    secret_unref(upstream->room);
    g_free(upstream);
}

Upstream *upstream_adopt(const Session *session, Stream *stream)
{
    Upstream *upstream = g_new(Upstream, 1);
    *upstream = (Upstream){ .stream = stream,
                            .http = stream_http(stream),
                            .target = session->grant.target };
    upstream->target.name = NULL;
    return upstream;
}

static bool is_usable(Upstream *upstream)
{
    return http_buffered(upstream->http) == 0 && stream_is_quiet(upstream->stream);
}

Refusal upstream_open_plain(Session *session, const EgressSettings *settings, Upstream **upstream)
{
    const EgressTarget *target = &session->grant.target;
    bool to_proxy = dial_uses_proxy(settings, target);
    Upstream *kept = *upstream;
    if (kept && kept->target.address == target->address && kept->target.port == target->port &&
        kept->to_proxy == to_proxy && is_usable(kept)) {
        kept->reused = true;
        return REFUSAL_NONE;
    }
    g_clear_pointer(upstream, upstream_free);
    Stream *stream = NULL;
    Refusal refusal = dial_http(session, settings, &stream);
    if (refusal)
        return refusal;
    *upstream = upstream_adopt(session, stream);
    (*upstream)->to_proxy = to_proxy;
    return REFUSAL_NONE;
}

static Upstream *take_idle(const EgressPlace *place)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    for (GList *item = idle.head; item; item = item->next) {
        Upstream *upstream = item->data;
        if (egress_place_equal(&upstream->place, place)) {
            g_queue_delete_link(&idle, item);
            return upstream;
        }
    }
    return NULL;
}

static bool admit(Session *session, GrantKind kind, const EgressPlace *place, EgressTarget target)
{
    uint32_t literal;
    bool named =
        !egress_address_parse(place->name, &literal) && !g_str_equal(place->name, EGRESS_HOST_NAME);
    target.name = named ? place->name : NULL;
    return session_admit(session, kind, &target, true);
}

static Refusal dial_secure(Session *session, const EgressSettings *settings, GrantKind kind,
                           const EgressPlace *place, Upstream **ret)
{
    Answers answers;
    LinkStatus status = resolve_vetted(settings, session_policy(settings, kind), place->name,
                                       place->port, &answers);
    Refusal refusal = status == LINK_REFUSED ? REFUSAL_EGRESS : REFUSAL_UNREACHABLE;
    g_autoptr(Stream) stream = NULL;
    for (size_t i = 0; i < answers.count && !stream && refusal != REFUSAL_PROXY; i++) {
        uint32_t address = answers.addresses[i];
        EgressTarget target = { EGRESS_TCP, NULL, address, place->port, resolve_is_own(address) };
        refusal = admit(session, kind, place, target) ? dial_tcp(session, settings, &stream)
                                                      : REFUSAL_EGRESS;
    }
    if (!refusal)
        refusal = tls_connect(stream, settings, place->name);
    if (refusal)
        return refusal;
    *ret = upstream_adopt(session, g_steal_pointer(&stream));
    (*ret)->place = *place;
    (*ret)->secure = true;
    return REFUSAL_NONE;
}

Refusal upstream_open_secure(Session *session, const EgressSettings *settings, GrantKind kind,
                             const EgressPlace *place, Upstream **ret)
{
    for (;;) {
        g_autoptr(Upstream) upstream = take_idle(place);
        if (!upstream)
            return dial_secure(session, settings, kind, place, ret);
        if (!is_usable(upstream))
            continue;
        if (!admit(session, kind, place, upstream->target))
            return REFUSAL_EGRESS;
        upstream->reused = true;
        *ret = g_steal_pointer(&upstream);
        return REFUSAL_NONE;
    }
}

static void set_timer(void)
{
    const Upstream *oldest = g_queue_peek_tail(&idle);
    long wait = oldest ? deadline_left(oldest->idle_until) + 1 : 0;
    struct itimerspec once = { .it_value = { wait / 1000, wait % 1000 * 1000 * 1000 } };
    timerfd_settime(timer, 0, &once, NULL);
    timer_set = oldest != NULL;
}

void upstream_pool(Upstream *upstream)
{
    stream_tie(upstream->stream, NULL, NULL);
    upstream->idle_until = deadline_in(UPSTREAM_IDLE_MS);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_queue_push_head(&idle, upstream);
    if (idle.length > UPSTREAM_MAX_IDLE)
        upstream_free(g_queue_pop_tail(&idle));
    if (!timer_set)
        set_timer();
}

int upstream_pool_start(void)
{
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    return timer;
}

void upstream_pool_expire(bool all)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    while (idle.tail && (all || deadline_left(((Upstream *)idle.tail->data)->idle_until) == 0))
        upstream_free(g_queue_pop_tail(&idle));
    set_timer();
}
