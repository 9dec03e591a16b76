/* Steps 1, 2 and 8: who signed the manifest, that it lists every file, and whose keys those are. */
#include "evidence/export.h"
#include "evidence/verify/steps.h"

static Key *check_signature(const Evidence *evidence, const char *key_name, const char *name,
                            GError **error)
{
    const Package *package = evidence->package;
    g_autoptr(Key) key = evidence_key(evidence, key_name);
    if (!key)
        return fail_null(error, DAMAGED, "%s is missing, or is no public key", key_name);
    /* No digest covers a signature's file, so it has one spelling. */
    g_autoptr(json_t) envelope = package_json(package, name);
    g_autoptr(GBytes) spelled = envelope ? package_spell_json(envelope) : NULL;
    if (!spelled || !g_bytes_equal(spelled, g_tree_lookup((Package *)package, name)))
        return fail_null(error, DAMAGED, "%s is missing, or was changed", name);
    Reader manifest = package_file(package, PACKAGE_MANIFEST);
    if (!envelope_verify(envelope, key, PURPOSE_EVIDENCE, manifest.at, manifest.left, NULL))
        return fail_null(error, DAMAGED, "%s is not a signature of " PACKAGE_MANIFEST " by %s",
                         name, key_name);
    return g_steal_pointer(&key);
}

static bool read_manifest(Evidence *evidence, GError **error)
{
    static const Field fields[] = {
        { "v", FIELD_INTEGER, true },
        { "created", FIELD_STRING, true },
        { "exporter", FIELD_STRING, true },
        { "scope", FIELD_OBJECT, true },
        { "log", FIELD_STRING, true },
        { "key", FIELD_STRING, true },
        { "first", FIELD_INTEGER, true },
        { "last", FIELD_INTEGER, true },
        { "opening_policy", FIELD_STRING },
        { "policy", FIELD_STRING },
        { "trust_root", FIELD_STRING },
        { "files", FIELD_OBJECT, true },
        { 0 },
    };
    const json_t *manifest = evidence->manifest = package_json(evidence->package, PACKAGE_MANIFEST);
    if (json_get_integer(manifest, "v", 0) > EVIDENCE_VERSION)
        return fail(error, "evidence.incompatible", "a newer kosa8 made it\nUpgrade kosa8.");
    int64_t first = json_get_integer(manifest, "first", 0);
    int64_t last = json_get_integer(manifest, "last", 0);
    evidence->first = (uint64_t)first;
    evidence->last = (uint64_t)last;
    return (json_get_integer(manifest, "v", 0) == EVIDENCE_VERSION &&
            json_check_fields(manifest, fields, NULL) && first >= 1 && last >= first) ||
           fail(error, DAMAGED, PACKAGE_MANIFEST " is not a manifest");
}

static bool is_trusted(const Evidence *evidence, const Key *key)
{
    return key && g_str_equal(key_id(key), key_id(evidence->trust.trusted));
}

static bool is_signed_by_trusted(const Evidence *evidence)
{
    return is_trusted(evidence, evidence->host_key) || is_trusted(evidence, evidence->signer_key);
}

static bool refuse_signer(const Evidence *evidence, GError **error)
{
    return fail(error, "evidence.denied",
                "it is not signed by the trusted key %.16s, nor by a person whom that key's "
                "policy lists\nCheck that --trust names the public key of whoever exported it.",
                key_id(evidence->trust.trusted));
}

char *step_signature(Evidence *evidence, GError **error)
{
    const Package *package = evidence->package;
    evidence->host_key = check_signature(evidence, PACKAGE_HOST_KEY, PACKAGE_HOST_SIGNATURE, error);
    if (!evidence->host_key)
        return NULL;
    if ((package_has(package, PACKAGE_SIGNER_KEY) ||
         package_has(package, PACKAGE_SIGNER_SIGNATURE)) &&
        !(evidence->signer_key =
              check_signature(evidence, PACKAGE_SIGNER_KEY, PACKAGE_SIGNER_SIGNATURE, error)))
        return NULL;
    if (!read_manifest(evidence, error))
        return NULL;
    /* A stranger's package goes no further. A claim of the trust root is proved in step 8. */
    const Key *trusted = evidence->trust.trusted;
    if (trusted && !is_signed_by_trusted(evidence) &&
        (!evidence->signer_key ||
         g_strcmp0(json_get_string(evidence->manifest, "trust_root"), key_id(trusted)) != 0)) {
        refuse_signer(evidence, error);
        return NULL;
    }
    return evidence->signer_key
               ? g_strdup_printf("Signed by the host's key %.16s and a person's key %.16s.",
                                 key_id(evidence->host_key), key_id(evidence->signer_key))
               : g_strdup_printf("Signed by the host's key %.16s.", key_id(evidence->host_key));
}

