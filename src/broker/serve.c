#include "broker/serve.h"

#include "broker/exchange.h"
#include "broker/gateway.h"
#include "broker/governed.h"
#include "broker/host.h"
#include "broker/report.h"
#include "broker/state.h"
#include "rules/call.h"

#define HTTP_PORT 80

typedef enum {
    VIA_PINHOLE,
    VIA_PLAIN,
    VIA_TLS
} Via;

typedef struct {
    Session *session;
    Via via;
    HttpConnection *guest;
    const char *tls_host;
    Upstream *plain; /* kept between requests */
    bool connecting; /* a CONNECT was admitted */
    EgressPlace connect_place;
} Conversation;

/* One request, and what has been decided about it so far. */
typedef struct {
    Exchange exchange;
    EgressPlace place; /* its name is empty if the request names no host */
    bool absolute;     /* its target was a whole URL */
    bool secure;
    GrantKind grant;
    RouteVerdict verdict;
    char *path; /* as the guest sent it, for reports */
} Call;

static void call_clear(Call *call)
{
    secret_unref(call->exchange.secret);
    scrubber_free(call->exchange.strays);
    scrubber_free(call->exchange.echoes);
    ruling_free(call->exchange.ruling);
    route_verdict_clear(&call->verdict);
    g_free(call->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* `denial` is what the call rules said, or NULL. */
static void send_refusal(Session *session, Refusal refusal, const json_t *denial, bool head_only)
{
    const RefusalText *text = refusal_text(refusal);
    g_autoptr(json_t) json = json_pack(
        "{s:o}", "error",
        denial ? json_deep_copy(denial)
               : json_pack("{s:s+, s:s+, s:s, s:s*}", "code", "broker.", text->reason, "message",
                           "kosa8: ", text->message, "fix", text->fix, "rule", text->rule));
    g_autofree char *compact = json_canonical(json);
    g_autofree char *body = g_strconcat(compact, "\n", NULL);
    g_autoptr(HttpConnection) http = stream_http(session->guest);
    g_autoptr(HttpHead) head = http_head_new_response(text->status);
    head->body_omitted = head_only;
    head->framing = HTTP_BODY_LENGTH;
    head->length = strlen(body);

    stream_gather(session->guest, true);
    if (http_header_add(head, "Content-Type", "application/json", NULL) &&
        http_header_add(head, "Connection", "close", NULL) && http_write_head(http, head, NULL) &&
        (head_only || http_write_body(http, body, strlen(body), NULL)))
        session_close(session);
}

void serve_refusal(Session *session, Refusal refusal, bool head_only)
{
    send_refusal(session, refusal, NULL, head_only);
}

static void report_refusal(const Conversation *conversation, const Call *call, Refusal refusal)
{
    const EgressTarget *asked = &conversation->session->asked;
    bool named = *call->place.name;
    EgressTarget target = { EGRESS_TCP, call->place.name, named ? 0 : asked->address,
                            named ? call->place.port : asked->port };
    EgressEvent event = report_event_of(EVENT_DENIED, &target);
    EVENT_SET(&event, protocol, call->secure ? "https" : "http");
    EVENT_SET(&event, reason, refusal_text(refusal)->reason);
    EVENT_SET(&event, method, call->exchange.request ? call->exchange.request->method : NULL);
    EVENT_SET(&event, path, call->path);
    /* A rule opens a host to any request that uses no secret. */
    bool limited = refusal == REFUSAL_PATH || refusal == REFUSAL_METHOD;
    if (refusal == REFUSAL_UPLOAD || (limited && !call->verdict.credentialed)) {
        g_autofree char *rule = egress_place_rule(&call->place);
        EVENT_SET(&event, rule, rule);
    }
    report_event(&event);
}

/* Finds the host that the request names, and leaves only a path as its target. */
static Refusal read_place(const Conversation *conversation, Call *call)
{
    HttpHead *request = call->exchange.request;
    bool pinhole = conversation->via == VIA_PINHOLE;
    uint16_t port = pinhole ? HTTP_PORT : conversation->session->asked.port;
    const char *host = http_header(request, "Host");
    if (host && !egress_place_parse(reader_of(host, strlen(host)), port, &call->place))
        return REFUSAL_MALFORMED;

    const char *scheme = call->secure ? "https://" : "http://";
    call->absolute = g_ascii_strncasecmp(request->target, scheme, strlen(scheme)) == 0;
    if (call->absolute) {
        const char *rest = &request->target[strlen(scheme)];
        size_t length = strcspn(rest, "/");
        EgressPlace named;
        if (!egress_place_parse(reader_of(rest, length), port, &named) ||
            (host && !egress_place_equal(&named, &call->place)))
            return REFUSAL_WRONG_NAME;
        call->place = named;
        request->target = rest[length] ? &rest[length] : "/";
    }
    if (!pinhole)
        call->place.port = port;
    call->path = g_strndup(request->target, strcspn(request->target, "?"));
    return *request->target == '/' && !strchr(request->target, '#') ? REFUSAL_NONE
                                                                    : REFUSAL_MALFORMED;
}

static void remove_overrides(HttpHead *request)
{
    size_t kept = 0;
    for (size_t i = 0; i < request->header_count; i++)
        if (!rule_header_overrides(request->headers[i].name))
            request->headers[kept++] = request->headers[i];
    request->header_count = kept;
}

/* For a request that uses no route. */
static Refusal judge_by_policy(Conversation *conversation, Call *call, Refusal otherwise)
{
    Exchange *exchange = &call->exchange;
    Session *session = conversation->session;
    const char *host = *call->place.name ? call->place.name : NULL;
    Grant grant;
    call->grant = host_grant(session, exchange->settings, host, &grant);
    if (call->grant == GRANT_NONE && otherwise != REFUSAL_NO_ROUTE)
        return otherwise;
    if (call->grant == GRANT_NONE) {
        host_report_denied(session, exchange->settings, host);
        return REFUSAL_EGRESS;
    }
    if (call->grant == GRANT_DOWNLOAD) {
        if (!judge_is_download(exchange->request) || exchange->websocket)
            return REFUSAL_UPLOAD;
        remove_overrides(exchange->request);
    }
    if (!host)
        g_strlcpy(call->place.name, grant.name, sizeof call->place.name);
    if (!*call->place.name)
        egress_address_format(session->asked.address, call->place.name);
    return call->secure || session_admit(session, call->grant, &grant.target, true)
               ? REFUSAL_NONE
               : REFUSAL_EGRESS;
}

static Refusal judge_plain(Conversation *conversation, Call *call)
{
    const EgressSettings *settings = call->exchange.settings;
    if (judge_mentions_placeholder(settings, call->exchange.request))
        return REFUSAL_STRAY_PLACEHOLDER;
    LinkStatus status = conversation->via == VIA_PINHOLE
                            ? host_redirect(conversation->session, settings, &call->place)
                            : LINK_OK;
    if (status != LINK_OK)
        return status == LINK_REFUSED ? REFUSAL_EGRESS : REFUSAL_UNREACHABLE;
    return judge_by_policy(conversation, call, REFUSAL_NO_ROUTE);
}

static Refusal judge_by_routes(Conversation *conversation, Call *call)
{
    const EgressSettings *settings = call->exchange.settings;
    HttpHead *request = call->exchange.request;
    RouteVerdict *verdict = &call->verdict;
    call->secure = true;
    call->grant = GRANT_UPSTREAM;

    remove_overrides(request);
    if (conversation->via == VIA_PINHOLE) {
        *verdict = judge_pinhole(settings, request);
        if (verdict->route)
            call->place = verdict->route->place;
        return verdict->refusal;
    }
    if (!g_str_equal(call->place.name, conversation->tls_host))
        return REFUSAL_WRONG_NAME;
    *verdict = judge_intercepted(settings, &call->place, request);
    bool unrouted = verdict->refusal == REFUSAL_NO_ROUTE || verdict->refusal == REFUSAL_PATH ||
                    verdict->refusal == REFUSAL_METHOD;
    if (unrouted && !verdict->credentialed)
        return judge_by_policy(conversation, call, verdict->refusal);
    return verdict->refusal;
}

static void watch_for_secrets(const Conversation *conversation, Call *call)
{
    Exchange *exchange = &call->exchange;
    const EgressSettings *settings = exchange->settings;
    exchange->strays = scrubber_new();
    exchange->echoes = scrubber_new();
    for (size_t i = 0; i < settings->route_count; i++) {
        const EgressRoute *route = &settings->routes[i];
        /* A conversation with a model quotes whatever the agent saw, its environment included. */
        if (conversation->via != VIA_PINHOLE || !call->secure)
            scrubber_add_text(exchange->strays, route->placeholder);
        if (!call->secure || !egress_place_equal(&route->place, &call->place))
            continue;
        g_autoptr(Secret) spellings = NULL;
        g_autoptr(Secret) value = state_secret(route->secret, &spellings);
        if (value)
            scrubber_add_spellings(exchange->echoes, spellings);
        if (route == call->verdict.route && call->verdict.credentialed)
            exchange->secret = g_steal_pointer(&value);
    }
}

static Refusal rewrite_request(Call *call)
{
    Exchange *exchange = &call->exchange;
    HttpHead *request = exchange->request;
    const char *credential =
        call->verdict.credentialed ? request->headers[call->verdict.header].name : NULL;
    char authority[EGRESS_AUTHORITY_SIZE];
    egress_place_format(&call->place, call->secure ? 443 : HTTP_PORT, authority);

    request->version_1_0 = false;
    if (call->verdict.target)
        request->target = call->verdict.target;
    bool fits = (!call->secure && !exchange->ruling && http_header(request, "Host")) ||
                http_header_set(request, "Host", authority, NULL);
    if (!scrubber_is_idle(exchange->echoes)) {
        /* Compression would hide an echo, and so would fetching it in parts. */
        fits = fits && http_header_set(request, "Accept-Encoding", "identity", NULL);
        http_header_remove(request, "Sec-WebSocket-Extensions");
        http_header_remove(request, "Range");
    }
    if (exchange->websocket)
        fits = fits && http_header_add(request, "Connection", "Upgrade", NULL) &&
               http_header_add(request, "Upgrade", "websocket", NULL);
    Refusal refusal = fits ? exchange_begin(exchange) : REFUSAL_MALFORMED;

    /* Headers have moved. A name is stored once, so its address tells it from any namesake. */
    for (size_t i = 0; credential && i < request->header_count; i++) {
        if (request->headers[i].name == credential) {
            call->verdict.header = i;
            exchange->verdict = &call->verdict;
        }
    }
    return refusal;
}

static Refusal spend(const EgressRoute *route)
{
    if (route->budget < 0)
        return REFUSAL_NONE;
    if (!state_spend(route))
        return REFUSAL_BUDGET;
    EgressEvent event = { .kind = EVENT_SPENT, .count = 1 };
    EVENT_SET(&event, rule, route->name);
    report_event(&event);
    return REFUSAL_NONE;
}

static Refusal forward(Conversation *conversation, Call *call)
{
    Exchange *exchange = &call->exchange;
    for (bool first = true;; first = false) {
        Upstream *secure = NULL, **upstream = call->secure ? &secure : &conversation->plain;
        Refusal refusal =
            call->secure ? upstream_open_secure(exchange->session, exchange->settings, call->grant,
                                                &call->place, upstream)
                         : upstream_open_plain(exchange->session, exchange->settings, upstream);
        if (!refusal && first && exchange->verdict)
            refusal = spend(call->verdict.route);
        bool reused = !refusal && (*upstream)->reused;
        if (!refusal)
            refusal = exchange_run(exchange, upstream);
        if (secure)
            upstream_pool(secure);
        /* An idle connection may close just as we use it. Only a fetch is safe to send again, and
         * a permit is for one use. */
        if (refusal != REFUSAL_BAD_ANSWER || !first || !reused || exchange->ruling ||
            !judge_is_download(exchange->request))
            return refusal;
    }
}

static Refusal admit_connect(Conversation *conversation, Call *call)
{
    const HttpHead *request = call->exchange.request;
    if (!egress_place_parse(reader_of(request->target, strlen(request->target)), 0, &call->place) ||
        !http_body_was_read(conversation->guest))
        return REFUSAL_MALFORMED;
    if (conversation->via != VIA_PINHOLE)
        return REFUSAL_WRONG_NAME;
    if (judge_mentions_placeholder(call->exchange.settings, request))
        return REFUSAL_STRAY_PLACEHOLDER;
    LinkStatus status = host_redirect(conversation->session, call->exchange.settings, &call->place);
    if (status != LINK_OK)
        return status == LINK_REFUSED ? REFUSAL_EGRESS : REFUSAL_UNREACHABLE;
    conversation->connecting = true;
    conversation->connect_place = call->place;
    return REFUSAL_NONE;
}

static Refusal serve_call(Conversation *conversation, Call *call)
{
    Exchange *exchange = &call->exchange;
    HttpHead *request = exchange->request;
    if (g_str_equal(request->method, "CONNECT"))
        return admit_connect(conversation, call);

    const char *upgrade = http_upgrade(request);
    exchange->websocket =
        upgrade && g_ascii_strcasecmp(upgrade, "websocket") == 0 && judge_is_download(request);
    exchange->guest_is_1_0 = request->version_1_0;
    exchange->keep_alive = http_keeps_alive(request) && !request->version_1_0;
    http_remove_hop_headers(request);

    Refusal refusal = read_place(conversation, call);
    if (refusal)
        return refusal;
    char broker[EGRESS_ADDRESS_SIZE];
    bool proxied = call->absolute && !g_str_equal(call->place.name, EGRESS_BROKER_NAME) &&
                   !g_str_equal(call->place.name, egress_address_format(EGRESS_BROKER, broker));
    bool plain = conversation->via == VIA_PLAIN || (conversation->via == VIA_PINHOLE && proxied);
    refusal = (plain ? judge_plain : judge_by_routes)(conversation, call);
    if (refusal)
        return refusal;

    if (plain &&
        !governed_admits(exchange->settings, call->place.name, exchange->session->asked.address))
        return REFUSAL_GOVERNED;
    if (governed_host(call->place.name)) {
        exchange->ruling = ruling_new(&call->place);
        remove_overrides(request);
    }

    watch_for_secrets(conversation, call);
    if (call->verdict.credentialed && !exchange->secret)
        return REFUSAL_NO_SECRET;
    refusal = rewrite_request(call);
    return refusal ? refusal : forward(conversation, call);
}

/* Whether another request may follow. */
static bool serve_next(Conversation *conversation)
{
    Session *session = conversation->session;
    g_autoptr(GError) error = NULL;
    g_autoptr(HttpHead) request = http_read_request(conversation->guest, &error);
    if (!request && !error_is(error, "http.invalid") && !error_is(error, "http.too_large"))
        return false;
    if (request && conversation->via == VIA_PINHOLE && gateway_is_addressed(request))
        return gateway_serve(session, conversation->guest, request);

    g_autoptr(EgressSettings) settings = state_settings();
    g_auto(Call) call = { .exchange = { session, settings, conversation->guest, request },
                          .secure = conversation->via == VIA_TLS };
    Refusal refusal = request ? serve_call(conversation, &call) : REFUSAL_MALFORMED;
    if (session->lifeline.cut || conversation->connecting)
        return false;
    /* Those by the egress policy are reported where the address is known. */
    if (refusal && refusal != REFUSAL_EGRESS && refusal != REFUSAL_BAD_ANSWER)
        report_refusal(conversation, &call, refusal);
    g_autoptr(json_t) denial = json_deep_copy(ruling_denial(call.exchange.ruling));
    g_clear_pointer(&call.exchange.ruling, ruling_free);
    if (refusal)
        send_refusal(session, refusal, denial, request && g_str_equal(request->method, "HEAD"));
    else if (!call.exchange.keep_alive)
        session_close(session);
    return !refusal && call.exchange.keep_alive;
}

static void converse(Conversation *conversation)
{
    g_autoptr(HttpConnection) guest = stream_http(conversation->session->guest);
    conversation->guest = guest;
    while (serve_next(conversation))
        continue;
    stream_reclaim(conversation->session->guest, guest);
    upstream_free(conversation->plain);
    conversation->guest = NULL;
}

void serve_plain(Session *session, Upstream *dialled)
{
    converse(&(Conversation){ .session = session, .via = VIA_PLAIN, .plain = dialled });
}

void serve_intercepted(Session *session, const char *host)
{
    converse(&(Conversation){ .session = session, .via = VIA_TLS, .tls_host = host });
}

bool serve_pinhole(Session *session, EgressPlace *ret_place)
{
    Conversation conversation = { .session = session, .via = VIA_PINHOLE };
    converse(&conversation);
    *ret_place = conversation.connect_place;
    return conversation.connecting;
}
