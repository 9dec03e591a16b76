#include "net/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    DnsQuery query;
    if (!dns_parse_query(reader_of(data, size), &query))
        return 0;
    char again[EGRESS_NAME_SIZE];
    if (*query.name) {
        g_assert_true(egress_name_normalize(reader_of(query.name, strlen(query.name)), again));
        g_assert_cmpstr(again, ==, query.name);
    }
    uint8_t bytes[DNS_MAX_ANSWER_SIZE];
    Writer answer = writer_into(bytes, sizeof bytes);
    const uint32_t addresses[EGRESS_MAX_ANSWERS] = { 0 };
    dns_write_answer(&answer, &query, query.problem, addresses, EGRESS_MAX_ANSWERS);
    g_assert_false(answer.overflowed);
    return 0;
}
