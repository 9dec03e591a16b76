#include "audit/checkpoint.h"

#include <inttypes.h>

#include "audit/entry.h"
#include "base/file.h"
#include "base/text.h"
#include "crypto/hex.h"

static char *payload_of(const AuditCheckpoint *checkpoint)
{
    g_autofree char *root = text_hex(checkpoint->root.bytes, DIGEST_SIZE);
    return g_strdup_printf("1\n%s\n%" PRIu64 "\n%s\n%" PRIu64 "\n%" PRId64 "\n%s\n",
                           checkpoint->log_id, checkpoint->size, root, checkpoint->first,
                           checkpoint->retention_ms, checkpoint->time);
}

json_t *audit_checkpoint_sign(const AuditCheckpoint *checkpoint, const Key *key, GError **error)
{
    AuditCheckpoint dated = *checkpoint;
    g_autofree char *now = audit_time_format(g_get_real_time());
    g_strlcpy(dated.time, now, sizeof dated.time);
    g_autofree char *payload = payload_of(&dated);
    json_t *envelope =
        envelope_sign(key, PURPOSE_AUDIT_CHECKPOINT, payload, strlen(payload), error);
    if (!envelope)
        return NULL;
    g_autofree char *root = text_hex(dated.root.bytes, DIGEST_SIZE);
    g_autofree char *public_key = key_public_pem(key);
    return json_pack("{si ss sI ss sI sI ss ss so}", "v", 1, "log", dated.log_id, "size",
                     (json_int_t)dated.size, "root", root, "first", (json_int_t)dated.first,
                     "retention_ms", (json_int_t)dated.retention_ms, "time", now, "public_key",
                     public_key, "signature", envelope);
}

static bool copy_word(const json_t *object, const char *key, const char *alphabet, char *ret,
                      size_t capacity)
{
    const char *text = json_get_string(object, key);
    return g_strlcpy(ret, text, capacity) == capacity - 1 && !text[strspn(text, alphabet)];
}

static bool read_members(const json_t *object, AuditCheckpoint *ret)
{
    static const Field fields[] = {
        { "v", FIELD_INTEGER, true },        { "log", FIELD_STRING, true },
        { "size", FIELD_INTEGER, true },     { "root", FIELD_STRING, true },
        { "first", FIELD_INTEGER, true },    { "retention_ms", FIELD_INTEGER, true },
        { "time", FIELD_STRING, true },      { "public_key", FIELD_STRING, true },
        { "signature", FIELD_OBJECT, true }, { 0 },
    };
    if (!json_is_object(object) || !json_check_fields(object, fields, NULL))
        return false;
    int64_t size = json_get_integer(object, "size", -1);
    int64_t first = json_get_integer(object, "first", -1);
    const char *root = json_get_string(object, "root");
    ret->size = (uint64_t)size;
    ret->first = (uint64_t)first;
    ret->retention_ms = json_get_integer(object, "retention_ms", -1);
    return json_get_integer(object, "v", 0) == 1 && size >= 0 && first >= 1 &&
           ret->retention_ms >= 0 &&
           hex_decode(reader_of(root, strlen(root)), ret->root.bytes, DIGEST_SIZE) &&
           copy_word(object, "log", "0123456789abcdef", ret->log_id, sizeof ret->log_id) &&
           copy_word(object, "time", "0123456789-:.TZ", ret->time, sizeof ret->time);
}

static bool refuse(GError **error)
{
    return fail(error, "checkpoint.damaged",
                "this is not a checkpoint of an audit log\nMake one with: kosa8 audit checkpoint");
}

bool audit_checkpoint_parse(const json_t *object, const Key *trusted, AuditCheckpoint *ret,
                            GError **error)
{
    AuditCheckpoint checkpoint = { 0 };
    if (json_get_integer(object, "v", 0) > 1)
        return fail(error, "checkpoint.incompatible",
                    "the checkpoint is from a later kosa8\nUpgrade kosa8.");
    if (!read_members(object, &checkpoint))
        return refuse(error);
    g_autoptr(Key) named = key_parse_public(json_get_string(object, "public_key"), NULL);
    if (!named)
        return refuse(error);

    const json_t *envelope = json_object_get(object, "signature");
    g_autofree char *payload = payload_of(&checkpoint);
    if (!envelope_verify(envelope, trusted ? trusted : named, PURPOSE_AUDIT_CHECKPOINT, payload,
                         strlen(payload), error))
        return false;
    if (!g_str_equal(key_id(named), envelope_claimed_signer(envelope)))
        return refuse(error);
    g_strlcpy(checkpoint.signer, key_id(named), sizeof checkpoint.signer);
    *ret = checkpoint;
    return true;
}

bool audit_checkpoint_load(const char *path, const Key *trusted, AuditCheckpoint *ret,
                           GError **error)
{
    g_autofree char *text = file_read_text(path, AUDIT_CHECKPOINT_MAX_FILE_SIZE, error);
    if (!text)
        return false;
    g_autoptr(json_t) object = json_parse(text, strlen(text), NULL);
    if (audit_checkpoint_parse(object, trusted, ret, error))
        return true;
    g_autofree char *shown = text_escape(path, -1);
    g_prefix_error(error, "%s: ", shown);
    return false;
}
