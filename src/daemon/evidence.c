#include "daemon/evidence.h"

#include <openssl/crypto.h>

#include "audit/query.h"
#include "base/text.h"
#include "crypto/provider.h"
#include "evidence/export.h"
#include "govern/licence_file.h"
#include "sandbox/governance.h"
#include "sandbox/operations.h"

static bool add_time(json_t *scope, const json_t *args, const char *key, GError **error)
{
    const char *text = json_get_string(args, key);
    g_autofree char *time = text ? audit_query_time(key, text, error) : NULL;
    return !text || (time && json_object_set_new(scope, key, json_string(time)) == 0);
}

static json_t *read_scope(const json_t *args, GError **error)
{
    const char *sandbox = json_get_string(args, "sandbox");
    g_autoptr(json_t) scope = json_pack("{ss*}", "sandbox", sandbox);
    return (!sandbox || text_check_name("sandbox name", sandbox, error)) &&
                   add_time(scope, args, "since", error) && add_time(scope, args, "until", error)
               ? g_steal_pointer(&scope)
               : NULL;
}

static int count_with(const json_t *list, const char *key)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        count += json_get_bool(json_array_get(list, i), key);
    return count;
}

static json_t *describe_host(Engine *engine)
{
    g_autoptr(json_t) status = engine_status(engine, NULL, NULL, NULL);
    g_autoptr(json_t) of_sandboxes = sandbox_list(engine, NULL, NULL, NULL);
    g_autoptr(json_t) of_snapshots = snapshot_list(engine, NULL, NULL, NULL);
    const json_t *sandboxes = json_object_get(of_sandboxes, "sandboxes");
    const json_t *snapshots = json_object_get(of_snapshots, "snapshots");
    g_autofree char *name = g_utf8_make_valid(g_get_host_name(), -1);
    return json_pack(
        "{ss ss ss? ss? ss sb si si si si si sb}", "name", name, "version", KOSA8_VERSION,
        "accelerator", json_get_string(status, "accelerator"), "qemu",
        json_get_string(status, "qemu"), "openssl", OpenSSL_version(OPENSSL_VERSION), "fips",
        provider_is_fips(), "sandboxes", (int)json_array_size(sandboxes), "encrypted_sandboxes",
        count_with(sandboxes, "encrypted"), "snapshots", (int)json_array_size(snapshots),
        "encrypted_snapshots", count_with(snapshots, "encrypted"), "sealed_snapshots",
        count_with(snapshots, "sealed"), "licence_installed", licence_file_exists(engine->home));
}

static Package *export(const Request *request, const json_t *scope, GError **error)
{
    const char *pem = json_get_string(request->args, "signer");
    g_autoptr(Key) signer = pem ? key_parse_public(pem, error) : NULL;
    if (pem && !signer)
        return NULL;
    Engine *engine = request->engine;
    g_autoptr(Policy) policy = engine_policy(engine);
    g_autoptr(json_t) history = governance_history(engine, error);
    g_autoptr(json_t) host = describe_host(engine);
    g_autoptr(json_t) licence = licence_file_read(engine->home, NULL);
    ExportRequest wanted = { engine->home, scope,  request->caller->name, signer, policy, history,
                             host,         licence };
    return history ? evidence_export(&wanted, error) : NULL;
}

static bool send_part(void *connection, const void *bytes, size_t size, GError **error)
{
    return http_write_body(connection, bytes, size, error);
}

json_t *serve_evidence(Request *request, GError **error)
{
    static const Field fields[] = { { "sandbox", FIELD_STRING },
                                    { "since", FIELD_STRING },
                                    { "until", FIELD_STRING },
                                    { "signer", FIELD_STRING },
                                    { 0 } };
    /* A query makes a number of a name such as 42. */
    const char *key;
    json_t *value;
    json_object_foreach (request->args, key, value) {
        g_autofree char *text = json_is_string(value) ? NULL : json_canonical(value);
        if (text)
            json_object_set_new(request->args, key, json_string(text));
    }
    g_autoptr(json_t) scope =
        json_check_fields(request->args, fields, error) ? read_scope(request->args, error) : NULL;
    g_autoptr(Package) package = scope ? export(request, scope, error) : NULL;
    if (!package || !request_answer_stream(request, error) ||
        !package_write(package, send_part, request->connection, error))
        return NULL;
    Reader manifest = package_file(package, PACKAGE_MANIFEST);
    g_autofree char *digest = digest_hex_of(manifest.at, manifest.left);
    return json_pack("{ss}", "digest", digest);
}
