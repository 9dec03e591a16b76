#include "broker/flow.h"

#include "broker/fakenet.h"
#include "broker/governed.h"
#include "broker/host.h"
#include "broker/opening.h"
#include "broker/report.h"
#include "broker/resolve.h"
#include "broker/serve.h"
#include "broker/state.h"
#include "broker/thread.h"
#include "broker/tls.h"
#include "broker/tunnel.h"

#define HTTP_PORT 80
#define GREETING_SIZE 16384

typedef struct {
    Session *session;
    const EgressSettings *settings;
    const char *connect_host; /* if it began as a CONNECT, which is still to be answered */
    Stream *upstream;
    bool server_spoke, server_ended;
} Flow;

static bool at_governed_address(const Flow *flow)
{
    return governed_address(flow->settings, flow->session->asked.address);
}

/* For what would reach a governed host unjudged. Returns false. */
static bool refuse_governed(const Flow *flow, const char *host)
{
    EgressTarget target = flow->session->asked;
    target.name = host;
    EgressEvent event = report_event_of(EVENT_DENIED, &target);
    EVENT_SET(&event, reason, refusal_text(REFUSAL_GOVERNED)->reason);
    report_event(&event);
    return false;
}

static bool admit_directly(Flow *flow, const char *host, bool announce)
{
    Grant grant;
    if (at_governed_address(flow))
        return refuse_governed(flow, host);
    if (host_grant(flow->session, flow->settings, host, &grant) == GRANT_DIRECT)
        return session_admit(flow->session, GRANT_DIRECT, &grant.target, announce);
    host_report_denied(flow->session, flow->settings, host);
    return false;
}

static bool accept_flow(Flow *flow)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    return flow->connect_host ? stream_write(flow->session->guest, established, strlen(established))
                              : session_accept(flow->session);
}

static void discard_upstream(Flow *flow)
{
    if (flow->upstream)
        stream_spoil(flow->upstream);
    g_clear_pointer(&flow->upstream, stream_free);
}

/* Passes on what a server says before the guest has shown its protocol. */
static bool pass_greeting(Flow *flow)
{
    uint8_t greeting[GREETING_SIZE];
    ssize_t size = stream_read(flow->upstream, greeting, sizeof greeting);
    flow->server_spoke = true;
    flow->server_ended = size == 0;
    if (size == 0)
        stream_finish(flow->session->guest);
    return size == 0 || (size > 0 && stream_write(flow->session->guest, greeting, (size_t)size));
}

/* The guest seems to be waiting for an answer. What it sent so far holds no whole request line and
 * no SNI, so the server may have it; the bytes that follow are still judged with it. */
static bool pass_undecided(Flow *flow, Opening *opening)
{
    Grant grant;
    if (!flow->upstream) {
        bool waits_for_http = flow->session->asked.port == HTTP_PORT && opening->size == 0;
        if (waits_for_http || at_governed_address(flow) ||
            host_grant(flow->session, flow->settings, flow->connect_host, &grant) != GRANT_DIRECT)
            return true;
        if (!admit_directly(flow, flow->connect_host, false) ||
            dial_tcp(flow->session, flow->settings, &flow->upstream) != REFUSAL_NONE)
            return false;
    }
    Reader unsent = opening_unsent(opening);
    opening->forwarded = opening->size;
    return stream_write(flow->upstream, unsent.at, unsent.left);
}

static bool read_opening(Flow *flow, Opening *opening)
{
    for (bool patient = flow->upstream != NULL;;) {
        bool listening = flow->upstream && !flow->server_ended;
        OpeningStep step = listening && !stream_is_quiet(flow->upstream)
                               ? OPENING_OTHER_READY
                               : opening_read(opening, flow->session->guest,
                                              listening ? stream_fd(flow->upstream) : -1, patient);
        if (step == OPENING_DECIDED)
            return true;
        if (!(step == OPENING_QUIET ? pass_undecided(flow, opening) : pass_greeting(flow)))
            return false;
        patient = step == OPENING_QUIET || (flow->upstream && opening_unsent(opening).left == 0);
    }
}

/* `host` is the name that the guest's first bytes gave, if they could give one. */
static bool carry_opaquely(Flow *flow, const Opening *opening, const char *host)
{
    Session *session = flow->session;
    g_autofree char *dialled_as = g_strdup(session->grant.name);
    if (!admit_directly(flow, host, true))
        return false;
    /* Two names may share an address, but a proxy was told just one of them. */
    if (dial_uses_proxy(flow->settings, &session->grant.target) &&
        !g_str_equal(dialled_as, session->grant.name))
        discard_upstream(flow);
    size_t sent = flow->upstream ? opening->forwarded : 0;
    if (!flow->upstream && dial_tcp(session, flow->settings, &flow->upstream) != REFUSAL_NONE)
        return false;
    stream_unread(session->guest, reader_of(&opening->bytes[sent], opening->size - sent));
    tunnel_run(session, flow->upstream, NULL);
    return true;
}

