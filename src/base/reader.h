/* reader.h - the bounded reader, the only code that does pointer arithmetic on hostile bytes.
 *
 * A failed read leaves the reader and its output untouched. Needs no GLib, so the guest uses it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MUST_USE __attribute__((warn_unused_result))

typedef struct {
    const uint8_t *at;
    size_t left;
} Reader;

static inline Reader reader_of(const void *bytes, size_t size)
{
    return (Reader){ bytes, size };
}

MUST_USE static inline bool reader_take(Reader *r, size_t n, Reader *ret)
{
    if (n > r->left)
        return false;
    *ret = (Reader){ r->at, n };
    if (n) /* An empty reader may point nowhere. */
        r->at += n;
    r->left -= n;
    return true;
}

MUST_USE static inline bool reader_skip(Reader *r, size_t n)
{
    Reader skipped;
    return reader_take(r, n, &skipped);
}

MUST_USE static inline bool reader_copy(Reader *r, void *ret, size_t n)
{
    Reader field;
    if (!reader_take(r, n, &field))
        return false;
    if (n)
        memcpy(ret, field.at, n);
    return true;
}

/* A big-endian number of `width` bytes, at most eight. */
MUST_USE static inline bool reader_number(Reader *r, size_t width, uint64_t *ret)
{
    Reader field;
    if (!reader_take(r, width, &field))
        return false;
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | field.at[i];
    *ret = value;
    return true;
}

MUST_USE static inline bool reader_u8(Reader *r, uint8_t *ret)
{
    return reader_copy(r, ret, 1);
}

MUST_USE static inline bool reader_be16(Reader *r, uint16_t *ret)
{
    uint64_t value;
    if (!reader_number(r, 2, &value))
        return false;
    *ret = (uint16_t)value;
    return true;
}

MUST_USE static inline bool reader_be32(Reader *r, uint32_t *ret)
{
    uint64_t value;
    if (!reader_number(r, 4, &value))
        return false;
    *ret = (uint32_t)value;
    return true;
}

MUST_USE static inline bool reader_be64(Reader *r, uint64_t *ret)
{
    return reader_number(r, 8, ret);
}

/* A field that follows its own big-endian length of `width` bytes. */
MUST_USE static inline bool reader_prefixed(Reader *r, size_t width, Reader *ret)
{
    Reader rest = *r;
    uint64_t length;
    if (!reader_number(&rest, width, &length) || !reader_take(&rest, length, ret))
        return false;
    *r = rest;
    return true;
}

/* The bytes before the next `delimiter`, which is consumed too. */
MUST_USE static inline bool reader_until(Reader *r, uint8_t delimiter, Reader *ret)
{
    const uint8_t *found = r->left ? memchr(r->at, delimiter, r->left) : NULL;
    return found && reader_take(r, (size_t)(found - r->at), ret) && reader_skip(r, 1);
}

/* Consumes `text` if it comes next. */
MUST_USE static inline bool reader_literal(Reader *r, const char *text)
{
    size_t n = strlen(text);
    return n <= r->left && (n == 0 || memcmp(r->at, text, n) == 0) && reader_skip(r, n);
}

MUST_USE static inline bool reader_equals(Reader r, const char *text)
{
    return reader_literal(&r, text) && r.left == 0;
}

/* Copies all of `r` as a C string. Refuses an embedded NUL, which would hide the rest. */
MUST_USE static inline bool reader_to_string(Reader r, char *ret, size_t capacity)
{
    if (r.left >= capacity || (r.left && memchr(r.at, 0, r.left)))
        return false;
    ret[r.left] = '\0';
    return reader_copy(&r, ret, r.left);
}
