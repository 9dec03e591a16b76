/* Anchors and checkpoints come back from other machines, and inside evidence. */
#include "audit/anchor.h"
#include "audit/checkpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static AuditKey key;
    if (!key.hmac)
        key.hmac = hmac_new((const uint8_t[32]){ 0 }, 32);

    AuditAnchor anchor;
    if (audit_anchor_parse(reader_of(bytes, size), ANCHOR_RETENTION, NULL, &anchor))
        merkle_root(&anchor.tree);
    if (audit_anchor_parse(reader_of(bytes, size), ANCHOR_RETENTION, &key, &anchor))
        g_error("an anchor was forged");

    g_autoptr(json_t) object = json_parse(bytes, size, NULL);
    AuditCheckpoint checkpoint;
    if (audit_checkpoint_parse(object, NULL, &checkpoint, NULL) &&
        !digest_is_hex(checkpoint.signer))
        g_error("a checkpoint has no signer");
    return 0;
}
