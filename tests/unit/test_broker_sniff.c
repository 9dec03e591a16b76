#include "base/writer.h"
#include "broker/sniff.h"

static SniffKind classify(const void *bytes, size_t size, char *name)
{
    g_autofree uint8_t *exact = g_memdup2(bytes, size);
    return sniff_classify(reader_of(exact, size), name);
}

static void test_text(void)
{
    static const struct {
        const char *text;
        SniffKind kind;
    } rows[] = {
        { "", SNIFF_UNDECIDED },
        { "GE", SNIFF_UNDECIDED },
        { "GET /", SNIFF_INCOMPLETE },
        { "BREW /pot HTTP/1.1", SNIFF_UNDECIDED },
        { "BREW /pot HTTP/1.1\r\n", SNIFF_HTTP },
        { "\r\n \r\nGET / HTTP/1.1\r\n", SNIFF_HTTP },
        { "get\t/\thttp/1.1\n", SNIFF_HTTP },
        { "GET http://other/\r\n", SNIFF_HTTP },
        { "PRI * HTTP/2.0\r\n", SNIFF_HTTP },
        { "GET key\r\n", SNIFF_OTHER },
        { "SSH-2.0-client\r\n", SNIFF_OTHER },
        { "\1\2", SNIFF_OTHER },
        { "\x16\1", SNIFF_UNDECIDED },
        { "\x16\1\1\1\1\2", SNIFF_OTHER },
        { "\x16\1\1\1\1\1", SNIFF_INCOMPLETE },
        { "MMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMMM / HTTP/1.1\r\n", SNIFF_HTTP },
        { "{\"jsonrpc\":\"2.0\",\"method\":\"initialize\"}", SNIFF_OTHER },
        { "\x15\3", SNIFF_MALFORMED },
    };
    char name[EGRESS_NAME_SIZE];
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_test_message("row %zu", i);
        g_assert_cmpint(classify(rows[i].text, strlen(rows[i].text), name), ==, rows[i].kind);
    }
    g_assert_cmpint(classify("\x15\1\1\0\2\1", 6, name), ==, SNIFF_MALFORMED); /* a warning */
    g_autofree char *blanks = g_strnfill(SNIFF_MAX_SIZE, '\n');
    g_assert_cmpint(classify(blanks, SNIFF_MAX_SIZE, name), ==, SNIFF_MALFORMED);
}

/* A ClientHello with one server_name extension for each name, in records of random sizes. */
static void write_hello(Writer *out, const char *const *names)
{
    uint8_t extension_bytes[256], message_bytes[512], zeros[36] = { 3, 3 };
    Writer extensions = writer_into(extension_bytes, sizeof extension_bytes);
    writer_number(&extensions, 2, 21);
    writer_prefixed(&extensions, 2, zeros, 9);
    for (; *names; names++) {
        writer_number(&extensions, 2, 0);
        writer_number(&extensions, 2, strlen(*names) + 5);
        writer_number(&extensions, 2, strlen(*names) + 3);
        writer_number(&extensions, 1, 0);
        writer_prefixed(&extensions, 2, *names, strlen(*names));
    }
    Writer message = writer_into(message_bytes, sizeof message_bytes);
    writer_number(&message, 1, 1);
    writer_number(&message, 3, 43 + extensions.size);
    writer_bytes(&message, zeros, 35);
    writer_prefixed(&message, 2, "\x13\1", 2);
    writer_prefixed(&message, 1, "", 1);
    writer_prefixed(&message, 2, extension_bytes, extensions.size);

    for (Reader rest = reader_of(message_bytes, message.size), piece; rest.left;) {
        size_t size = (size_t)g_test_rand_int_range(1, 60);
        g_assert_true(reader_take(&rest, MIN(size, rest.left), &piece));
        writer_bytes(out, "\x16\3\1", 3);
        writer_prefixed(out, 2, piece.at, piece.left);
    }
}

static void test_hello(void)
{
    static const struct {
        const char *names[3];
        SniffKind kind;
        const char *name;
    } rows[] = {
        { { "A.Example.test." }, SNIFF_TLS, "a.example.test" },
        { { "192.0.2.1" }, SNIFF_TLS, "192.0.2.1" },
        { { NULL }, SNIFF_TLS, "" },
        { { "a.example.test", "b.example.test" }, SNIFF_MALFORMED, "" },
        { { "a.example.test/b" }, SNIFF_MALFORMED, "" },
        { { "" }, SNIFF_MALFORMED, "" },
    };
    for (size_t round = 0; round < 50 * G_N_ELEMENTS(rows); round++) {
        size_t row = round % G_N_ELEMENTS(rows);
        uint8_t bytes[2048];
        char name[EGRESS_NAME_SIZE];
        Writer out = writer_into(bytes, sizeof bytes);
        write_hello(&out, rows[row].names);
        for (size_t size = 2; size < out.size; size++)
            g_assert_cmpint(classify(bytes, size, name), ==, SNIFF_INCOMPLETE);
        g_assert_cmpint(classify(bytes, out.size, name), ==, rows[row].kind);
        g_assert_cmpstr(name, ==, rows[row].name);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/broker/sniff/text", test_text);
    g_test_add_func("/broker/sniff/hello-in-any-pieces", test_hello);
    return g_test_run();
}
