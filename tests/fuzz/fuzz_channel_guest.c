/* Whatever came before, a greeting restarts the guest's receiver. */
#include <glib.h>

#include "channel/wire/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static WireEvent feed(WireReceiver *receiver, Reader input)
{
    WireEvent event = WIRE_NEEDS_MORE;
    while (input.left) {
        event = wire_receive(receiver, &input);
        if (event != WIRE_GOT_FRAME)
            continue;
        Reader payload = receiver->frame.payload;
        g_autofree uint8_t *exact = g_memdup2(payload.at, payload.left);
        WireRequest request;
        if (wire_get_request(reader_of(exact, payload.left), &request))
            g_assert_cmpuint(g_strv_length((char **)request.argv), <, payload.left);
        wire_request_clear(&request);
    }
    return event;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const uint8_t nonce[WIRE_NONCE_SIZE] = { 1, 2, 3 };
    g_autofree WireReceiver *receiver = g_new0(WireReceiver, 1);
    feed(receiver, reader_of(bytes, size));

    ByteQueue greeting = { 0 };
    wire_put_greeting(&greeting, nonce);
    g_assert_cmpint(feed(receiver, byte_queue_view(&greeting)), ==, WIRE_GOT_GREETING);
    g_assert_cmpmem(receiver->greeting.nonce, WIRE_NONCE_SIZE, nonce, sizeof nonce);
    byte_queue_clear(&greeting);
    return 0;
}
