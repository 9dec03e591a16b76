#include "net/dns.h"

#define HEADER_SIZE 12
#define RECORD_SIZE 16
#define MAX_LABEL_SIZE 63

#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_WANTS_RECURSION 0x0100
#define FLAG_OFFERS_RECURSION 0x0080

#define TYPE_A 1
#define TYPE_ANY 255
#define CLASS_INTERNET 1
#define POINTER_TO_QUESTION (0xc000 | HEADER_SIZE)

/* A question is the first name in its message, so it has nothing to point back at. */
static bool parse_question(Reader r, DnsQuery *query)
{
    Reader start = r, label;
    uint8_t dotted[DNS_MAX_QUESTION_SIZE];
    Writer name = writer_into(dotted, sizeof dotted);
    bool plain = true;
    for (;;) {
        if (!reader_prefixed(&r, 1, &label) || label.left > MAX_LABEL_SIZE)
            return false;
        if (label.left == 0)
            break;
        plain = plain && !memchr(label.at, '.', label.left);
        writer_bytes(&name, label.at, label.left);
        writer_bytes(&name, ".", 1);
    }

    uint16_t type, class;
    if (!reader_be16(&r, &type) || !reader_be16(&r, &class))
        return false;
    size_t size = start.left - r.left;
    if (size > sizeof query->question || !reader_copy(&start, query->question, size))
        return false;
    query->question_size = size;
    query->wants_addresses = class == CLASS_INTERNET && (type == TYPE_A || type == TYPE_ANY);
    if (!plain || !egress_name_normalize(reader_of(dotted, name.size), query->name))
        query->name[0] = '\0';
    return true;
}

bool dns_parse_query(Reader message, DnsQuery *ret)
{
    uint16_t id, flags, questions;
    if (!reader_be16(&message, &id) || !reader_be16(&message, &flags) || (flags & FLAG_RESPONSE) ||
        !reader_be16(&message, &questions) || !reader_skip(&message, 6))
        return false;
    *ret = (DnsQuery){ .id = id, .wants_recursion = flags & FLAG_WANTS_RECURSION };
    if (flags & FLAG_OPCODE)
        ret->problem = DNS_NOT_IMPLEMENTED;
    else if (questions != 1 || !parse_question(message, ret))
        ret->problem = DNS_FORMAT_ERROR;
    return true;
}

void dns_write_answer(Writer *w, const DnsQuery *query, DnsCode code, const uint32_t *addresses,
                      size_t count)
{
    count = MIN(count, (DNS_MAX_ANSWER_SIZE - HEADER_SIZE - query->question_size) / RECORD_SIZE);
    writer_number(w, 2, query->id);
    writer_number(w, 2,
                  FLAG_RESPONSE | FLAG_OFFERS_RECURSION |
                      (query->wants_recursion ? FLAG_WANTS_RECURSION : 0) | code);
    writer_number(w, 2, query->question_size ? 1 : 0);
    writer_number(w, 2, count);
    writer_number(w, 4, 0); /* no authority or additional records */
    writer_bytes(w, query->question, query->question_size);
    for (size_t i = 0; i < count; i++) {
        writer_number(w, 2, POINTER_TO_QUESTION);
        writer_number(w, 2, TYPE_A);
        writer_number(w, 2, CLASS_INTERNET);
        writer_number(w, 4, DNS_TTL_SECONDS);
        writer_number(w, 2, 4);
        writer_number(w, 4, addresses[i]);
    }
}
