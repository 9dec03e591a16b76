#include "net/resolver.h"

#include <errno.h>
#include <sys/socket.h>

#include "net/dns.h"

#define MAX_STREAMS 16 /* one more closes the oldest */
#define MAX_STREAM_QUERY_SIZE 2048

typedef struct {
    uint32_t serial; /* never 0 */
    int fd, watch_index;
    bool input_ended;
    unsigned awaited;
    size_t size;
    uint8_t input[2 + MAX_STREAM_QUERY_SIZE];
} QueryStream;

typedef struct {
    uint32_t stream; /* its serial, or 0 for UDP */
    Endpoint guest, server;
} Asker;

typedef struct {
    bool waiting;
    Asker asker;
    DnsQuery query;
} Lookup;

struct Resolver {
    Guard *guard;
    const Lan *lan;
    Cable *cable;
    Uplink *uplink;
    uint32_t last_serial;
    QueryStream *streams[MAX_STREAMS];
    Lookup lookups[LINK_MAX_LOOKUPS]; /* a request's id is its index */
};

Resolver *resolver_new(Guard *guard, const Lan *lan, Cable *cable, Uplink *uplink)
{
    Resolver *resolver = g_new0(Resolver, 1);
    resolver->guard = guard;
    resolver->lan = lan;
    resolver->cable = cable;
    resolver->uplink = uplink;
    return resolver;
}

static void close_stream(QueryStream **slot)
{
    if (*slot)
        fd_close(&(*slot)->fd);
    g_clear_pointer(slot, g_free);
}

void resolver_free(Resolver *resolver)
{
    for (size_t i = 0; i < MAX_STREAMS; i++)
        close_stream(&resolver->streams[i]);
    g_free(resolver);
}

static QueryStream *find_stream(const Resolver *resolver, uint32_t serial)
{
    for (size_t i = 0; i < MAX_STREAMS; i++)
        if (resolver->streams[i] && resolver->streams[i]->serial == serial)
            return resolver->streams[i];
    return NULL;
}

static void answer(Resolver *resolver, Asker asker, const DnsQuery *query, DnsCode code,
                   const uint32_t *addresses, size_t count)
{
    uint8_t bytes[DNS_MAX_ANSWER_SIZE], framed_bytes[2 + sizeof bytes];
    Writer message = writer_into(bytes, sizeof bytes);
    dns_write_answer(&message, query, code, addresses, query->wants_addresses ? count : 0);
    if (!asker.stream) {
        cable_send_udp(resolver->cable, asker.server, asker.guest, reader_of(bytes, message.size));
        return;
    }
    QueryStream *stream = find_stream(resolver, asker.stream);
    if (!stream)
        return;
    Writer framed = writer_into(framed_bytes, sizeof framed_bytes);
    writer_prefixed(&framed, 2, bytes, message.size);
    stream->awaited--;
    /* A client that reads no answers gets no more. */
    if (send(stream->fd, framed_bytes, framed.size, MSG_NOSIGNAL) != (ssize_t)framed.size)
        shutdown(stream->fd, SHUT_RDWR);
}

static bool ask_broker(Resolver *resolver, Asker asker, const DnsQuery *query)
{
    for (uint32_t i = 0; i < LINK_MAX_LOOKUPS; i++) {
        if (resolver->lookups[i].waiting)
            continue;
        resolver->lookups[i] = (Lookup){ true, asker, *query };
        LinkMessage request = { .type = LINK_RESOLVE, .id = i };
        g_strlcpy(request.name, query->name, sizeof request.name);
        uplink_request(resolver->uplink, &request);
        return true;
    }
    return false;
}

static EgressReason judge_query(const Resolver *resolver, const DnsQuery *query)
{
    if (!*query->name || g_str_has_suffix(query->name, ".in-addr.arpa") ||
        g_str_has_suffix(query->name, ".ip6.arpa"))
        return EGRESS_UNSUPPORTED;
    return egress_judge_name(resolver->guard->policy, query->name).reason;
}

