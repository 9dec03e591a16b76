#include "broker/exchange.h"

#include <sys/socket.h>

#include "broker/reply.h"
#include "broker/thread.h"
#include "broker/tunnel.h"

#define ROOM_STEP 4096
#define HEAD_SLACK 128 /* the version, and the header that frames the body */
/* A body up to this size travels in one write with its head. */
#define INLINE_BODY_SIZE 12288
#define MAX_INTERIM_ANSWERS 16

/* A large body goes up in a thread of its own, since an upstream may answer before it has all. */
typedef struct {
    Exchange *exchange;
    Upstream *upstream;
    pthread_t thread;
    bool started, sent;
    atomic_bool all_read;
    _Atomic Refusal refusal;
} Upload;

Refusal exchange_begin(Exchange *exchange)
{
    static const char proceed[] = "HTTP/1.1 100 Continue\r\n\r\n";
    HttpHead *request = exchange->request;
    bool waits =
        http_header_has_token(request, "Expect", "100-continue") && !exchange->guest_is_1_0;
    http_header_remove(request, "Expect");
    if (waits && !stream_write(exchange->session->guest, proceed, strlen(proceed)))
        return REFUSAL_MALFORMED;

    exchange->body_read = request->framing == HTTP_BODY_NONE || exchange->ruling;
    if (exchange->ruling)
        return ruling_seek(exchange->ruling, request, exchange->guest, exchange->strays,
                           &exchange->small_body);
    if (request->framing != HTTP_BODY_LENGTH || request->length > EXCHANGE_SMALL_BODY)
        return REFUSAL_NONE;
    size_t size = 0;
    if (!http_read_body_into(exchange->guest, scrubber_space(exchange->strays), EXCHANGE_SMALL_BODY,
                             &size, NULL))
        return REFUSAL_MALFORMED;
    exchange->small_body = scrubber_release(exchange->strays, size, true);
    exchange->body_read = true;
    return scrubber_hits(exchange->strays) ? REFUSAL_STRAY_PLACEHOLDER : REFUSAL_NONE;
}

/* Fills the room with the secret's header value, and then the head that holds it. */
static bool write_head_with_secret(Exchange *exchange, Upstream *upstream, Reader *body)
{
    HttpHead *request = exchange->request;
    bool with_body = exchange->body_read && body->left <= INLINE_BODY_SIZE;
    size_t value_size = credential_size(exchange->secret);
    size_t needed = 2 * value_size + strlen(request->target) + request->stored +
                    4 * request->header_count + (with_body ? body->left : 0) + HEAD_SLACK;
    if (!upstream->room || secret_size(upstream->room) < needed) {
        secret_unref(upstream->room);
        upstream->room = secret_new(needed + ROOM_STEP, NULL);
    }
    if (!upstream->room)
        return false;

    char *room = secret_bytes(upstream->room);
    Writer value = writer_into(room, value_size);
    credential_write(&exchange->verdict->presentation, exchange->secret, &value);
    HttpHeader *header = &request->headers[exchange->verdict->header];
    const char *placeholder = header->value;
    header->value = room;

    Writer message = writer_into(&room[value_size], needed - value_size);
    bool written = !value.overflowed;
    if (with_body) {
        written = written && http_head_write(request, &message, NULL);
        writer_bytes(&message, body->at, body->left);
        written = written && !message.overflowed &&
                  stream_write(upstream->stream, message.bytes, message.size);
        *body = (Reader){ 0 };
    } else {
        written = written && http_write_head_using(upstream->http, request, message.bytes,
                                                   message.capacity, NULL);
    }
    header->value = placeholder;
    explicit_bzero(room, needed);
    return written;
}

static bool write_head_for_proxy(Exchange *exchange, Upstream *upstream)
{
    HttpHead *request = exchange->request;
    const EgressTarget *target = &exchange->session->grant.target;
    char address[EGRESS_ADDRESS_SIZE];
    const char *path = request->target;
    g_autofree char *url = g_strdup_printf(
        "http://%s:%u%s",
        target->name ? target->name : egress_address_format(target->address, address), target->port,
        path);
    g_autoptr(Secret) credentials = NULL;
    request->target = url;
    bool written = dial_authorize_proxy(exchange->settings, request, &credentials) &&
                   http_write_head(upstream->http, request, NULL);
    request->target = path;
    http_header_remove(request, "Proxy-Authorization");
    return written;
}

static bool write_request(Exchange *exchange, Upstream *upstream)
{
    Reader body = exchange->small_body;
    bool written;
    if (exchange->verdict)
        written = upstream->secure && write_head_with_secret(exchange, upstream, &body);
    else if (upstream->to_proxy)
        written = write_head_for_proxy(exchange, upstream);
    else
        written = http_write_head(upstream->http, exchange->request, NULL);
    return written && (body.left == 0 || http_write_body(upstream->http, body.at, body.left, NULL));
}

