#include "evidence/verify.h"

#include "evidence/verify/steps.h"

static const struct {
    const char *name;
    Step *run;
} steps[] = {
    { "signature", step_signature },
    { "file digests", step_files },
    { "chain", step_chain },
    { "HMACs", step_hmacs },
    { "seals", step_seals },
    { "approvals", step_approvals },
    { "cross-references", step_references },
    { "keys", step_keys },
};

Evidence *evidence_new(const Package *package, const EvidenceTrust *trust)
{
    Evidence *evidence = g_new(Evidence, 1);
    *evidence = (Evidence){
        .package = package,
        .trust = *trust,
        .deadline = deadline_in((int64_t)EVIDENCE_MAX_MINUTES * 60 * 1000),
        .steps = json_array(),
        .notes = json_array(),
        .policies =
            g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)policy_unref),
        .seals = json_array(),
        .approvals = json_object(),
    };
    return evidence;
}

void evidence_free(Evidence *evidence)
{
    json_decref(evidence->steps);
    json_decref(evidence->notes);
    json_decref(evidence->manifest);
    json_decref(evidence->host);
    key_free(evidence->host_key);
    key_free(evidence->signer_key);
    g_hash_table_unref(evidence->policies);
    json_decref(evidence->seals);
    json_decref(evidence->approvals);
    json_decref(evidence->licence);
    g_free(evidence);
}

const Policy *evidence_policy(const Evidence *evidence, const char *digest)
{
    return digest ? g_hash_table_lookup(evidence->policies, digest) : NULL;
}

void evidence_note(Evidence *evidence, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(evidence->notes, json_vsprintf(format, arguments));
    va_end(arguments);
}

Key *evidence_key(const Evidence *evidence, const char *name)
{
    char pem[KEY_MAX_FILE_SIZE];
    return reader_to_string(package_file(evidence->package, name), pem, sizeof pem)
               ? key_parse_public(pem, NULL)
               : NULL;
}

bool evidence_check_entries(Evidence *evidence, EntryCheck *check, void *data, GError **error)
{
    static const char *const names[] = { PACKAGE_EARLIER, PACKAGE_ENTRIES };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        Reader lines = package_file(evidence->package, names[i]), line;
        for (AuditEntry entry; entries_next(&lines, &entry, &line);) {
            if (deadline_left(evidence->deadline) == 0)
                return fail(error, "evidence.timeout",
                            "checking takes more than %d minutes\nExport less at a time, with "
                            "--since and --until.",
                            EVIDENCE_MAX_MINUTES);
            if (!check(evidence, &entry, data, error)) {
                g_prefix_error(error, "entry %" PRIu64 ": ", entry.sequence);
                return false;
            }
        }
    }
    return true;
}

static void record_step(Evidence *evidence, size_t index, const char *result, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_array_append_new(evidence->steps,
                          json_pack("{si ss ss ss}", "step", (int)index + 1, "name",
                                    steps[index].name, "result", result, "text", valid));
}

static bool run_step(Evidence *evidence, size_t index, GError **error)
{
    if (steps[index].run == step_hmacs && !evidence->trust.audit_key) {
        record_step(evidence, index, "skipped", "These need the organisation's audit key.");
        return true;
    }
    g_autoptr(GError) problem = NULL;
    g_autofree char *found = steps[index].run(evidence, &problem);
    if (found) {
        record_step(evidence, index, "passed", found);
        return true;
    }
    g_autofree char *cause = error_cause(problem);
    record_step(evidence, index, "failed", cause);
    bool is_ours = g_str_has_prefix(error_code(problem), "evidence.");
    return fail(error, is_ours ? error_code(problem) : DAMAGED, "step %zu (%s) failed: %s\n%s",
                index + 1, steps[index].name, cause,
                is_ours && error_fix(problem)
                    ? error_fix(problem)
                    : "Do not rely on this package. Ask for a new export, and keep this one.");
}

bool evidence_verify(Evidence *evidence, GError **error)
{
    bool passed = true;
    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        if (passed)
            passed = run_step(evidence, i, error);
        else
            record_step(evidence, i, "not run", "");
    }
    if (passed)
        evidence->licence = evidence_judge_licence(evidence);
    return passed;
}
