/* hex.h - lower-case hex in the caller's own buffers, so that a secret leaves no copy behind. */
#pragma once

#include "base/reader.h"

/* Writes 2 * size digits and a NUL. */
static inline void hex_encode(const uint8_t *bytes, size_t size, char *ret)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < size; i++) {
        ret[2 * i] = digits[bytes[i] >> 4];
        ret[2 * i + 1] = digits[bytes[i] & 15];
    }
    ret[2 * size] = '\0';
}

MUST_USE static inline bool hex_take_digit(Reader *text, uint8_t *ret)
{
    uint8_t c;
    if (!reader_u8(text, &c))
        return false;
    *ret = (uint8_t)(c <= '9' ? c - '0' : c - 'a' + 10);
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
}

/* `text` must spell exactly `size` bytes. */
MUST_USE static inline bool hex_decode(Reader text, uint8_t *ret, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        uint8_t high, low;
        if (!hex_take_digit(&text, &high) || !hex_take_digit(&text, &low))
            return false;
        ret[i] = (uint8_t)(high << 4 | low);
    }
    return text.left == 0;
}
