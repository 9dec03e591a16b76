#include "egress/link.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    LinkMessage message, again;
    if (!link_decode(reader_of(data, size), &message))
        return 0;
    g_autofree uint8_t *bytes = g_malloc(size);
    g_assert_true(link_decode(reader_of(bytes, link_encode(&message, bytes, size)), &again));
    g_assert_cmpstr(again.name, ==, message.name);
    g_assert_cmpmem(again.addresses, sizeof again.addresses, message.addresses,
                    sizeof message.addresses);

    /* What the broker does with a report. */
    EgressTarget target = { message.protocol, message.name, message.address, message.port };
    g_free(egress_suggest_rule(&target, message.reason));
    g_assert_nonnull(egress_reason_word(message.reason));
    g_assert_nonnull(egress_protocol_word(message.protocol));
    return 0;
}
