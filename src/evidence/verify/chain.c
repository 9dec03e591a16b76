/* Steps 3 and 4: the entries are one unbroken run of the log, and the log's key made them. */
#include "audit/anchor.h"
#include "evidence/verify/steps.h"

typedef struct {
    Evidence *evidence;
    AuditAnchor at; /* its position's `mac` is that of the last entry seen */
    Digest *digest;
    Reader leaves, earlier;
} Walk;

static bool compare_with_kept(const Walk *walk, GError **error)
{
    const AuditCheckpoint *kept = walk->evidence->trust.against;
    return !kept || kept->size != walk->at.tree.size ||
           merkle_equal(kept->root, merkle_root(&walk->at.tree)) ||
           fail(error, DAMAGED,
                "the log was rewritten: entries 1 to %" PRIu64 " are not those of the checkpoint "
                "made at %s",
                kept->size, kept->time);
}

static bool add_leaf(Walk *walk, MerkleHash leaf, GError **error)
{
    merkle_add(&walk->at.tree, walk->digest, leaf);
    return compare_with_kept(walk, error);
}

static bool is_of_this_log(const Evidence *evidence, const AuditEntry *entry)
{
    return reader_equals(entry->fields[ENTRY_VERSION], "1") &&
           reader_equals(entry->fields[ENTRY_LOG], json_get_string(evidence->manifest, "log")) &&
           reader_equals(entry->fields[ENTRY_KEY], json_get_string(evidence->manifest, "key"));
}

/* Entries outside the run. An earlier approval must be the very line that its leaf stands for. */
static bool add_leaves_to(Walk *walk, uint64_t size, GError **error)
{
    Reader rest = walk->earlier, line;
    AuditEntry entry;
    bool waiting = entries_next(&rest, &entry, &line);
    while (walk->at.tree.size < size) {
        MerkleHash leaf;
        if (!reader_copy(&walk->leaves, leaf.bytes, sizeof leaf.bytes))
            return fail(error, DAMAGED, PACKAGE_LEAVES " ends early");
        if (!add_leaf(walk, leaf, error))
            return false;
        if (waiting && entry.sequence == walk->at.tree.size &&
            is_of_this_log(walk->evidence, &entry) &&
            (entry_is(&entry, ACTION_GRANTED) || entry_is(&entry, ACTION_CONSUMED)) &&
            merkle_equal(leaf, merkle_leaf(walk->digest, line))) {
            walk->earlier = rest;
            waiting = entries_next(&rest, &entry, &line);
        }
    }
    return walk->earlier.left == 0 ||
           fail(error, DAMAGED, PACKAGE_EARLIER " has a line that is no earlier entry of this log");
}

static bool add_run(Walk *walk, GError **error)
{
    const Evidence *evidence = walk->evidence;
    AuditPosition *position = &walk->at.position;
    Reader lines = package_file(evidence->package, PACKAGE_ENTRIES), line;
    for (uint64_t next = evidence->first; next <= evidence->last; next++) {
        AuditEntry entry;
        if (!entries_next(&lines, &entry, &line) || entry.sequence != next ||
            !is_of_this_log(evidence, &entry))
            return fail(error, DAMAGED, "entry %" PRIu64 " is missing, moved or malformed", next);
        if ((position->sequence == next - 1 &&
             !reader_equals(entry.fields[ENTRY_PREVIOUS], position->mac)) ||
            !reader_to_string(entry.fields[ENTRY_MAC], position->mac, sizeof position->mac))
            return fail(error, DAMAGED, "entry %" PRIu64 " does not follow the one before", next);
        position->sequence = next;
        if (!add_leaf(walk, merkle_leaf(walk->digest, line), error))
            return false;
    }
    return lines.left == 0 || fail(error, DAMAGED, PACKAGE_ENTRIES " goes on past its last entry");
}

static bool check_end(const Walk *walk, GError **error)
{
    const Evidence *evidence = walk->evidence;
    if (walk->leaves.left || walk->at.tree.size != evidence->checkpoint.size ||
        !merkle_equal(merkle_root(&walk->at.tree), evidence->checkpoint.root))
        return fail(error, DAMAGED, "the entries do not give the root in " PACKAGE_CHECKPOINT);
    Reader file = package_file(evidence->package, PACKAGE_TIP);
    AuditPosition tip;
    return (audit_position_take(&file, &tip) && tip.sequence == evidence->checkpoint.size &&
            (tip.sequence > evidence->last || g_str_equal(tip.mac, walk->at.position.mac))) ||
           fail(error, DAMAGED, "the log does not end where " PACKAGE_TIP " says");
}

