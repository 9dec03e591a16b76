#include "broker/scrub.h"

#include "base/writer.h"

/* One plain copy, two for JSON, two for URLs and six in base64 come to less than this. */
#define SPELLINGS_GROWTH 20
#define SPELLINGS_SLACK 64

struct Scrubber {
    GArray *needles; /* of Reader */
    GSList *owners;  /* of Secret */
    size_t longest;
    bool one_word; /* every needle is printable ASCII without a space */
    uint8_t *buffer;
    size_t released, filled, most_filled;
    size_t hits;
};

Scrubber *scrubber_new(void)
{
    Scrubber *scrubber = g_new0(Scrubber, 1);
    scrubber->needles = g_array_new(false, false, sizeof(Reader));
    scrubber->one_word = true;
    return scrubber;
}

void scrubber_free(Scrubber *scrubber)
{
    if (!scrubber)
        return;
    if (scrubber->buffer)
        explicit_bzero(scrubber->buffer, scrubber->most_filled);
    g_free(scrubber->buffer);
    g_array_unref(scrubber->needles);
    for (GSList *owner = scrubber->owners; owner; owner = owner->next)
        secret_unref(owner->data);
    g_slist_free(scrubber->owners);
    g_free(scrubber);
}

/* Ends the spelling that began at `start`, or takes it back if it is no news. */
static void end_spelling(Writer *out, size_t start)
{
    size_t size = out->size - start;
    if (size < SCRUB_MIN_LENGTH || memmem(out->bytes, start, &out->bytes[start], size))
        out->size = start;
    else
        writer_bytes(out, "", 1);
}

static void spell_for_json(Writer *out, Reader value, const char *escaped)
{
    size_t start = out->size;
    for (uint8_t byte; reader_u8(&value, &byte);) {
        if (strchr(escaped, byte))
            writer_bytes(out, "\\", 1);
        writer_bytes(out, &byte, 1);
    }
    end_spelling(out, start);
}

static void spell_for_url(Writer *out, Reader value, const char *kept)
{
    static const char digits[] = "0123456789ABCDEF";
    size_t start = out->size;
    for (uint8_t byte; reader_u8(&value, &byte);) {
        if (g_ascii_isalnum(byte) || strchr(kept, byte))
            writer_bytes(out, &byte, 1);
        else
            writer_bytes(out, (char[]){ '%', digits[byte >> 4], digits[byte & 15] }, 3);
    }
    end_spelling(out, start);
}

/* Those base64 digits that depend on the value alone, when `offset` other bytes come before it. */
static void spell_in_base64(Writer *out, Reader value, unsigned offset, const char *last_digits)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    size_t start = out->size;
    unsigned bits = 0, count = offset * 8 % 6;
    bool shared = count > 0;
    for (uint8_t byte; reader_u8(&value, &byte);) {
        bits = (bits << 8 | byte) & 0xffff;
        for (count += 8; count >= 6; shared = false) {
            count -= 6;
            unsigned digit = bits >> count & 63;
            if (!shared)
                writer_bytes(out, digit < 62 ? &digits[digit] : &last_digits[digit - 62], 1);
        }
    }
    end_spelling(out, start);
}

Secret *scrub_spellings(Secret *value, GError **error)
{
    Reader text = reader_of(secret_bytes(value), secret_size(value));
    g_autoptr(Secret) room = secret_new(text.left * SPELLINGS_GROWTH + SPELLINGS_SLACK, error);
    if (!room)
        return NULL;
    Writer out = writer_into(secret_bytes(room), secret_size(room));
    writer_bytes(&out, text.at, text.left);
    end_spelling(&out, 0);
    spell_for_json(&out, text, "\"\\");
    spell_for_json(&out, text, "\"\\/");
    spell_for_url(&out, text, "-._~");
    spell_for_url(&out, text, "-._~/");
    for (unsigned offset = 0; offset < 3; offset++) {
        spell_in_base64(&out, text, offset, "+/");
        spell_in_base64(&out, text, offset, "-_");
    }
    return secret_from(out.bytes, out.size, error);
}

