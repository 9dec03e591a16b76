/* link.h - what kosa8-net and kosa8-broker say to each other, over a SOCK_SEQPACKET pair.
 *
 * The broker distrusts kosa8-net: it judges each request again, and hands over only Unix sockets
 * whose far end it holds. It may answer requests in any order, and must answer each one.
 *
 * kosa8-net starts with no arguments and these descriptors, denies everything until the first
 * LINK_POLICY, and exits when either closes. It reads the link before the frames, so a policy
 * applies to every frame that the guest sends after link_send() returns. */
#pragma once

#include "egress/names.h"

#define NET_FRAMES_FD 3
#define NET_LINK_FD 4

#define LINK_MAX_SIZE (1024 + EGRESS_MAX_RULES * EGRESS_RULE_SIZE)
#define LINK_MAX_FLOWS 1024 /* streams open or asked for at once */
#define LINK_MAX_LOOKUPS 64 /* LINK_RESOLVE awaiting an answer */

typedef enum {
    /* From the broker. */
    LINK_POLICY = 1, /* policy. Connections that it does not allow are reset. */
    LINK_RESOLVED,   /* id, status, addresses (each passed by egress_judge_answer) */
    LINK_OPENED,     /* id, status; with LINK_OK, a descriptor: SOCK_STREAM for TCP, and
                      * SOCK_SEQPACKET for UDP, one datagram to a message */
    LINK_RESET,      /* id of a stream. Sent before closing it, it makes the guest see a reset. */
    LINK_CAPTURE, /* count (the most bytes to write), and a descriptor for a pcap of all frames */
    /* From kosa8-net. */
    LINK_RESOLVE, /* id, name. Never one of the two .kosa8.internal names. */
    LINK_OPEN,    /* id, protocol (TCP or UDP), address, port. Never port 53. */
    LINK_DENIED,  /* protocol, reason, count, and whichever of name, address, port apply. Only for
                   * its own denials; the broker reports those that it answers LINK_REFUSED. */
    LINK_TYPE_END,
} LinkType;

typedef enum {
    LINK_OK,
    LINK_REFUSED,   /* denied, or the far end refused: NXDOMAIN, a reset, or ICMP */
    LINK_NOT_FOUND, /* no such name: NXDOMAIN */
    LINK_FAILED,    /* SERVFAIL, or ICMP host unreachable */
    LINK_STATUS_COUNT,
} LinkStatus;

/* Fields that a type does not use are zero. */
typedef struct {
    LinkType type;
    uint32_t id;
    LinkStatus status;
    EgressProtocol protocol;
    EgressReason reason;
    uint32_t count;
    uint32_t address;
    uint16_t port;
    char name[EGRESS_NAME_SIZE]; /* normalised, or empty */
    size_t address_count;
    uint32_t addresses[EGRESS_MAX_ANSWERS];
    Reader policy; /* as egress_policy_format() writes it; borrowed */
} LinkMessage;

/* The size written, or 0 if it does not fit. */
size_t link_encode(const LinkMessage *message, void *buffer, size_t capacity);
/* Checks every enumeration, and the form of the name. */
MUST_USE bool link_decode(Reader bytes, LinkMessage *ret);

/* Sends a copy of `passed` too, unless that is -1. Any thread may call it. Sets errno. */
MUST_USE bool link_send(int link, const LinkMessage *message, int passed);
/* Fails with ECONNRESET at the end, and EBADMSG for a malformed message. With a NULL `ret_passed`,
 * a descriptor makes the message malformed. ret->policy points into `buffer`; a buffer of 1024
 * bytes holds any other message. */
MUST_USE bool link_receive(int link, void *buffer, size_t capacity, LinkMessage *ret,
                           int *ret_passed);
