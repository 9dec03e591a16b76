/* dns.h - reads a query and writes its answer (RFC 1035). No byte of a query is ever forwarded. */
#pragma once

#include "base/writer.h"
#include "egress/names.h"

#define DNS_MAX_ANSWER_SIZE 512
#define DNS_MAX_QUESTION_SIZE (255 + 4)
#define DNS_TTL_SECONDS 60

typedef enum {
    DNS_OK = 0,
    DNS_FORMAT_ERROR = 1,
    DNS_SERVER_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
} DnsCode;

typedef struct {
    uint16_t id;
    bool wants_recursion, wants_addresses;
    DnsCode problem;             /* DNS_OK if the question could be read */
    char name[EGRESS_NAME_SIZE]; /* normalised; empty if it is not a host name */
    uint8_t question[DNS_MAX_QUESTION_SIZE];
    size_t question_size;
} DnsQuery;

/* Fails for a message that deserves no answer at all. */
MUST_USE bool dns_parse_query(Reader message, DnsQuery *ret);
/* Writes as many of the addresses as fit in DNS_MAX_ANSWER_SIZE. */
void dns_write_answer(Writer *w, const DnsQuery *query, DnsCode code, const uint32_t *addresses,
                      size_t count);
