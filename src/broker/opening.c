#include "broker/opening.h"

#include <errno.h>
#include <poll.h>

OpeningStep opening_read(Opening *opening, Stream *guest, int other, bool patient)
{
    while (opening->kind <= SNIFF_INCOMPLETE) {
        if (stream_is_quiet(guest)) {
            struct pollfd fds[] = { { stream_fd(guest), POLLIN }, { other, POLLIN } };
            bool forever = patient || opening->kind == SNIFF_INCOMPLETE;
            int ready = poll(fds, G_N_ELEMENTS(fds), forever ? -1 : OPENING_QUIET_MS);
            if (ready == 0)
                return OPENING_QUIET;
            if (ready > 0 && fds[1].revents)
                return OPENING_OTHER_READY;
            if (ready < 0 && errno == EINTR)
                continue;
        }
        ssize_t size =
            stream_read(guest, &opening->bytes[opening->size], SNIFF_MAX_SIZE - opening->size);
        if (size <= 0) {
            opening->kind = opening->kind == SNIFF_UNDECIDED ? SNIFF_OTHER : SNIFF_MALFORMED;
            break;
        }
        opening->size += (size_t)size;
        opening->kind = sniff_classify(reader_of(opening->bytes, opening->size), opening->name);
        patient = false;
    }
    return OPENING_DECIDED;
}

Reader opening_unsent(const Opening *opening)
{
    return reader_of(&opening->bytes[opening->forwarded], opening->size - opening->forwarded);
}
