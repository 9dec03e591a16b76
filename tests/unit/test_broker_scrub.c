#include "broker/credential.h"
#include "broker/websocket.h"

#define KEY "sk-sk-k\"y/+?~>0123456789"

static Scrubber *key_scrubber(void)
{
    g_autoptr(Secret) key = secret_from(KEY, strlen(KEY), NULL);
    g_autoptr(Secret) spellings = scrub_spellings(key, NULL);
    Scrubber *scrubber = scrubber_new();
    scrubber_add_spellings(scrubber, spellings);
    return scrubber;
}

static void feed(Scrubber *scrubber, Reader piece, bool last, GString *out)
{
    size_t size = piece.left;
    g_assert_true(reader_copy(&piece, scrubber_space(scrubber), size));
    Reader safe = scrubber_release(scrubber, size, last);
    g_string_append_len(out, (const char *)safe.at, (gssize)safe.left);
}

static Reader take_some(Reader *rest)
{
    Reader piece = { 0 };
    size_t size = (size_t)g_test_rand_int_range(1, 40);
    g_assert_true(reader_take(rest, MIN(size, rest->left), &piece));
    return piece;
}

static void test_any_cut(void)
{
    static const char *const pieces[] = { KEY, "sk-", "sk-sk-k\"y/", "s", "\n", "text" };
    g_autofree char *mask = g_strnfill(strlen(KEY), '*');
    for (int round = 0; round < 500; round++) {
        g_autoptr(GString) text = g_string_new(NULL), out = g_string_new(NULL);
        for (int i = 0; i < 12; i++)
            g_string_append(text, pieces[g_test_rand_int_range(0, G_N_ELEMENTS(pieces))]);
        g_autoptr(Scrubber) scrubber = key_scrubber();
        for (Reader rest = reader_of(text->str, text->len); rest.left;) {
            Reader piece = take_some(&rest);
            feed(scrubber, piece, rest.left == 0, out);
        }
        g_assert_cmpuint(scrubber_hits(scrubber), ==, g_string_replace(text, KEY, mask, 0));
        g_assert_cmpstr(out->str, ==, text->str);
    }
}

static void test_holds_any_last_word(void)
{
    g_autoptr(Scrubber) scrubber = key_scrubber();
    g_autoptr(GString) out = g_string_new(NULL);
    feed(scrubber, reader_of("a sk-s", 6), false, out);
    g_assert_cmpstr(out->str, ==, "a ");
    feed(scrubber, reader_of("\n", 1), false, out);
    g_assert_cmpstr(out->str, ==, "a sk-s\n");
    feed(scrubber, reader_of("a no-s", 6), false, out);
    g_assert_cmpstr(out->str, ==, "a sk-s\na ");
}

static void test_key_with_a_space(void)
{
    g_autoptr(Secret) key = secret_from("open sesame", 11, NULL);
    g_autoptr(Secret) spellings = scrub_spellings(key, NULL);
    g_autoptr(Scrubber) scrubber = scrubber_new();
    g_autoptr(GString) out = g_string_new(NULL);
    scrubber_add_spellings(scrubber, spellings);
    feed(scrubber, reader_of("\nopen ", 6), false, out);
    feed(scrubber, reader_of("sesame\n", 7), false, out);
    g_assert_cmpstr(out->str, ==, "\n***********\n");
}

static void test_spellings(void)
{
    g_autoptr(Scrubber) scrubber = key_scrubber();
    g_autofree char *in_url = g_uri_escape_string(KEY, NULL, false);
    g_assert_true(scrubber_finds(scrubber, in_url));
    g_assert_true(scrubber_finds(scrubber, "\"sk-sk-k\\\"y\\/+?~>0123456789\""));
    g_assert_false(scrubber_finds(scrubber, "sk-sk-k\"y/+?~>012345678"));
    for (size_t offset = 0; offset < 6; offset++) {
        g_autofree char *text = g_strdup_printf("%.*s%s:x", (int)offset, "user1:", KEY);
        g_autofree char *encoded = g_base64_encode((const uint8_t *)text, strlen(text));
        g_assert_true(scrubber_finds(scrubber, encoded));
        g_assert_true(
            scrubber_finds(scrubber, g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_')));
    }
}

static void test_presentations(void)
{
    static const struct {
        const char *given, *sent;
    } rows[] = {
        { "PH", "key" },
        { "bearer   PH", "bearer key" },
        { "Basic dTpQSA==", "Basic dTprZXk=" }, /* u:PH */
        { "basic UEg6", "Basic a2V5Og==" },     /* PH: */
        { "PH2", NULL },
        { "Bearer P", NULL },
        { "Bearer PH x", NULL },
        { "Basic dTpQSAB4", NULL }, /* u:PH, a NUL, x */
        { "", NULL },
    };
    g_autoptr(Secret) key = secret_from("key", 3, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Presentation presentation;
        g_assert_cmpint(credential_presented(rows[i].given, "PH", &presentation), ==,
                        rows[i].sent != NULL);
        if (!rows[i].sent)
            continue;
        g_autofree char *value = g_malloc(credential_size(key));
        Writer out = writer_into(value, credential_size(key));
        credential_write(&presentation, key, &out);
        g_assert_cmpstr(value, ==, rows[i].sent);
    }
}

static bool collect(void *out, Reader bytes)
{
    g_string_append_len(out, (const char *)bytes.at, (gssize)bytes.left);
    return true;
}

/* The messages in short frames, each followed by '|'. Control frames are left out. */
static char *messages_of(Reader frames)
{
    GString *text = g_string_new(NULL);
    bool within = false;
    for (uint8_t first; reader_u8(&frames, &first);) {
        Reader payload = { 0 };
        g_assert_true(reader_prefixed(&frames, 1, &payload));
        if (first & 8) {
            g_assert_cmpuint(payload.left, <, strlen(KEY));
            continue;
        }
        g_assert_cmpint(first & 15, ==, within ? 0 : 1);
        within = !(first & 0x80);
        collect(text, payload);
        g_string_append(text, within ? "" : "|");
    }
    return g_string_free(text, false);
}

static void test_websocket(void)
{
    /* A whole message; then the key in two frames with a ping between; then the key in a ping. */
    static const char frames[] = "\x81\3yes"
                                 "\1\7<sk-sk-"
                                 "\x89\1p"
                                 "\x80\x13k\"y/+?~>0123456789>"
                                 "\x89\x18" KEY "\x81\0";
    for (int round = 0; round < 200; round++) {
        g_autoptr(Scrubber) scrubber = key_scrubber();
        g_autoptr(GString) out = g_string_new(NULL);
        g_autoptr(WebSocketFilter) filter = websocket_filter_new(scrubber, collect, out);
        for (Reader rest = reader_of(frames, sizeof frames - 1); rest.left;)
            g_assert_true(websocket_filter_feed(filter, take_some(&rest)));
        g_autofree char *messages = messages_of(reader_of(out->str, out->len));
        g_assert_cmpstr(messages, ==, "yes|<************************>||");
        g_assert_false(websocket_filter_feed(filter, reader_of("\xc1\1z", 3))); /* compressed */
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/broker/scrub/any-cut", test_any_cut);
    g_test_add_func("/broker/scrub/holds-any-last-word", test_holds_any_last_word);
    g_test_add_func("/broker/scrub/key-with-a-space", test_key_with_a_space);
    g_test_add_func("/broker/scrub/spellings", test_spellings);
    g_test_add_func("/broker/scrub/websocket", test_websocket);
    g_test_add_func("/broker/credential/presentations", test_presentations);
    return g_test_run();
}