static bool check_reach(Evidence *evidence, uint64_t retired, GError **error)
{
    const AuditCheckpoint *kept = evidence->trust.against;
    if (!kept)
        return true;
    if (!g_str_equal(kept->log_id, evidence->checkpoint.log_id))
        return fail(error, DAMAGED, "the checkpoint is of another log, %s", kept->log_id);
    if (kept->size < retired || kept->size > evidence->checkpoint.size)
        return fail(error, DAMAGED,
                    "the checkpoint ends at entry %" PRIu64 ", and the package knows the log only "
                    "from entry %" PRIu64 " to %" PRIu64 "\nUse a checkpoint from between those. "
                    "If this one is older than the export, the log was cut short.",
                    kept->size, retired, evidence->checkpoint.size);
    if (kept->size < evidence->last)
        evidence_note(evidence,
                      "Entries after %" PRIu64
                      " are newer than the checkpoint that was given, so it says nothing of them.",
                      kept->size);
    return true;
}

static bool read_start(Walk *walk, GError **error)
{
    Evidence *evidence = walk->evidence;
    const Package *package = evidence->package;
    g_autoptr(json_t) checkpoint = package_json(package, PACKAGE_CHECKPOINT);
    if (!audit_checkpoint_parse(checkpoint, NULL, &evidence->checkpoint, NULL) ||
        !g_str_equal(evidence->checkpoint.log_id, json_get_string(evidence->manifest, "log")))
        return fail(error, DAMAGED, PACKAGE_CHECKPOINT " is not a signed checkpoint of this log");
    if (package_has(package, PACKAGE_ANCHOR) &&
        !audit_anchor_parse(package_file(package, PACKAGE_ANCHOR), ANCHOR_RETENTION, NULL,
                            &walk->at))
        return fail(error, DAMAGED, PACKAGE_ANCHOR " is not an anchor");
    uint64_t retired = walk->at.position.sequence;
    if (retired >= evidence->first || evidence->checkpoint.first != retired + 1)
        return fail(error, DAMAGED, "the log does not begin where its checkpoint says");
    return check_reach(evidence, retired, error) && compare_with_kept(walk, error);
}

char *step_chain(Evidence *evidence, GError **error)
{
    g_autoptr(Digest) digest = digest_new();
    Walk walk = { .evidence = evidence,
                  .at.position = audit_position_start(),
                  .digest = digest,
                  .leaves = package_file(evidence->package, PACKAGE_LEAVES),
                  .earlier = package_file(evidence->package, PACKAGE_EARLIER) };
    if (!read_start(&walk, error) || !add_leaves_to(&walk, evidence->first - 1, error) ||
        !add_run(&walk, error) || !add_leaves_to(&walk, evidence->checkpoint.size, error) ||
        !check_end(&walk, error))
        return NULL;
    return g_strdup_printf(
        "Entries %" PRIu64 " to %" PRIu64 " are an unbroken part of a log of %" PRIu64 "%s.",
        evidence->first, evidence->last, evidence->checkpoint.size,
        evidence->trust.against ? ", which agrees with the checkpoint that was given" : "");
}

static bool check_hmac(Evidence *evidence, const AuditEntry *entry, void *unused, GError **error)
{
    return audit_entry_is_authentic(entry, evidence->trust.audit_key) ||
           fail(error, DAMAGED, "the audit key did not make it");
}

char *step_hmacs(Evidence *evidence, GError **error)
{
    const Package *package = evidence->package;
    AuditKey *key = evidence->trust.audit_key;
    if (!g_str_equal(key->log_id, json_get_string(evidence->manifest, "log")) ||
        !g_str_equal(key->id, json_get_string(evidence->manifest, "key")))
        return fail_null(error, "evidence.denied",
                         "the audit key is not that of this log\nGive the audit.key of log %s.",
                         evidence->checkpoint.log_id);
    AuditPosition tip;
    AuditAnchor anchor;
    if (!audit_tip_parse(package_file(package, PACKAGE_TIP), key, &tip) ||
        (package_has(package, PACKAGE_ANCHOR) &&
         !audit_anchor_parse(package_file(package, PACKAGE_ANCHOR), ANCHOR_RETENTION, key,
                             &anchor)))
        return fail_null(error, DAMAGED, "the audit key did not make the tip or the anchor");
    return evidence_check_entries(evidence, check_hmac, NULL, error)
               ? g_strdup("The audit key made every entry, and the tip.")
               : NULL;
}
