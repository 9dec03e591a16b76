/* A body keeps its length and loses every echo, wherever it is cut. Any frames can be filtered. */
#include "broker/websocket.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define KEY "abaabaab"

static bool discard(void *context, Reader bytes)
{
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(Scrubber) body = scrubber_new(), frames = scrubber_new();
    g_autoptr(WebSocketFilter) filter = websocket_filter_new(frames, discard, NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    scrubber_add_text(body, KEY);
    scrubber_add_text(frames, KEY);

    bool framed = true;
    for (Reader rest = reader_of(bytes, size), piece; rest.left;) {
        if (!reader_take(&rest, MIN(rest.left, 1U + *rest.at % 13), &piece))
            break;
        framed = framed && websocket_filter_feed(filter, piece);
        memcpy(scrubber_space(body), piece.at, piece.left);
        Reader safe = scrubber_release(body, piece.left, rest.left == 0);
        g_string_append_len(out, (const char *)safe.at, (gssize)safe.left);
    }
    if (out->len != size || memmem(out->str, out->len, KEY, strlen(KEY)))
        g_error("an echo got through");
    return 0;
}
