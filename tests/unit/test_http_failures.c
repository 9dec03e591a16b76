/* A transport that fails at each call in turn, bodies over a limit, and heads that cannot go out.
 */
#include <errno.h>

#include "http/syntax.h"
#include "http_support.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define SIZED POST "Content-Length: 4\r\n\r\nabcd"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
/* With its framing. Reads of this size split no chunk, so each goes out as it came. */
#define CHUNK_SIZE 7

typedef struct {
    Wire wire;
    int countdown, failure;
} Flaky;

static bool fails_now(Flaky *flaky)
{
    errno = flaky->failure;
    return --flaky->countdown == 0;
}

static ssize_t flaky_read(void *flaky, void *bytes, size_t size)
{
    return fails_now(flaky) ? -1 : wire_read(flaky, bytes, size);
}

static bool flaky_write(void *flaky, const void *bytes, size_t size)
{
    return !fails_now(flaky) && wire_write(flaky, bytes, size);
}

static bool relay(HttpConnection *connection, HttpHead *head, GError **error)
{
    return http_write_head(connection, head, error) &&
           http_relay_body(connection, connection, error);
}

static bool resend(HttpConnection *connection, HttpHead *head, GError **error)
{
    char body[4];
    size_t size;
    return http_read_body_into(connection, body, sizeof body, &size, error) &&
           http_write_message(connection, head, body, size, error);
}

/* What goes out is always the start of the message, and is never all of it after a failure. */
static void test_failure_at_each_call(void)
{
    static const struct {
        bool (*forward)(HttpConnection *, HttpHead *, GError **);
        const char *input, *output;
        int failure;
        const char *first_code, *code;
    } rows[] = {
        { relay, CHUNKED, CHUNKED, ECONNRESET, "http.closed", "http.io" },
        { relay, SIZED, SIZED, ETIMEDOUT, "http.timeout", "http.timeout" },
        { resend, CHUNKED, SIZED, EPIPE, "http.io", "http.io" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        for (int call = 1;; call++) {
            g_autoptr(GString) output = g_string_new(NULL);
            Flaky flaky = { { http_text(rows[i].input), CHUNK_SIZE, output },
                            call,
                            rows[i].failure };
            g_autoptr(HttpConnection) connection =
                http_connection_new((HttpTransport){ flaky_read, NULL, flaky_write, &flaky });
            g_autoptr(GError) error = NULL;
            g_autoptr(HttpHead) head = http_read_request(connection, &error);
            bool forwarded = head && rows[i].forward(connection, head, &error);
            g_assert_cmpint(forwarded, ==, flaky.countdown > 0);
            g_assert_true(g_str_has_prefix(rows[i].output, output->str));
            g_assert_cmpint(g_str_equal(rows[i].output, output->str), ==, forwarded);
            if (forwarded)
                break;
            g_assert_cmpstr(error_code(error), ==, call == 1 ? rows[i].first_code : rows[i].code);
        }
    }
}

static void test_whole_body_limit(void)
{
    static const struct {
        const char *input;
        size_t limit;
        bool fits;
    } rows[] = { { SIZED, 4, true }, { SIZED, 3 }, { CHUNKED, 4, true }, { CHUNKED, 3 } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Wire wire = { http_text(rows[i].input) };
        g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
        g_autoptr(HttpHead) head = http_read_request(connection, NULL);
        g_assert_nonnull(head);
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) body = http_read_whole_body(connection, rows[i].limit, &error);
        g_assert_cmpstr(body ? NULL : error_code(error), ==,
                        rows[i].fits ? NULL : "http.too_large");
        g_assert_cmpint(http_body_was_read(connection), ==, rows[i].fits);
    }
}

static void test_a_body_is_never_read_as_a_head(void)
{
    Wire wire = { http_text(POST "Content-Length: 28\r\n\r\n" POST "\r\n") };
    g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
    g_autoptr(HttpHead) head = http_read_request(connection, NULL);
    g_assert_nonnull(head);
    char byte;
    g_assert_cmpint(http_read_body(connection, &byte, 0, NULL), ==, -1);
    g_autoptr(GError) error = NULL;
    g_assert_null(http_read_request(connection, &error));
    g_assert_cmpstr(error_code(error), ==, "http.invalid");
}

static void test_tunnel_begins_with_what_was_read_ahead(void)
{
    Wire wire = { http_text(OK "\r\nabcdef"), strlen(OK "\r\nab") };
    g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
    g_autoptr(HttpHead) head = http_read_response(connection, "CONNECT", NULL);
    g_assert_nonnull(head);
    char bytes[8];
    size_t size = 1;
    g_assert_true(http_read_body_into(connection, bytes, sizeof bytes, &size, NULL));
    g_assert_cmpuint(size, ==, 0);
    g_assert_cmpint(http_read_raw(connection, bytes, sizeof bytes), ==, 2);
    g_assert_cmpint(http_read_raw(connection, bytes + 2, sizeof bytes - 2), ==, 4);
    g_assert_cmpmem(bytes, 6, "abcdef", 6);
}

