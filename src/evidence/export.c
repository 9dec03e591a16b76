#include "evidence/export.h"

#include "audit/settings.h"
#include "base/file.h"
#include "base/lock.h"
#include "evidence/excerpt.h"

bool evidence_check_signer(const Policy *policy, const Key *signer, GError **error)
{
    g_auto(GStrv) wanted = json_get_strings(policy->evidence, "signers");
    const Person *person = signer && !policy_denies_key(policy, key_id(signer))
                               ? policy_person_with_key(policy, key_id(signer))
                               : NULL;
    for (char **email = wanted; person && *email; email++)
        if (g_ascii_strcasecmp(*email, person->email) == 0)
            return true;
    g_autofree char *names = g_strjoinv(" or ", wanted);
    return !*wanted || fail(error, "signer.required",
                            "the policy wants evidence signed by %.400s\n"
                            "One of them must run `kosa8 evidence export --key KEY`.",
                            names);
}

bool evidence_sign(Package *package, const Key *key, const char *name, GError **error)
{
    Reader manifest = package_file(package, PACKAGE_MANIFEST);
    g_autoptr(json_t) envelope =
        envelope_sign(key, PURPOSE_EVIDENCE, manifest.at, manifest.left, error);
    if (envelope)
        package_add(package, name, package_spell_json(envelope));
    return envelope != NULL;
}

static void add_key(Package *package, const char *name, const Key *key)
{
    char *pem = key ? key_public_pem(key) : NULL;
    if (pem)
        package_add(package, name, g_bytes_new_take(pem, strlen(pem)));
}

static Key *open_host_key(const char *home, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(home, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    return folder_make(folder, error) ? key_load_or_create(path, error) : NULL;
}

static bool add_checkpoint(Package *package, const ExportRequest *request, const AuditView *view,
                           const MerkleTree *tree, GError **error)
{
    g_autofree char *path = g_build_filename(request->home, AUDIT_SETTINGS_FILE, NULL);
    g_autoptr(json_t) own = request->policy->installed ? NULL : audit_settings_load(path, NULL);
    AuditCheckpoint checkpoint = audit_range_checkpoint(
        view, tree, audit_settings_retention_ms(own ? own : request->policy->audit));
    g_autoptr(Key) key = open_host_key(request->home, AUDIT_CHECKPOINT_KEY_PATH, error);
    g_autoptr(json_t) signed_form = key ? audit_checkpoint_sign(&checkpoint, key, error) : NULL;
    if (!signed_form)
        return false;
    package_add(package, PACKAGE_CHECKPOINT, package_spell_json(signed_form));
    add_key(package, PACKAGE_CHECKPOINT_KEY, key);
    return true;
}

/* One that the host has lost is left out, for the verifier to miss. */
static void add_policies(Package *package, const ExportRequest *request, const json_t *needed)
{
    const char *digest;
    json_t *kept;
    json_object_foreach ((json_t *)request->policy_history, digest, kept) {
        if (!json_object_get(needed, digest) && g_strcmp0(digest, request->policy->digest) != 0)
            continue;
        g_autofree char *name = g_strconcat(PACKAGE_POLICY_PREFIX, digest, ".json", NULL);
        package_add(package, name, package_spell_json(kept));
    }
}

static void add_manifest(Package *package, const ExportRequest *request, const AuditKey *log,
                         const Excerpt *excerpt)
{
    json_t *files = json_object();
    for (GTreeNode *node = g_tree_node_first(package); node; node = g_tree_node_next(node)) {
        Reader content = package_file(package, g_tree_node_key(node));
        g_autofree char *digest = digest_hex_of(content.at, content.left);
        json_object_set_new(files, g_tree_node_key(node), json_string(digest));
    }
    const Policy *policy = request->policy;
    g_autofree char *now = audit_time_format(g_get_real_time());
    g_autofree char *exporter = g_utf8_make_valid(request->exporter, -1);
    g_autoptr(json_t) manifest =
        json_pack("{si ss ss sO ss ss sI sI ss* ss* ss* so}", "v", EVIDENCE_VERSION, "created", now,
                  "exporter", exporter, "scope", request->scope, "log", log->log_id, "key", log->id,
                  "first", (json_int_t)excerpt->first, "last", (json_int_t)excerpt->last,
                  "opening_policy", excerpt->opening_policy, "policy", policy->digest, "trust_root",
                  policy->root ? key_id(policy->root) : NULL, "files", files);
    package_add(package, PACKAGE_MANIFEST, package_spell_json(manifest));
}

Package *evidence_export(const ExportRequest *request, GError **error)
{
    /* One at a time: each may spool a gigabyte, and the first makes the key. */
    static GMutex exporting;
    LOCK_SCOPE(&exporting);
    if (!evidence_check_signer(request->policy, request->signer, error))
        return NULL;
    g_autofree char *folder = g_build_filename(request->home, "audit", NULL);
    g_autoptr(AuditView) view = audit_view_open(folder, error);
    g_autoptr(Key) key = view ? open_host_key(request->home, EVIDENCE_KEY_PATH, error) : NULL;
    g_autoptr(Package) package = package_new();
    g_auto(Excerpt) excerpt = { 0 };
    if (!key || !excerpt_take(view, request->scope, request->home, package, &excerpt, error) ||
        !add_checkpoint(package, request, view, &excerpt.tree, error))
        return NULL;

    g_autofree char *seal_path = g_build_filename(request->home, "keys", "seal.pub", NULL);
    g_autoptr(Key) seal_key = key_load_public(seal_path, NULL);
    add_key(package, PACKAGE_SEAL_KEY, seal_key);
    add_key(package, PACKAGE_HOST_KEY, key);
    add_key(package, PACKAGE_SIGNER_KEY, request->signer);
    add_policies(package, request, excerpt.policies);
    package_add(package, PACKAGE_HOST, package_spell_json(request->host));
    if (request->licence)
        package_add(package, PACKAGE_LICENCE, package_spell_json(request->licence));
    add_manifest(package, request, view->key, &excerpt);
    return evidence_sign(package, key, PACKAGE_HOST_SIGNATURE, error) &&
                   package_check_limits(package, error)
               ? g_steal_pointer(&package)
               : NULL;
}
