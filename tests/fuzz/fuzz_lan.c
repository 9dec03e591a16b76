/* Whatever another member sends, the guest gets it from that member, and addressed to itself. */
#include <glib.h>

#include "egress/address.h"
#include "egress/lan.h"
#include "net/compose.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static uint8_t output[FRAME_MAX_SIZE];
    const uint32_t member = LAN_FIRST_SUBNET + LAN_FIRST_HOST;
    Reader message = reader_of(bytes, size);
    Packet packet;
    if (packet_parse_for_member(message, &packet) && packet.datagram.left > size)
        g_error("a datagram is larger than its frame");

    Writer frame = writer_into(output, sizeof output);
    uint8_t protocol;
    if (!reader_u8(&message, &protocol) ||
        !compose_from_member(&frame, member, protocol, message) || frame.overflowed)
        return 0;
    if (!packet_parse_for_member(reader_of(output, frame.size), &packet) ||
        packet.from.address != member || packet.to.address != EGRESS_GUEST)
        g_error("a member chose an address");
    return 0;
}