static void test_messages_without_a_body(void)
{
    static const struct {
        unsigned status;
        bool omitted;
        const char *body, *output;
    } rows[] = {
        { 200, true, "abc", OK "Content-Length: 3\r\n\r\n" },
        { 204, false, "", "HTTP/1.1 204 No Content\r\n\r\n" },
        { 299, false, "", "HTTP/1.1 299 \r\nContent-Length: 0\r\n\r\n" },
        { 1000, false, "", "" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) output = g_string_new(NULL);
        Wire wire = { .output = output };
        g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
        g_autoptr(HttpHead) head = http_head_new_response(rows[i].status);
        head->body_omitted = rows[i].omitted;
        bool sent = http_write_message(connection, head, rows[i].body, strlen(rows[i].body), NULL);
        g_assert_cmpint(sent, ==, *rows[i].output != '\0');
        g_assert_cmpstr(output->str, ==, rows[i].output);
    }
}

static void test_requests_that_cannot_be_written(void)
{
    static const struct {
        const char *method, *target;
        bool is_written;
        HttpFraming framing;
        bool omitted;
    } rows[] = {
        { "GET", "https://a/b", true },
        { "GET", "https:///b" },
        { "GET", NULL },
        { "CONNECT", "" },
        { "CONNECT", "a/b" },
        { "ABCDEFGHIJKLMNOPQRSTUVWXYZABCDEF", "/", true },
        { "ABCDEFGHIJKLMNOPQRSTUVWXYZABCDEFG", "/" },
        { "POST", "/", false, HTTP_BODY_UNTIL_CLOSE },
        { "POST", "/", false, HTTP_BODY_LENGTH, true },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(HttpHead) head = http_head_new_request(rows[i].method, "");
        g_assert_true(http_header_add(head, "Host", "a", NULL));
        head->target = rows[i].target;
        head->framing = rows[i].framing;
        head->body_omitted = rows[i].omitted;
        char buffer[64];
        Writer out = writer_into(buffer, sizeof buffer), tight = writer_into(buffer, 16);
        g_assert_cmpint(http_head_write(head, &out, NULL), ==, rows[i].is_written);
        g_assert_false(http_head_write(head, &tight, NULL));
    }
}

static void test_a_head_fills_up(void)
{
    g_autofree char *huge = g_strnfill(HTTP_MAX_HEAD_SIZE + 1, 'a');
    g_autoptr(GError) error = NULL;
    g_assert_null(http_parse_request(http_text(huge), &error));
    g_assert_cmpstr(error_code(error), ==, "http.too_large");

    g_autoptr(HttpHead) head = http_head_new_response(200);
    g_assert_false(http_header_add(head, huge, "b", NULL));
    g_assert_false(http_header_add(head, "A", huge, NULL));
    g_assert_null(http_header(head, "A"));
    for (size_t i = 0; i <= HTTP_MAX_HEADERS; i++)
        g_assert_cmpint(http_header_add(head, "A", "b", NULL), ==, i < HTTP_MAX_HEADERS);
}

static void test_nul_is_no_token(void)
{
    static const char request[] = "G\0T / HTTP/1.1\r\nHost: a\r\n\r\n";
    g_assert_null(http_parse_request(reader_of(request, sizeof request - 1), NULL));
    g_assert_false(http_is_token(reader_of("a\0", 2)));
}

static void test_keep_alive(void)
{
    static const struct {
        const char *head;
        bool keeps;
    } rows[] = {
        { OK "Upgrade: a\r\nContent-Length: 0\r\n\r\n", true },
        { OK "Connection: keep-alive\r\n\r\n", false },
        { "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", false },
        { "HTTP/1.0 200 OK\r\nContent-Length: 0\r\nConnection: Keep-Alive\r\n\r\n", true },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(HttpHead) head = http_parse_response(http_text(rows[i].head), "GET", NULL);
        g_assert_cmpint(http_keeps_alive(head), ==, rows[i].keeps);
        g_assert_null(http_upgrade(head));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/http/failure-at-each-call", test_failure_at_each_call);
    g_test_add_func("/http/whole-body-limit", test_whole_body_limit);
    g_test_add_func("/http/a-body-is-never-a-head", test_a_body_is_never_read_as_a_head);
    g_test_add_func("/http/tunnel", test_tunnel_begins_with_what_was_read_ahead);
    g_test_add_func("/http/messages-without-a-body", test_messages_without_a_body);
    g_test_add_func("/http/unwritable-requests", test_requests_that_cannot_be_written);
    g_test_add_func("/http/a-head-fills-up", test_a_head_fills_up);
    g_test_add_func("/http/nul-is-no-token", test_nul_is_no_token);
    g_test_add_func("/http/keep-alive", test_keep_alive);
    return g_test_run();
}