static void take_query(Resolver *resolver, Asker asker, const DnsQuery *query)
{
    if (query->problem) {
        answer(resolver, asker, query, query->problem, NULL, 0);
        return;
    }
    bool is_host = g_str_equal(query->name, EGRESS_HOST_NAME);
    if (is_host || g_str_equal(query->name, EGRESS_BROKER_NAME)) {
        uint32_t address = is_host ? EGRESS_HOST : EGRESS_BROKER;
        answer(resolver, asker, query, DNS_OK, &address, 1);
        return;
    }

    EgressTarget target = { EGRESS_DNS, query->name };
    EgressReason reason = judge_query(resolver, query);
    uint32_t members[EGRESS_MAX_ANSWERS];
    size_t count = lan_resolve(resolver->lan, query->name, members);
    if (count > 0) {
        answer(resolver, asker, query, DNS_OK, members, count);
        return;
    }
    if (reason != EGRESS_ALLOWED) {
        if (query->wants_addresses)
            uplink_report(resolver->uplink, &target, reason);
        else
            uplink_report_once(resolver->uplink, &target, reason);
        answer(resolver, asker, query, DNS_NO_SUCH_NAME, NULL, 0);
    } else if (!query->wants_addresses) {
        answer(resolver, asker, query, DNS_OK, NULL, 0);
    } else if (!ask_broker(resolver, asker, query)) {
        uplink_report(resolver->uplink, &target, EGRESS_TOO_MANY);
        answer(resolver, asker, query, DNS_SERVER_FAILURE, NULL, 0);
    }
}

void resolver_take_datagram(Resolver *resolver, const Packet *packet)
{
    DnsQuery query;
    if (dns_parse_query(packet->payload, &query))
        take_query(resolver, (Asker){ .guest = packet->from, .server = packet->to }, &query);
}

void resolver_take_answer(Resolver *resolver, const LinkMessage *resolved)
{
    if (resolved->id >= LINK_MAX_LOOKUPS || !resolver->lookups[resolved->id].waiting)
        return;
    Lookup *lookup = &resolver->lookups[resolved->id];
    lookup->waiting = false;
    if (resolved->status != LINK_OK) {
        DnsCode code = resolved->status == LINK_FAILED ? DNS_SERVER_FAILURE : DNS_NO_SUCH_NAME;
        answer(resolver, lookup->asker, &lookup->query, code, NULL, 0);
        return;
    }
    for (size_t i = 0; i < resolved->address_count; i++)
        egress_names_bind(resolver->guard->names, lookup->query.name, resolved->addresses[i]);
    answer(resolver, lookup->asker, &lookup->query, DNS_OK, resolved->addresses,
           resolved->address_count);
}

int resolver_open_stream(Resolver *resolver)
{
    QueryStream **slot = &resolver->streams[0];
    for (size_t i = 1; i < MAX_STREAMS && *slot; i++)
        if (!resolver->streams[i] || resolver->streams[i]->serial < (*slot)->serial)
            slot = &resolver->streams[i];
    close_stream(slot);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) < 0)
        return -1;
    *slot = g_new0(QueryStream, 1);
    resolver->last_serial = resolver->last_serial % UINT32_MAX + 1;
    (*slot)->serial = resolver->last_serial;
    (*slot)->fd = pair[0];
    (*slot)->watch_index = -1;
    return pair[1];
}

static void read_stream(Resolver *resolver, QueryStream *stream)
{
    ssize_t size =
        recv(stream->fd, stream->input + stream->size, sizeof stream->input - stream->size, 0);
    if (size <= 0) {
        stream->input_ended = size == 0 || errno != EAGAIN;
        return;
    }
    Reader unread = reader_of(stream->input, stream->size + (size_t)size), message;
    DnsQuery query;
    while (reader_prefixed(&unread, 2, &message)) {
        if (!dns_parse_query(message, &query))
            continue;
        stream->awaited++;
        take_query(resolver, (Asker){ .stream = stream->serial }, &query);
    }
    memmove(stream->input, unread.at, unread.left);
    stream->size = unread.left;
    stream->input_ended = stream->size == sizeof stream->input;
}

void resolver_watch(Resolver *resolver, Watch *watch)
{
    for (size_t i = 0; i < MAX_STREAMS; i++) {
        QueryStream *stream = resolver->streams[i];
        if (!stream)
            continue;
        stream->watch_index = stream->input_ended ? -1 : watch_fd(watch, stream->fd, POLLIN);
        if (stream->input_ended && stream->awaited == 0)
            close_stream(&resolver->streams[i]);
    }
}

void resolver_serve(Resolver *resolver, const Watch *watch)
{
    for (size_t i = 0; i < MAX_STREAMS; i++)
        if (resolver->streams[i] && watch_events(watch, resolver->streams[i]->watch_index))
            read_stream(resolver, resolver->streams[i]);
}
