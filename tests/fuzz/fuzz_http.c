/* The first byte picks the direction and how the rest is split. */
#include <stdlib.h>

#include "../unit/http_support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const methods[] = { NULL, "GET", "HEAD", "CONNECT" };
    Reader input = reader_of(data, size);
    uint8_t choice;
    if (!reader_u8(&input, &choice))
        return 0;
    const char *method = methods[choice % 4], *code;
    g_autoptr(GString) whole = wire_rewrite(input, method, 0, false, &code);
    g_autoptr(GString) split = wire_rewrite(input, method, 1 + choice / 8, choice & 4, &code);
    g_autoptr(GString) twice =
        wire_rewrite(reader_of(whole->str, whole->len), method, 0, false, &code);
    if (!g_string_equal(whole, split) || !g_string_equal(whole, twice))
        abort();
    return 0;
}