static void add_needle(Scrubber *scrubber, Reader needle)
{
    g_array_append_val(scrubber->needles, needle);
    scrubber->longest = MAX(scrubber->longest, needle.left);
    for (uint8_t byte; reader_u8(&needle, &byte);)
        scrubber->one_word = scrubber->one_word && g_ascii_isgraph(byte);
}

void scrubber_add_spellings(Scrubber *scrubber, Secret *spellings)
{
    if (g_slist_find(scrubber->owners, spellings))
        return;
    scrubber->owners = g_slist_prepend(scrubber->owners, secret_ref(spellings));
    Reader rest = reader_of(secret_bytes(spellings), secret_size(spellings)), needle;
    while (reader_until(&rest, '\0', &needle))
        add_needle(scrubber, needle);
}

void scrubber_add_text(Scrubber *scrubber, const char *text)
{
    add_needle(scrubber, reader_of(text, strlen(text)));
}

bool scrubber_is_idle(const Scrubber *scrubber)
{
    return scrubber->needles->len == 0;
}

bool scrubber_finds(const Scrubber *scrubber, const char *text)
{
    size_t length = strlen(text);
    for (unsigned i = 0; i < scrubber->needles->len; i++) {
        Reader needle = g_array_index(scrubber->needles, Reader, i);
        if (memmem(text, length, needle.at, needle.left))
            return true;
    }
    return false;
}

uint8_t *scrubber_space(Scrubber *scrubber)
{
    if (!scrubber->buffer)
        scrubber->buffer = g_malloc(scrubber->longest + SCRUB_PIECE_SIZE);
    scrubber->filled -= scrubber->released;
    memmove(scrubber->buffer, &scrubber->buffer[scrubber->released], scrubber->filled);
    scrubber->released = 0;
    return &scrubber->buffer[scrubber->filled];
}

static void mask_all(Scrubber *scrubber, Reader needle)
{
    uint8_t *bytes = scrubber->buffer, *found;
    for (size_t at = 0; (found = memmem(&bytes[at], scrubber->filled - at, needle.at, needle.left));
         at = (size_t)(found - bytes) + needle.left) {
        memset(found, '*', needle.left);
        scrubber->hits++;
    }
}

/* The length of the longest end of the buffer that begins `needle`. */
static size_t unfinished_match(const Scrubber *scrubber, Reader needle)
{
    for (size_t length = MIN(needle.left - 1, scrubber->filled); length > 0; length--) {
        const uint8_t *end = &scrubber->buffer[scrubber->filled - length];
        if (*end == *needle.at && memcmp(end, needle.at, length) == 0)
            return length;
    }
    return 0;
}

/* The length of the end of the buffer that could begin any secret at all. The guest sees where
 * pieces are cut, so holding back only true beginnings would confirm guesses byte by byte. */
static size_t unfinished_word(const Scrubber *scrubber)
{
    size_t length = 0;
    for (; length + 1 < scrubber->longest && length < scrubber->filled; length++) {
        uint8_t byte = scrubber->buffer[scrubber->filled - length - 1];
        if (scrubber->one_word ? !g_ascii_isgraph(byte) : g_ascii_iscntrl(byte))
            break;
    }
    return length;
}

static size_t size_to_hold(const Scrubber *scrubber)
{
    if (scrubber->owners)
        return unfinished_word(scrubber);
    size_t held = 0;
    for (unsigned i = 0; i < scrubber->needles->len; i++) {
        size_t length = unfinished_match(scrubber, g_array_index(scrubber->needles, Reader, i));
        held = MAX(held, length);
    }
    return held;
}

Reader scrubber_release(Scrubber *scrubber, size_t added, bool last)
{
    scrubber_space(scrubber);
    scrubber->filled += added;
    scrubber->most_filled = MAX(scrubber->most_filled, scrubber->filled);

    for (unsigned i = 0; i < scrubber->needles->len; i++)
        mask_all(scrubber, g_array_index(scrubber->needles, Reader, i));
    scrubber->released = scrubber->filled - (last ? 0 : size_to_hold(scrubber));
    return reader_of(scrubber->buffer, scrubber->released);
}

size_t scrubber_hits(const Scrubber *scrubber)
{
    return scrubber->hits;
}
