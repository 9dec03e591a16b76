/* writer.h - builds a message in the caller's buffer. Needs no GLib, so the guest uses it.
 *
 * A write that does not fit sets `overflowed` and all later ones do nothing: check it once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint8_t *bytes;
    size_t capacity, size;
    bool overflowed;
} Writer;

static inline Writer writer_into(void *buffer, size_t capacity)
{
    return (Writer){ .bytes = buffer, .capacity = capacity };
}

static inline void writer_bytes(Writer *w, const void *bytes, size_t n)
{
    if (n > w->capacity - w->size)
        w->overflowed = true;
    if (w->overflowed || n == 0)
        return;
    memcpy(w->bytes + w->size, bytes, n);
    w->size += n;
}

/* A big-endian number of `width` bytes, at most eight. */
static inline void writer_number(Writer *w, size_t width, uint64_t value)
{
    uint8_t bytes[8];
    for (size_t i = width; i-- > 0; value >>= 8)
        bytes[i] = (uint8_t)value;
    if (value)
        w->overflowed = true;
    writer_bytes(w, bytes, width);
}

/* The counterpart of reader_prefixed(). */
static inline void writer_prefixed(Writer *w, size_t width, const void *bytes, size_t n)
{
    writer_number(w, width, n);
    writer_bytes(w, bytes, n);
}
