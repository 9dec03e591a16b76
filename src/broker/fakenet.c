#include "broker/fakenet.h"

#include "broker/opening.h"
#include "broker/report.h"
#include "broker/state.h"
#include "broker/tls.h"
#include "egress/route.h"

#define PIECE_SIZE 65536

static bool read_body(HttpConnection *http, EgressEvent *event)
{
    g_autofree uint8_t *piece = g_malloc(PIECE_SIZE);
    ssize_t size;
    while ((size = http_read_body(http, piece, PIECE_SIZE, NULL)) > 0) {
        if (event->size == 0)
            egress_event_fill(event->data, sizeof event->data, reader_of(piece, (size_t)size));
        event->size += (size_t)size;
    }
    return size == 0;
}

/* Whether another request may follow. */
static bool answer_request(HttpConnection *http, EgressEvent event)
{
    static const char page[] = "<html><body>OK</body></html>\n";
    g_autoptr(HttpHead) request = http_read_request(http, NULL);
    if (!request)
        return false;
    EgressPlace place;
    const char *host = http_header(request, "Host");
    if (host && egress_place_parse(reader_of(host, strlen(host)), event.port, &place))
        EVENT_SET(&event, name, place.name);
    EVENT_SET(&event, method, request->method);
    EVENT_SET(&event, path, request->target);

    g_autoptr(HttpHead) proceed = http_head_new_response(100);
    bool whole = (!http_header(request, "Expect") || http_write_head(http, proceed, NULL)) &&
                 read_body(http, &event);
    report_event(&event);

    g_autoptr(HttpHead) answer = http_head_new_response(200);
    answer->framing = HTTP_BODY_LENGTH;
    answer->length = strlen(page);
    answer->body_omitted = g_str_equal(request->method, "HEAD");
    return whole && http_header_add(answer, "Content-Type", "text/html", NULL) &&
           http_write_head(http, answer, NULL) &&
           (answer->body_omitted || http_write_body(http, page, strlen(page), NULL)) &&
           http_keeps_alive(request);
}

static void serve_requests(Stream *guest, const EgressEvent *event)
{
    g_autoptr(HttpConnection) http = stream_http(guest);
    while (answer_request(http, *event))
        continue;
}

/* Sends back what it gets, and reports the first piece, or else every datagram. */
static void serve_echo(Stream *guest, EgressEvent event, bool datagrams)
{
    g_autofree uint8_t *piece = g_malloc(PIECE_SIZE);
    bool first = true;
    for (ssize_t size; (size = stream_read(guest, piece, PIECE_SIZE)) > 0; first = false) {
        event.size = (size_t)size;
        egress_event_fill(event.data, sizeof event.data, reader_of(piece, event.size));
        if (first || datagrams)
            report_event(&event);
        if (!stream_write(guest, piece, event.size))
            break;
    }
}

/* Decides what the guest speaks, and leaves those bytes to be read again. */
static void read_opening(Stream *guest, Opening *opening)
{
    *opening = (Opening){ 0 };
    opening_read(opening, guest, -1, true);
    stream_unread(guest, opening_unsent(opening));
}

void fakenet_serve(Session *session, const EgressSettings *settings)
{
    char name[EGRESS_NAME_SIZE], address[EGRESS_ADDRESS_SIZE];
    EgressTarget target = session->asked;
    EgressVerdict verdict = state_judge(settings->direct, &target, name);
    target.name = verdict.name;
    if (verdict.reason != EGRESS_ALLOWED)
        report_denied(&target, verdict.reason, 1);
    if (verdict.reason != EGRESS_ALLOWED || !session_accept(session))
        return;
    EgressEvent event = report_event_of(EVENT_FAKED, &target);
    if (target.protocol == EGRESS_UDP) {
        serve_echo(session->guest, event, true);
        return;
    }

    report_allowed(&target, NULL);
    g_autofree Opening *opening = g_new(Opening, 1);
    read_opening(session->guest, opening);
    bool secure = opening->kind == SNIFF_TLS;
    if (secure) {
        if (*opening->name)
            EVENT_SET(&event, name, opening->name);
        EVENT_SET(&event, protocol, "tls");
        const char *host =
            *opening->name ? opening->name : egress_address_format(target.address, address);
        if (!tls_accept(session->guest, settings, host)) {
            report_event(&event);
            return;
        }
        read_opening(session->guest, opening);
    }
    if (opening->size == 0) {
        report_event(&event);
    } else if (opening->kind == SNIFF_HTTP) {
        EVENT_SET(&event, protocol, secure ? "https" : "http");
        serve_requests(session->guest, &event);
    } else {
        serve_echo(session->guest, event, false);
    }
    session_close(session);
}
