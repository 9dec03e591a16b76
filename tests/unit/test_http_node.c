/* Mutates messages at random. What we accept must not depend on how it was split, and Node's parser
 * must read what we write exactly as we read it. */
#include <unistd.h>

#include "base/json.h"
#include "http_support.h"

#define SEED 8
#define ROUNDS 12000
#define LEAST_ACCEPTED 1000

static const char *const originals[] = {
    "GET /a/b?c=d HTTP/1.1\r\nHost: a.test\r\nAccept: */*\r\nX-Empty:\r\n\r\n",
    "POST /m HTTP/1.1\r\nHost: a.test:8\r\nContent-Length: 11\r\nX: y z\r\n\r\nhello\r\nyou!",
    "PUT http://a.test/x HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n"
    "3;a=b\r\none\r\n10\r\n0\r\n\r\nGET / HTTP/\r\n0\r\nT: v\r\n\r\n",
    "DELETE /x HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n",
    "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\nhello",
    "HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n",
    "HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n",
    "HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n",
    "HTTP/1.1 204 No Content\r\nX: y\r\n\r\n",
};

static const char *const splinters[] = {
    "\r\n",
    "\r",
    "\n",
    " ",
    "\t",
    ":",
    ",",
    ";",
    "0",
    "1",
    "chunked",
    "@",
    "%00",
    "\x7f",
    "\xff",
    "\r\nContent-Length: 3",
    "\r\nTransfer-Encoding: chunked",
    "\r\nHost: b",
    "\r\n ",
    "\r\nConnection: close",
    "\r\nTransfer_Encoding: chunked",
};

static GString *mutate(GRand *random)
{
    GString *text = g_string_new(originals[g_rand_int(random) % G_N_ELEMENTS(originals)]);
    for (unsigned edits = g_rand_int(random) % 4; edits > 0; edits--) {
        gssize at = (gssize)(g_rand_int(random) % text->len);
        unsigned kind = g_rand_int(random) % 4;
        if (kind == 0)
            text->str[at] = (char)g_rand_int(random);
        else if (kind == 1)
            g_string_erase(text, at, 1);
        else
            g_string_insert(text, at, splinters[g_rand_int(random) % G_N_ELEMENTS(splinters)]);
    }
    return text;
}

static json_t *base64(const void *bytes, size_t size)
{
    g_autofree char *text = g_base64_encode(bytes, size);
    return json_string(text);
}

/* What we read in the first message of `text`, and what we would send on; NULL if we refuse it. */
static json_t *describe(const GString *text, const char *method, size_t step)
{
    g_autoptr(GString) sent = g_string_new(NULL);
    Wire wire = { reader_of(text->str, text->len), step, sent }, again = wire;
    g_autoptr(HttpConnection) connection = wire_connect(&wire, false);
    g_autoptr(HttpHead) head = wire_read_head(connection, method, NULL);
    if (!head || !http_write_head(connection, head, NULL) ||
        !http_relay_body(connection, connection, NULL))
        return NULL;

    g_autoptr(HttpConnection) reading = wire_connect(&again, true);
    http_head_free(wire_read_head(reading, method, NULL));
    g_autoptr(GBytes) body = http_read_whole_body(reading, SIZE_MAX, NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    if (method)
        g_string_append_printf(lines, "%u\n", head->status);
    else
        g_string_append_printf(lines, "%s %s\n", head->method, head->target);
    for (size_t i = 0; i < head->header_count; i++)
        g_string_append_printf(lines, "%s=%s\n", head->headers[i].name, head->headers[i].value);
    return json_pack("{s:b, s:o, s:o, s:o}", "response", method != NULL, "sent",
                     base64(sent->str, sent->len), "head", base64(lines->str, lines->len), "body",
                     base64(g_bytes_get_data(body, NULL), g_bytes_get_size(body)));
}

static const char *method_for(const GString *text)
{
    return text->str[0] == 'H' ? "GET" : NULL;
}

static void test_splitting_changes_nothing(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    for (size_t round = 0; round < ROUNDS / 4; round++) {
        g_autoptr(GString) text = mutate(random);
        Reader input = reader_of(text->str, text->len);
        const char *code, *split_code, *method = method_for(text);
        g_autoptr(GString) whole = wire_rewrite(input, method, 0, false, &code);
        g_autoptr(GString) split =
            wire_rewrite(input, method, 1 + round % 9, round % 2, &split_code);
        g_assert_cmpstr(code, ==, split_code);
        g_assert_true(g_string_equal(whole, split));

        g_autoptr(GString) twice =
            wire_rewrite(reader_of(whole->str, whole->len), method, 0, false, &code);
        g_assert_cmpstr(code, ==, "http.closed");
        g_assert_true(g_string_equal(whole, twice));
    }
}

static void test_node_agrees(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(json_t) accepted = json_array();
    for (size_t round = 0; round < ROUNDS; round++) {
        g_autoptr(GString) text = mutate(random);
        json_t *description = describe(text, method_for(text), round % 7);
        if (description)
            json_array_append_new(accepted, description);
    }
    g_assert_cmpuint(json_array_size(accepted), >, LEAST_ACCEPTED);

    g_autofree char *path = NULL;
    auto_fd file = g_file_open_tmp("kosa8-http-XXXXXX", &path, NULL);
    g_assert_cmpint(json_dump_file(accepted, path, 0), ==, 0);
    g_autofree char *script = g_test_build_filename(G_TEST_DIST, "unit", "http_node.js", NULL);
    char *argv[] = { "node", script, path, NULL };
    g_autofree char *report = NULL;
    g_autoptr(GError) error = NULL;
    int status = -1;
    g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &report, NULL, &status, &error);
    unlink(path);
    g_assert_no_error(error);
    g_test_message("%s", report);
    g_assert_cmpint(status, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/http/splitting-changes-nothing", test_splitting_changes_nothing);
    g_test_add_func("/http/node-agrees", test_node_agrees);
    return g_test_run();
}