/* After the upstream stops listening this reads on, so that the guest gets to hear its answer. */
static void *run_upload(void *data)
{
    Upload *upload = data;
    HttpConnection *from = upload->exchange->guest, *to = upload->upstream->http;
    Scrubber *strays = upload->exchange->strays;
    bool heard = true;
    while (!upload->all_read) {
        ssize_t size = http_read_body(from, scrubber_space(strays), SCRUB_PIECE_SIZE, NULL);
        bool last = size == 0 || http_body_was_read(from);
        Reader piece = scrubber_release(strays, (size_t)MAX(size, 0), last);
        if (size < 0 || scrubber_hits(strays)) {
            upload->refusal = size < 0 ? REFUSAL_MALFORMED : REFUSAL_STRAY_PLACEHOLDER;
            shutdown(stream_fd(upload->upstream->stream), SHUT_RDWR);
            return NULL;
        }
        upload->all_read = last;
        heard = heard && (piece.left == 0 || http_write_body(to, piece.at, piece.left, NULL));
    }
    upload->sent = heard && http_end_body(to, NULL);
    return NULL;
}

/* Whether both connections are now between messages. */
static bool end_upload(Upload *upload, bool answered)
{
    if (!upload->started)
        return true;
    bool finished = upload->all_read;
    if (!finished || !answered)
        shutdown(stream_fd(upload->upstream->stream), SHUT_RDWR);
    if (!finished) {
        /* The guest has its answer, or is about to get our refusal. It may never send the rest. */
        Session *session = upload->exchange->session;
        if (answered)
            stream_finish(session->guest);
        else if (!upload->refusal)
            shutdown(stream_fd(session->guest), SHUT_RD);
        upload->exchange->keep_alive = false;
    }
    pthread_join(upload->thread, NULL);
    return finished && upload->sent;
}

static HttpHead *read_final_answer(const Exchange *exchange, Upstream *upstream)
{
    for (int i = 0; i <= MAX_INTERIM_ANSWERS; i++) {
        g_autoptr(HttpHead) answer =
            http_read_response(upstream->http, exchange->request->method, NULL);
        if (!answer || answer->status >= 200 || (answer->status == 101 && exchange->websocket))
            return g_steal_pointer(&answer);
    }
    return NULL;
}

static bool prepare_answer(Exchange *exchange, HttpHead *answer, bool *ret_inflate)
{
    bool upgraded = answer->status == 101;
    if (upgraded && !http_header_has_token(answer, "Upgrade", "websocket"))
        return false;
    if (!reply_prepare(answer, exchange->echoes, ret_inflate))
        return false;
    http_remove_hop_headers(answer);
    answer->version_1_0 = false;
    if (upgraded)
        return http_header_add(answer, "Connection", "Upgrade", NULL) &&
               http_header_add(answer, "Upgrade", "websocket", NULL);

    /* With chunks, the guest can tell a cut answer from a whole one. */
    if (answer->framing == HTTP_BODY_UNTIL_CLOSE || answer->framing == HTTP_BODY_CHUNKED)
        answer->framing = exchange->guest_is_1_0 ? HTTP_BODY_UNTIL_CLOSE : HTTP_BODY_CHUNKED;
    return exchange->keep_alive || http_header_add(answer, "Connection", "close", NULL);
}

static void carry_websocket(Exchange *exchange, Upstream *upstream)
{
    stream_reclaim(exchange->session->guest, exchange->guest);
    stream_reclaim(upstream->stream, upstream->http);
    tunnel_run(exchange->session, upstream->stream,
               scrubber_is_idle(exchange->echoes) ? NULL : exchange->echoes);
}

/* Whether all of it got across. */
static bool pass_answer(Exchange *exchange, Upstream *upstream, const HttpHead *answer,
                        bool inflate)
{
    Session *session = exchange->session;
    stream_gather(session->guest, true);
    bool whole = http_write_head(exchange->guest, answer, NULL);
    if (whole && answer->status == 101)
        carry_websocket(exchange, upstream);
    else if (whole)
        whole = reply_relay_body(upstream->http, exchange->guest, exchange->echoes, inflate);
    whole = stream_flush(session->guest) && whole;
    stream_gather(session->guest, false);

    if (!whole && answer->framing == HTTP_BODY_UNTIL_CLOSE) {
        session_drain(session);
        session_cut(session);
    }
    return whole && answer->status != 101;
}

Refusal exchange_run(Exchange *exchange, Upstream **upstream)
{
    g_autoptr(Upstream) line = g_steal_pointer(upstream);
    Upload upload = { .exchange = exchange, .upstream = line };
    stream_tie(line->stream, &exchange->session->lifeline, exchange->session->guest);
    Ruling *ruling = exchange->ruling;
    if (ruling && !ruling_redeem(ruling, exchange->request, exchange->small_body))
        return REFUSAL_NO_PERMIT;
    if (!write_request(exchange, line))
        return REFUSAL_BAD_ANSWER;
    if (!exchange->body_read &&
        !(upload.started = thread_start(run_upload, &upload, &upload.thread)))
        return REFUSAL_UNREACHABLE;

    g_autoptr(HttpHead) answer = read_final_answer(exchange, line);
    if (ruling && answer)
        ruling_answered(ruling, answer->status);
    bool reusable = answer && http_keeps_alive(answer) && answer->framing != HTTP_BODY_UNTIL_CLOSE;
    bool inflate = false;
    if (!answer || upload.refusal || !prepare_answer(exchange, answer, &inflate)) {
        Refusal refusal = upload.refusal;
        end_upload(&upload, false);
        return refusal ? refusal : REFUSAL_BAD_ANSWER;
    }
    bool whole = pass_answer(exchange, line, answer, inflate);
    if (!whole)
        exchange->keep_alive = false;
    if (end_upload(&upload, true) && whole && reusable)
        *upstream = g_steal_pointer(&line);
    return REFUSAL_NONE;
}