static bool carry_tls(Flow *flow, const Opening *opening)
{
    Session *session = flow->session;
    char address[EGRESS_ADDRESS_SIZE];
    const char *host =
        *opening->name ? opening->name : egress_address_format(session->asked.address, address);
    Grant grant;
    bool governed = governed_host(host);
    if (!governed && !governed_admits(flow->settings, host, session->asked.address))
        return refuse_governed(flow, host);
    /* At a governed host's address, TLS for any name could carry a request for that host. */
    if (!governed && !at_governed_address(flow) && !host_has_route(session, flow->settings, host) &&
        host_grant(session, flow->settings, host, &grant) != GRANT_DOWNLOAD)
        return carry_opaquely(flow, opening, host);

    discard_upstream(flow);
    stream_unread(session->guest, reader_of(opening->bytes, opening->size));
    if (tls_accept(session->guest, flow->settings, host))
        serve_intercepted(session, host);
    return true;
}

static void carry_http(Flow *flow, const Opening *opening)
{
    Session *session = flow->session;
    if (opening->forwarded || flow->server_spoke ||
        dial_uses_proxy(flow->settings, &session->grant.target))
        discard_upstream(flow);
    stream_unread(session->guest, reader_of(opening->bytes, opening->size));
    serve_plain(session,
                flow->upstream ? upstream_adopt(session, g_steal_pointer(&flow->upstream)) : NULL);
}

static bool carry_by_protocol(Flow *flow)
{
    g_autofree Opening *opening = g_new0(Opening, 1);
    if (!read_opening(flow, opening))
        return false;
    /* The guest may have taken its time. */
    g_autoptr(EgressSettings) settings = state_settings();
    Flow decided = *flow;
    decided.settings = settings;

    bool carried = true;
    if (opening->kind == SNIFF_HTTP) {
        carry_http(&decided, opening);
    } else if (opening->kind == SNIFF_TLS) {
        carried = carry_tls(&decided, opening);
    } else if (opening->kind == SNIFF_OTHER && (opening->size || flow->upstream)) {
        carried = carry_opaquely(&decided, opening, flow->connect_host);
    } else if (opening->kind == SNIFF_MALFORMED) {
        report_denied(&flow->session->asked, EGRESS_UNSUPPORTED, 1);
        carried = false;
    }
    flow->upstream = decided.upstream;
    return carried;
}

/* Dials before the guest is answered, so that a closed port looks closed. Where the broker may end
 * up speaking to the upstream itself, that has to wait for the guest's first bytes. */
static Refusal dial_early(Flow *flow, bool *ret_opaque)
{
    Session *session = flow->session;
    if (host_may_intercept(session, flow->settings) || at_governed_address(flow))
        return REFUSAL_NONE;
    if (!admit_directly(flow, flow->connect_host, false))
        return REFUSAL_EGRESS;
    const EgressTarget *target = &session->grant.target;
    if (target->port == HTTP_PORT && dial_uses_proxy(flow->settings, target))
        return REFUSAL_NONE;

    EgressVerdict verdict = egress_judge(flow->settings->direct, target);
    /* A governed host may answer at more addresses than its name has, so names are always read. */
    *ret_opaque = verdict.reason == EGRESS_ALLOWED && !verdict.by_name && !governed_host(NULL) &&
                  egress_address_class(target->address) != ADDRESS_STAND_IN;
    if (*ret_opaque)
        report_allowed(target, verdict.rule);
    return dial_tcp(session, flow->settings, &flow->upstream);
}

static void carry_tcp(Session *session, const char *connect_host)
{
    g_autoptr(EgressSettings) settings = state_settings();
    Flow flow = { session, settings, connect_host };
    bool opaque = false;
    Refusal refusal = dial_early(&flow, &opaque);
    if (refusal == REFUSAL_PROXY) {
        EgressEvent event = report_event_of(EVENT_DENIED, &session->grant.target);
        EVENT_SET(&event, reason, refusal_text(refusal)->reason);
        report_event(&event);
    }
    if (refusal && connect_host)
        serve_refusal(session, refusal, false);

    if (!refusal && accept_flow(&flow)) {
        if (opaque) {
            tunnel_run(session, flow.upstream, NULL);
        } else if (!carry_by_protocol(&flow)) {
            session_cut(session);
            discard_upstream(&flow);
        }
    }
    stream_free(flow.upstream);
}

static void carry_udp(Session *session, const EgressSettings *settings)
{
    if (!admit_directly(&(Flow){ session, settings }, NULL, true))
        return;
    auto_fd upstream = dial_udp(session, settings);
    if (upstream >= 0 && session_accept(session))
        tunnel_run_datagrams(session, upstream);
}

static void *run_flow(void *data)
{
    g_autoptr(Session) session = data;
    g_autoptr(EgressSettings) settings = state_settings();
    EgressTarget *asked = &session->asked;
    if (!settings || (asked->protocol != EGRESS_TCP && asked->protocol != EGRESS_UDP))
        return NULL;
    if (egress_policy_mode(settings->direct) == EGRESS_FAKENET) {
        fakenet_serve(session, settings);
        return NULL;
    }

    EgressPlace place;
    asked->own = resolve_is_own(asked->address);
    if (asked->protocol == EGRESS_UDP)
        carry_udp(session, settings);
    else if (asked->address != EGRESS_BROKER || asked->port != EGRESS_BROKER_PORT)
        carry_tcp(session, NULL);
    else if (session_accept(session) && serve_pinhole(session, &place))
        carry_tcp(session, place.name);
    return NULL;
}

void flow_open(const LinkMessage *request)
{
    Session *session = session_new(request);
    if (session && !thread_start(run_flow, session, NULL))
        broker_session_free(session);
}
