#include <sys/socket.h>

#include "http/api.h"
#include "http/body.h"
#include "http_support.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define SAME NULL

typedef struct {
    const char *name;
    const char *method; /* NULL for requests */
    const char *input;
    const char *output;
    const char *code; /* NULL if the input ends cleanly */
    size_t size;      /* of an input with a NUL in it */
} Case;

#define REFUSED(name, method, input)                                                               \
    {                                                                                              \
        name, method, input, "", "http.invalid", sizeof(input) - 1                                 \
    }

static const Case cases[] = {
    { "plain", NULL, GET "\r\n", SAME },
    { "pipelined", NULL, POST "Content-Length: 2\r\n\r\nhi" GET "\r\n", SAME },
    { "trims-values", NULL, GET "A:\t b c \t\r\nB:\r\n\r\n", GET "A: b c\r\nB: \r\n\r\n" },
    { "keeps-high-bytes", NULL, GET "A: \xc3\xa9\r\n\r\n", SAME },
    { "respells-length", NULL, POST "content-length: 002\r\nA: b\r\n\r\nhi",
      POST "A: b\r\nContent-Length: 2\r\n\r\nhi" },
    { "drops-extensions-and-trailers", NULL,
      POST "transfer-encoding: CHUNKED\r\n\r\n01;a=\"b\"\r\nh\r\nA\r\n0123456789\r\n0\r\nHost: "
           "b\r\n\r\n",
      POST CHUNKED "b\r\nh0123456789\r\n0\r\n\r\n" },
    { "connect", NULL, "CONNECT a:443 HTTP/1.1\r\nHost: a:443\r\n\r\n", SAME },
    { "absolute-target", NULL, "GET http://a:8/b?c HTTP/1.1\r\nHost: a:8\r\n\r\n", SAME },
    { "options-star", NULL, "OPTIONS * HTTP/1.1\r\nHost: [::1]\r\n\r\n", SAME },
    { "1.0-without-host", NULL, "GET / HTTP/1.0\r\n\r\n", SAME },

    REFUSED("length-and-chunked", NULL, POST "Content-Length: 5\r\n" CHUNKED "0\r\n\r\n"),
    REFUSED("chunked-and-length", NULL,
            POST "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n"),
    REFUSED("length-twice", NULL, POST "Content-Length: 0\r\nContent-Length: 0\r\n\r\n"),
    REFUSED("length-list", NULL, POST "Content-Length: 0, 0\r\n\r\n"),
    REFUSED("length-signed", NULL, POST "Content-Length: +0\r\n\r\n"),
    REFUSED("length-empty", NULL, POST "Content-Length:\r\n\r\n"),
    REFUSED("length-wraps", NULL, POST "Content-Length: 18446744073709551616\r\n\r\n"),
    REFUSED("other-coding", NULL, POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"),
    REFUSED("chunked-in-1.0", NULL, "POST / HTTP/1.0\r\n" CHUNKED "0\r\n\r\n"),
    REFUSED("space-before-colon", NULL, POST "Content-Length : 0\r\n\r\n"),
    REFUSED("folded-line", NULL, GET "A: b\r\n c: d\r\n\r\n"),
    REFUSED("no-colon", NULL, GET "A\r\n\r\n"),
    REFUSED("no-name", NULL, GET ": a\r\n\r\n"),
    REFUSED("bare-lf", NULL, "GET / HTTP/1.1\nHost: a\n\n"),
    REFUSED("lf-in-value", NULL, GET "A: b\nContent-Length: 1\r\n\r\n"),
    REFUSED("cr-in-value", NULL, GET "A: b\rB: c\r\n\r\n"),
    REFUSED("nul-in-value", NULL, GET "A: b\0c\r\n\r\n"),
    REFUSED("nul-in-target", NULL, "GET /a\0b HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("no-host", NULL, "GET / HTTP/1.1\r\n\r\n"),
    REFUSED("two-hosts", NULL, GET "host: b\r\n\r\n"),
    REFUSED("user-in-host", NULL, "GET / HTTP/1.1\r\nHost: a@b\r\n\r\n"),
    REFUSED("user-in-target", NULL, "GET http://a@b/ HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("fragment", NULL, "GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("relative-target", NULL, "GET a HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("small-method", NULL, "get / HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("two-spaces", NULL, "GET  / HTTP/1.1\r\nHost: a\r\n\r\n"),
    REFUSED("http-2", NULL, "PRI * HTTP/2.0\r\n\r\n"),
    REFUSED("connect-with-body", NULL,
            "CONNECT a:1 HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\nx"),
    REFUSED("chunk-size-missing", NULL, POST CHUNKED "\r\n\r\n"),
    REFUSED("chunk-size-prefixed", NULL, POST CHUNKED "0x1\r\nx\r\n0\r\n\r\n"),
    REFUSED("chunk-size-wraps", NULL, POST CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n"),
    REFUSED("chunk-overruns", NULL, POST CHUNKED "1\r\nxy\r\n0\r\n\r\n"),
    REFUSED("lf-in-extension", NULL, POST CHUNKED "1;a\nx\r\nx\r\n0\r\n\r\n"),
    REFUSED("request-as-trailer", NULL, POST CHUNKED "0\r\n" GET "\r\n"),
    { "cut-head", NULL, GET, "", "http.io" },
    { "cut-body", NULL, POST "Content-Length: 3\r\n\r\nhi", "", "http.io" },
    { "cut-chunks", NULL, POST CHUNKED "2\r\nhi\r\n", "", "http.io" },

    { "until-close", "GET", OK "\r\n" OK "\r\n", SAME },
    { "interim", "POST", "HTTP/1.1 100 Continue\r\n\r\n" OK "Content-Length: 1\r\n\r\nx", SAME },
    { "no-reason", "GET", "HTTP/1.1 204\r\nContent-Length: 0\r\n\r\n", "HTTP/1.1 204 \r\n\r\n" },
    { "answer-to-head", "HEAD", OK "Content-Length: 9\r\n\r\n" OK CHUNKED, SAME },
    { "not-modified", "GET", "HTTP/1.1 304 x\r\nContent-Length: 9\r\n\r\n", SAME },
    { "tunnel", "CONNECT", OK "Content-Length: 9\r\n\r\n", OK "\r\n" },
    REFUSED("no-content-with-body", "GET", "HTTP/1.1 204 x\r\nContent-Length: 1\r\n\r\nx"),
    REFUSED("short-status", "GET", "HTTP/1.1 20 x\r\n\r\n"),
    REFUSED("long-status", "GET", "HTTP/1.1 2000 x\r\n\r\n"),
    REFUSED("low-status", "GET", "HTTP/1.1 099 x\r\n\r\n"),
};

static void check_case(const void *data)
{
    const Case *c = data;
    size_t size = c->size ? c->size : strlen(c->input);
    g_autofree void *input = g_memdup2(c->input, size);
    for (size_t way = 0; way < 16; way++) {
        const char *code;
        g_autoptr(GString) output =
            wire_rewrite(reader_of(input, size), c->method, way / 2, way % 2, &code);
        g_assert_cmpstr(code, ==, c->code ? c->code : "http.closed");
        g_assert_cmpstr(output->str, ==, c->output ? c->output : c->input);
    }
}

static const char *code_for_repeats(const char *before, const char *unit, size_t count,
                                    const char *after)
{
    g_autoptr(GString) input = g_string_new(before);
    while (count--)
        g_string_append(input, unit);
    g_string_append(input, after);
    const char *code;
    g_string_free(wire_rewrite(reader_of(input->str, input->len), NULL, 0, false, &code), TRUE);
    return code;
}

static void test_limits(void)
{
    size_t room = HTTP_MAX_HEAD_SIZE - strlen(GET "A: \r\n\r\n");
    g_assert_cmpstr(code_for_repeats(GET "A: ", "a", room, "\r\n\r\n"), ==, "http.closed");
    g_assert_cmpstr(code_for_repeats(GET "A: ", "a", room + 1, "\r\n\r\n"), ==, "http.too_large");
    g_assert_cmpstr(code_for_repeats(GET, "A: b\r\n", HTTP_MAX_HEADERS - 1, "\r\n"), ==,
                    "http.closed");
    g_assert_cmpstr(code_for_repeats(GET, "A: b\r\n", HTTP_MAX_HEADERS, "\r\n"), ==,
                    "http.too_large");
    g_assert_cmpstr(code_for_repeats(POST CHUNKED, "0", HTTP_MAX_CHUNK_LINE, "\r\n\r\n"), ==,
                    "http.too_large");
    g_assert_cmpstr(
        code_for_repeats(POST CHUNKED "0\r\n", "A: b\r\n", HTTP_MAX_TRAILER_SIZE / 4, "\r\n"), ==,
        "http.too_large");
    g_assert_cmpstr(code_for_repeats(POST CHUNKED, "1\r\nx\r\n", 100000, "0\r\n\r\n"), ==,
                    "http.closed");
}

static void test_writing_refuses_injection(void)
{
    static const HttpHeader bad[] = {
        { "A", "b\r\nB: c" },      { "A: b\r\nB", "c" },
        { "content-length", "1" }, { "Transfer-Encoding", "chunked" },
        { "Host", "b" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(HttpHead) head = http_head_new_request("GET", "/");
        g_assert_true(http_header_add(head, "Host", "a", NULL));
        head->headers[head->header_count++] = bad[i];
        char buffer[256];
        Writer out = writer_into(buffer, sizeof buffer);
        g_assert_false(http_head_write(head, &out, NULL));
        g_assert_cmpuint(out.size, ==, 0);
    }
}

static void test_body_must_match_its_length(void)
{
    g_autoptr(GString) output = g_string_new(NULL);
    Wire wire = { .output = output };
    g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
    g_autoptr(HttpHead) head = http_head_new_response(200);
    head->framing = HTTP_BODY_LENGTH;
    head->length = 2;
    char buffer[64] = { 0 }, zeros[sizeof buffer] = { 0 };
    g_assert_true(http_write_head_using(connection, head, buffer, sizeof buffer, NULL));
    g_assert_cmpmem(buffer, sizeof buffer, zeros, sizeof zeros);
    g_assert_false(http_write_body(connection, "abc", 3, NULL));
    g_assert_true(http_write_body(connection, "a", 1, NULL));
    g_assert_false(http_end_body(connection, NULL));
    g_assert_cmpstr(output->str, ==, OK "Content-Length: 2\r\n\r\na");
}

static void test_hop_headers(void)
{
    const char text[] =
        GET "Connection: keep-alive, X-Hop ,Host, upgrade\r\nx-hop: 1\r\nUpgrade: b\r\n"
            "TE: trailers\r\nX-Kept: 2\r\n\r\n";
    g_autoptr(HttpHead) head = http_parse_request(reader_of(text, strlen(text)), NULL);
    g_assert_cmpstr(http_upgrade(head), ==, "b");
    http_remove_hop_headers(head);
    g_assert_cmpuint(head->header_count, ==, 2);
    g_assert_cmpstr(http_header(head, "host"), ==, "a");
    g_assert_cmpstr(http_header(head, "x-kept"), ==, "2");
    g_assert_true(http_keeps_alive(head));
    g_assert_true(http_header_set(head, "Connection", "a, Close", NULL));
    g_assert_false(http_keeps_alive(head));
}

static void test_relay_streams_and_shows_a_cut(void)
{
    const char text[] = OK CHUNKED "3\r\none\r\n3\r\ntwo\r\n";
    g_autoptr(GString) output = g_string_new(NULL);
    Wire wire = { reader_of(text, strlen(text)), 0, output };
    g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
    g_autoptr(HttpHead) head = http_read_response(connection, "GET", NULL);
    g_assert_true(http_write_head(connection, head, NULL));
    g_assert_false(http_relay_body(connection, connection, NULL));
    g_assert_cmpstr(output->str, ==, text);
}

static void test_body_into_a_buffer(void)
{
    const char *const texts[] = { POST "Content-Length: 4\r\n\r\nabcd",
                                  POST CHUNKED "2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n" };
    for (size_t way = 0; way < 4; way++) {
        Wire wire = { reader_of(texts[way % 2], strlen(texts[way % 2])) };
        g_autoptr(HttpConnection) connection = wire_connect(&wire, true);
        g_autoptr(HttpHead) head = http_read_request(connection, NULL);
        g_assert_nonnull(head);
        g_assert_cmpuint(http_buffered(connection), ==, 0);
        size_t capacity = 3 + way / 2, size = 0;
        g_autofree char *body = g_malloc(capacity);
        g_assert_cmpint(http_read_body_into(connection, body, capacity, &size, NULL), ==,
                        capacity == 4);
        g_assert_cmpmem(body, size, "abcd", capacity == 4 ? 4 : 0);
    }
}

static void test_socket_leaves_a_tunnel_unread(void)
{
    int pair[2];
    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    const char text[] = "HTTP/1.1 101 x\r\n\r\nframe";
    g_assert_true(fd_write_all(theirs, text, strlen(text), DEADLINE_NEVER));

    HttpSocket socket = { .fd = ours, .idle_ms = 10 };
    g_autoptr(HttpConnection) connection = http_connection_new(http_socket_transport(&socket));
    g_autoptr(HttpHead) head = http_read_response(connection, "POST", NULL);
    g_assert_cmpuint(head->status, ==, 101);
    char rest[16];
    ssize_t size = recv(ours, rest, sizeof rest, MSG_DONTWAIT);
    g_assert_cmpmem(rest, size, "frame", 5);

    g_autoptr(GError) error = NULL;
    g_assert_null(http_read_response(connection, "POST", &error));
    g_assert_true(error_is(error, "http.timeout"));
}

static void test_api_error_round_trip(void)
{
    g_autoptr(GError) sent = NULL;
    g_autoptr(GError) received = NULL;
    fail(&sent, "sandbox.not_found", "no sandbox %s\nTry another.", "\033[31m");
    g_autoptr(json_t) body = api_error_to_json(sent);
    g_assert_false(api_error_from_json(body, &received));
    g_assert_true(error_is(received, "sandbox.not_found"));
    g_assert_cmpstr(received->message, ==, sent->message);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/http/message/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    g_test_add_func("/http/limits", test_limits);
    g_test_add_func("/http/writing-refuses-injection", test_writing_refuses_injection);
    g_test_add_func("/http/body-must-match-its-length", test_body_must_match_its_length);
    g_test_add_func("/http/hop-headers", test_hop_headers);
    g_test_add_func("/http/relay-streams-and-shows-a-cut", test_relay_streams_and_shows_a_cut);
    g_test_add_func("/http/body-into-a-buffer", test_body_into_a_buffer);
    g_test_add_func("/http/socket-leaves-a-tunnel-unread", test_socket_leaves_a_tunnel_unread);
    g_test_add_func("/http/api-error-round-trip", test_api_error_round_trip);
    return g_test_run();
}
