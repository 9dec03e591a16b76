#include "sandbox/core/seal.h"

#include "crypto/digest.h"
#include "crypto/envelope.h"

#define STATEMENT_VERSION 1

static char *statement_of(const Snapshot *snapshot)
{
    /* With its seal, whose random signature keeps the variables in it from being guessed. */
    g_autoptr(json_t) record = snapshot_to_json(snapshot);
    g_autofree char *text = json_canonical(record);
    g_autofree char *digest = digest_hex_of(text, strlen(text));
    g_autoptr(json_t) statement = json_pack(
        "{si ss ss ss* sI sb sO ss}", "v", STATEMENT_VERSION, "sandbox", snapshot->sandbox, "name",
        snapshot->name, "label", snapshot->label, "created", (json_int_t)snapshot->created,
        "encrypted", json_get_bool(snapshot->profile, "encrypted"), "manifest",
        json_object_get(record, "manifest"), "record", digest);
    return json_canonical(statement);
}

bool seal_and_record(Engine *engine, Snapshot *snapshot, GError **error)
{
    g_autofree char *path = g_build_filename(engine->home, "keys", "seal", NULL);
    g_autoptr(Key) key = snapshot_add_seal(snapshot, engine->home, error)
                             ? key_load_private(path, NULL, error)
                             : NULL;
    if (!key)
        return false;
    g_autofree char *statement = statement_of(snapshot), *pem = key_public_pem(key);
    json_t *envelope = envelope_sign(key, PURPOSE_SEAL, statement, strlen(statement), error);
    return envelope && engine_log(engine, "seal.record", snapshot->sandbox, "ok",
                                  json_pack("{ss ss ss so}", "name", snapshot->name, "statement",
                                            statement, "public_key", pem, "envelope", envelope),
                                  error);
}