static bool is_manifest_or_signature(const char *name)
{
    static const char *const names[] = { PACKAGE_MANIFEST, PACKAGE_HOST_SIGNATURE,
                                         PACKAGE_SIGNER_SIGNATURE, NULL };
    return g_strv_contains(names, name);
}

char *step_files(Evidence *evidence, GError **error)
{
    const Package *package = evidence->package;
    json_t *files = json_object_get(evidence->manifest, "files"), *listed;
    const char *name;
    json_object_foreach (files, name, listed) {
        if (!package_has(package, name))
            return fail_null(error, DAMAGED, "%.100s is missing", name);
        Reader content = package_file(package, name);
        g_autofree char *actual = digest_hex_of(content.at, content.left);
        if (g_strcmp0(actual, json_string_value(listed)) != 0)
            return fail_null(error, DAMAGED, "%s was changed", name);
    }
    for (GTreeNode *node = g_tree_node_first((Package *)package); node;
         node = g_tree_node_next(node)) {
        name = g_tree_node_key(node);
        if (!json_object_get(files, name) && !is_manifest_or_signature(name))
            return fail_null(error, DAMAGED, "%s was added", name);
    }
    evidence->host = package_json(package, PACKAGE_HOST);
    if (!evidence->host)
        return fail_null(error, DAMAGED, PACKAGE_HOST " is missing, or is not a JSON object");
    return g_strdup_printf("All %zu files are as they were signed, and there is no other.",
                           json_object_size(files));
}

static bool check_host_keys(const Evidence *evidence, GError **error)
{
    g_autoptr(Key) of_checkpoints = evidence_key(evidence, PACKAGE_CHECKPOINT_KEY);
    if (!of_checkpoints || !g_str_equal(key_id(of_checkpoints), evidence->checkpoint.signer))
        return fail(error, DAMAGED, "the checkpoint is not signed by " PACKAGE_CHECKPOINT_KEY);
    g_autoptr(Key) of_seals = evidence_key(evidence, PACKAGE_SEAL_KEY);
    for (size_t i = 0; i < json_array_size(evidence->seals); i++) {
        const json_t *seal = json_array_get(evidence->seals, i);
        if (!of_seals || !g_str_equal(key_id(of_seals), json_get_string(seal, "key")))
            return fail(error, DAMAGED,
                        "the seal in entry %" PRId64 " is not signed by " PACKAGE_SEAL_KEY,
                        json_get_integer(seal, "seq", 0));
    }
    return true;
}

static void note_other_roots(Evidence *evidence, const char *root)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, evidence->policies);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const Policy *policy = value;
        if (g_strcmp0(key_id(policy->root), root) != 0)
            evidence_note(evidence, "Policy %" PRId64 " was signed by another trust root, %.16s.",
                          policy->serial, key_id(policy->root));
    }
}

char *step_keys(Evidence *evidence, GError **error)
{
    const Policy *policy = evidence_policy(evidence, json_get_string(evidence->manifest, "policy"));
    const char *root = policy ? key_id(policy->root) : NULL;
    if (g_strcmp0(root, json_get_string(evidence->manifest, "trust_root")) != 0)
        return fail_null(error, DAMAGED, "the policy is not signed by the manifest's trust root");
    const Key *signer = evidence->signer_key;
    if (!check_host_keys(evidence, error) ||
        (policy && !evidence_check_signer(policy, signer, error)))
        return NULL;
    note_other_roots(evidence, root);

    if (!evidence->trust.trusted) {
        evidence_note(evidence, "No trusted key was given. Anyone could have made this package, "
                                "with keys of their own.");
        return g_strdup("The keys agree with each other. None was compared with a trusted key.");
    }
    if (policy && !is_trusted(evidence, policy->root))
        evidence_note(evidence,
                      "The policy, and so each approver, rests on the trust root %s. Compare that "
                      "with the organisation's: the package's signer could have made one up.",
                      root);
    if (is_signed_by_trusted(evidence))
        return g_strdup_printf("The keys agree with each other, and the trusted key %.16s signed "
                               "the package.",
                               key_id(evidence->trust.trusted));
    const Person *person = policy && signer && !policy_denies_key(policy, key_id(signer))
                               ? policy_person_with_key(policy, key_id(signer))
                               : NULL;
    if (!person || !is_trusted(evidence, policy->root)) {
        refuse_signer(evidence, error);
        return NULL;
    }
    return g_strdup_printf("The trusted key %.16s signed the policy, which lists the package's "
                           "signer, %s.",
                           root, person->email);
}
