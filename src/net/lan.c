#include "net/lan.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Of all networks together, well within what the cable holds. */
#define MESSAGES_PER_TURN 32
/* A switch never waits for anyone, so it is behind only until it next runs. */
#define SWITCH_WAIT_MS 100

typedef struct {
    int port; /* -1 if this is unused */
    int watch_index;
    uint32_t address;
    uint8_t *names;
    size_t names_size;
    bool is_running[LAN_SUBNET_SIZE];
} Seat;

struct Lan {
    int line, watch_index;
    Cable *cable;
    size_t seated;
    Seat seats[LAN_MAX_JOINED];
    uint8_t message[LAN_MAX_MESSAGE_SIZE];
};

Lan *lan_new(int line, Cable *cable)
{
    Lan *lan = g_new0(Lan, 1);
    lan->line = line;
    lan->cable = cable;
    for (size_t i = 0; i < LAN_MAX_JOINED; i++)
        lan->seats[i].port = -1;
    return lan;
}

static void leave(Lan *lan, Seat *seat)
{
    lan->seated -= seat->port >= 0;
    fd_close(&seat->port);
    g_clear_pointer(&seat->names, g_free);
    seat->names_size = 0;
}

void lan_free(Lan *lan)
{
    for (size_t i = 0; i < LAN_MAX_JOINED; i++)
        leave(lan, &lan->seats[i]);
    g_free(lan);
}

static Seat *seat_for(Lan *lan, uint32_t address)
{
    for (size_t i = 0; i < LAN_MAX_JOINED; i++)
        if (lan->seats[i].port >= 0 &&
            lan_subnet_of(lan->seats[i].address) == lan_subnet_of(address))
            return &lan->seats[i];
    return NULL;
}

static void join(Lan *lan, uint32_t address, int *port)
{
    Seat *seat = seat_for(lan, address);
    /* The end of a port that it has left may not have been read yet. */
    for (size_t i = 0; !seat && i < LAN_MAX_JOINED; i++)
        if (lan->seats[i].port < 0 || fd_wait(lan->seats[i].port, 0, deadline_in(0)))
            seat = &lan->seats[i];
    if (!seat)
        return;
    leave(lan, seat);
    *seat = (Seat){ .port = fd_steal(port), .watch_index = -1, .address = address };
    lan->seated++;
}

static bool next_member(Reader *names, uint32_t *ret_address, Reader *ret_name)
{
    return reader_be32(names, ret_address) && reader_prefixed(names, 1, ret_name);
}

static void learn_names(Seat *seat, int file)
{
    struct stat status;
    if (!seat || fstat(file, &status) != 0 || status.st_size > LAN_MAX_NAMES_SIZE)
        return;
    g_free(seat->names);
    seat->names = g_malloc((size_t)status.st_size);
    ssize_t size = pread(file, seat->names, (size_t)status.st_size, 0);
    seat->names_size = (size_t)MAX(size, 0);

    memset(seat->is_running, 0, sizeof seat->is_running);
    Reader names = reader_of(seat->names, seat->names_size), name;
    for (uint32_t address; next_member(&names, &address, &name);)
        seat->is_running[address % LAN_SUBNET_SIZE] = true;
}

static void hear_daemon(Lan *lan)
{
    for (;;) {
        uint8_t bytes[LAN_ADDRESS_SIZE + 1], news;
        uint32_t address;
        auto_fd passed = -1;
        ssize_t size = fd_receive(lan->line, bytes, sizeof bytes, &passed);
        if (size < 0 && errno == EAGAIN)
            return;
        Reader message = reader_of(bytes, (size_t)MAX(size, 0));
        if (!reader_be32(&message, &address) || !reader_u8(&message, &news) || passed < 0) {
            lan->line = -1;
            return;
        }
        if (news == LAN_PORT)
            join(lan, address, &passed);
        else
            learn_names(seat_for(lan, address), passed);
    }
}

size_t lan_resolve(const Lan *lan, const char *name, uint32_t ret[static EGRESS_MAX_ANSWERS])
{
    size_t count = 0;
    for (size_t i = 0; *name && count == 0 && i < LAN_MAX_JOINED; i++) {
        const Seat *seat = &lan->seats[i];
        Reader names = reader_of(seat->names, seat->names_size), known;
        for (uint32_t address; count < EGRESS_MAX_ANSWERS && next_member(&names, &address, &known);)
            if (reader_equals(known, name))
                ret[count++] = address == seat->address ? EGRESS_GUEST : address;
    }
    return count;
}

static void send_to_switch(Lan *lan, const Seat *seat, const Packet *packet)
{
    Reader body = packet->datagram;
    if (!reader_skip(&body, IP_HEADER_SIZE))
        return;
    Writer message = writer_into(lan->message, sizeof lan->message);
    writer_number(&message, LAN_ADDRESS_SIZE, packet->to.address);
    writer_number(&message, 1, packet->protocol);
    writer_bytes(&message, body.at, body.left);
    while (send(seat->port, message.bytes, message.size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
           errno == EAGAIN && fd_wait(seat->port, POLLOUT, deadline_in(SWITCH_WAIT_MS)))
        continue;
}

bool lan_take_frame(Lan *lan, Reader frame)
{
    Packet packet;
    if (lan->seated == 0 || !packet_parse_for_member(frame, &packet))
        return false;
    const Seat *seat = seat_for(lan, packet.to.address);
    if (!seat)
        return false;
    if (packet.from.address != EGRESS_GUEST)
        return true;
    if (seat->is_running[packet.to.address % LAN_SUBNET_SIZE])
        send_to_switch(lan, seat, &packet);
    else
        cable_send_unreachable(lan->cable, UNREACHABLE_HOST, packet.datagram);
    return true;
}

static void hear_switch(Lan *lan, Seat *seat, size_t most)
{
    for (size_t i = 0; i < most; i++) {
        ssize_t size = recv(seat->port, lan->message, sizeof lan->message, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            leave(lan, seat);
        if (size <= 0)
            return;
        Reader message = reader_of(lan->message, (size_t)size);
        uint32_t from;
        uint8_t protocol;
        Writer frame = cable_reserve(lan->cable);
        if (reader_be32(&message, &from) && lan_subnet_of(from) == lan_subnet_of(seat->address) &&
            reader_u8(&message, &protocol) && compose_from_member(&frame, from, protocol, message))
            cable_commit(lan->cable, &frame);
    }
}

void lan_watch(Lan *lan, Watch *watch, bool flowing)
{
    for (size_t i = 0; i < LAN_MAX_JOINED; i++) {
        Seat *seat = &lan->seats[i];
        seat->watch_index = flowing && seat->port >= 0 ? watch_fd(watch, seat->port, POLLIN) : -1;
    }
    lan->watch_index = lan->line >= 0 ? watch_fd(watch, lan->line, POLLIN) : -1;
}

void lan_serve(Lan *lan, const Watch *watch)
{
    if (watch_events(watch, lan->watch_index))
        hear_daemon(lan);
    for (size_t i = 0; i < LAN_MAX_JOINED; i++)
        if (watch_events(watch, lan->seats[i].watch_index))
            hear_switch(lan, &lan->seats[i], MESSAGES_PER_TURN / lan->seated);
}
