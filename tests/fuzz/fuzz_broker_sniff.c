/* A decision about a connection's first bytes never depends on where they were cut. */
#include "broker/sniff.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char name[EGRESS_NAME_SIZE], early_name[EGRESS_NAME_SIZE];
    SniffKind kind = sniff_classify(reader_of(bytes, size), name);
    for (size_t cut = 0; cut < size; cut += 1 + size / 16) {
        SniffKind early = sniff_classify(reader_of(bytes, cut), early_name);
        if (early > SNIFF_INCOMPLETE && (early != kind || !g_str_equal(name, early_name)))
            g_error("a decision changed as more bytes came");
    }
    return 0;
}
