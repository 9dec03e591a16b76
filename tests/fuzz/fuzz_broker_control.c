/* Whatever a broker sends, the daemon accepts only events that it could have written itself. */
#include <sys/socket.h>

#include "egress/control.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define MAX_FUZZED_SIZE 16384

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int ends[2];
    if (size > MAX_FUZZED_SIZE || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 0;
    bool going = fd_write_all(ends[0], bytes, size, DEADLINE_NEVER);
    fd_close(&ends[0]);
    while (going) {
        g_auto(ControlMessage) message = { .fd = -1 };
        EgressEvent event;
        going = control_receive_from_broker(ends[1], &message);
        if (!going || !egress_event_decode(message.body, &event))
            continue;
        uint8_t again[sizeof event];
        Writer out = writer_into(again, sizeof again);
        egress_event_encode(&event, &out);
        if (out.size != message.body.left || memcmp(again, message.body.at, out.size) != 0)
            g_error("an event changed on its way");
    }
    fd_close(&ends[1]);
    return 0;
}
