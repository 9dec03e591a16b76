#include "govern/approval/ledger.h"

#include <stdlib.h>

#include "base/lock.h"
#include "crypto/hmac.h"
#include "crypto/random.h"
#include "govern/approval/match.h"
#include "govern/approval/quorum.h"

#define KIND "approval"
#define ENTRY_VERSION 1
#define SECRET_SIZE 32
#define MAX_ENTRIES 4096
/* Expiry stops a replay once an entry is gone, so it stays until no clock is likely to step back so
 * far. */
#define KEPT_AFTER_EXPIRY (7 * G_TIME_SPAN_DAY)
#define CLOCK_SKEW (5 * G_TIME_SPAN_MINUTE)
#define ASK_AGAIN "\nAsk again, with --request-approval FILE --key KEY."

/* An entry is {"v", "record", "summary", "expires", "spent": [a boolean for each step]}. */
struct Ledger {
    LedgerOptions options;
    char *secret;
    json_t *host;
    GMutex lock; /* held throughout each grant and each spend */
};

static char *load_secret(Store *store, GError **error)
{
    g_autoptr(json_t) settings = store_list(store, "approval-host", error);
    if (!settings)
        return NULL;
    const char *kept = json_get_string(json_object_get(settings, "key"), "secret");
    if (kept)
        return g_strdup(kept);
    g_autofree char *secret = random_hex(SECRET_SIZE);
    g_autoptr(json_t) setting = json_pack("{si ss}", "v", ENTRY_VERSION, "secret", secret);
    return store_put(store, "approval-host", "key", setting, error) ? g_steal_pointer(&secret)
                                                                    : NULL;
}

static char *mac_of(const Ledger *ledger, const char *const *fields)
{
    g_autoptr(Hmac) hmac = hmac_new((const uint8_t *)ledger->secret, strlen(ledger->secret));
    for (; *fields; fields++)
        hmac_add_text(hmac, *fields);
    char mac[DIGEST_HEX_LENGTH + 1];
    hmac_finish_hex(hmac, mac);
    return g_strdup(mac);
}

static json_t *identify_host(const Ledger *ledger)
{
    g_autofree char *machine = NULL, *folder = realpath(ledger->options.home, NULL);
    g_file_get_contents("/etc/machine-id", &machine, NULL, NULL);
    g_autofree char *name = g_utf8_make_valid(g_get_host_name(), -1);
    g_autofree char *id =
        mac_of(ledger, (const char *[]){ "kosa8 host", machine ? machine : "", name,
                                         folder ? folder : ledger->options.home, NULL });
    return json_pack("{ss ss}", "id", id, "name", name);
}

Ledger *ledger_open(const LedgerOptions *options, GError **error)
{
    g_autoptr(Ledger) ledger = g_new0(Ledger, 1);
    ledger->options = *options;
    ledger->secret = load_secret(options->store, error);
    if (!ledger->secret)
        return NULL;
    ledger->host = identify_host(ledger);
    return g_steal_pointer(&ledger);
}

void ledger_free(Ledger *ledger)
{
    if (!ledger)
        return;
    json_decref(ledger->host);
    g_free(ledger->secret);
    g_free(ledger);
}

const json_t *ledger_host(const Ledger *ledger)
{
    return ledger->host;
}

char *ledger_conceal(const Ledger *ledger, const char *text)
{
    g_autofree char *mac = mac_of(ledger, (const char *[]){ "kosa8 argument", text, NULL });
    return g_strconcat(APPROVAL_CONCEALED_PREFIX, mac, NULL);
}

static bool check_time(const Policy *policy, const ApprovalRecord *record, GError **error)
{
    int64_t now = g_get_real_time();
    if (now >= record->expires)
        return fail(error, "approval.denied", "the request expired at %s" ASK_AGAIN,
                    json_get_string(record->request, "expires"));
    if (record->created > now + CLOCK_SKEW)
        return fail(error, "approval.denied",
                    "the request is dated %s, which is still to come\n"
                    "Set the clocks, and ask again.",
                    json_get_string(record->request, "created"));
    return (record->expires - record->created) / 1000 <= policy->approvals.valid_ms ||
           fail(error, "approval.denied",
                "the request lasts longer than the policy allows" ASK_AGAIN);
}

/* All that must hold at the grant, and again at each spend. Returns what quorum_check() does. */
static json_t *judge(const Ledger *ledger, const ApprovalRecord *record, GError **error)
{
    g_autoptr(Policy) policy = ledger->options.policy(ledger->options.context);
    const json_t *host = json_object_get(record->request, "host");
    if (!json_equal(host, ledger->host))
        return fail_null(error, "approval.denied",
                         "the request was made for another host or state folder, on %.80s\n"
                         "Submit it where it was made.",
                         json_get_string(host, "name"));
    if (!policy->installed)
        return fail_null(error, "approval.denied",
                         "no policy is installed, so nobody is an approver\n"
                         "Run the command without an approval.");
    json_t *verdict =
        check_time(policy, record, error) ? quorum_check(policy, record, error) : NULL;
    if (verdict)
        json_object_update_new(verdict, json_pack("{ss sI}", "policy", policy->digest, "serial",
                                                  (json_int_t)policy->serial));
    return verdict;
}

static bool log_event(const Ledger *ledger, const Caller *caller, const char *action,
                      const char *id, const json_t *detail, uint64_t *ret_sequence, GError **error)
{
    g_autoptr(json_t) refs =
        json_pack("{ss ss*}", "approval", id, "owner", *caller->owner ? caller->owner : NULL);
    const AuditEvent event = {
        caller_actor_kind(caller), caller->name, action, id, "ok", detail, refs
    };
    return audit_log_append(ledger->options.audit, &event, ret_sequence, error);
}

static size_t count_unspent(const json_t *entry)
{
    const json_t *spent = json_object_get(entry, "spent");
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(spent); i++)
        count += json_is_false(json_array_get(spent, i));
    return count;
}

static json_t *summarise(const json_t *entry)
{
    size_t unspent = count_unspent(entry);
    const char *state =
        json_get_integer(entry, "expires", 0) > g_get_real_time() ? "granted" : "expired";
    json_t *summary =
        json_pack("{sI ss}", "unspent", (json_int_t)unspent, "state", unspent ? state : "spent");
    json_object_update(summary, json_object_get(entry, "summary"));
    return summary;
}

static json_t *new_entry(const ApprovalRecord *record, const json_t *verdict)
{
    const json_t *steps = json_object_get(record->request, "steps");
    json_t *spent = json_array(), *actions = json_array();
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_array_append_new(spent, json_false());
        json_array_append(actions, json_object_get(json_array_get(steps, i), "action"));
    }
    json_t *summary = json_pack("{ss sO sO sO so}", "id", record->id, "requester",
                                json_object_get(verdict, "requester"), "approvers",
                                json_object_get(verdict, "approvers"), "expires",
                                json_object_get(record->request, "expires"), "actions", actions);
    return json_pack("{si sO so sI so}", "v", ENTRY_VERSION, "record",
                     json_object_get(verdict, "record"), "summary", summary, "expires",
                     (json_int_t)record->expires, "spent", spent);
}

/* A null for each entry that may go, as store_put_all() takes it. */
static json_t *find_stale(const json_t *entries)
{
    json_t *stale = json_object(), *entry;
    const char *id;
    json_object_foreach ((json_t *)entries, id, entry)
        if (json_get_integer(entry, "expires", INT64_MAX) < g_get_real_time() - KEPT_AFTER_EXPIRY)
            json_object_set_new(stale, id, json_null());
    return stale;
}

json_t *ledger_grant(Ledger *ledger, const Caller *caller, const json_t *json, GError **error)
{
    g_autoptr(ApprovalRecord) record = approval_record_parse(json, error);
    if (!record)
        return NULL;
    LOCK_SCOPE(&ledger->lock);
    g_autoptr(json_t) entries = store_list(ledger->options.store, KIND, error);
    if (!entries)
        return NULL;
    if (json_object_get(entries, record->id))
        return fail_null(error, "approval.denied",
                         "this request has been submitted already, as %s\n"
                         "Use that ID, or if it is spent, ask again.",
                         record->id);
    g_autoptr(json_t) changes = find_stale(entries);
    if (json_object_size(entries) - json_object_size(changes) >= MAX_ENTRIES)
        return fail_null(error, "approval.busy",
                         "this host holds %d approvals already\n"
                         "Wait: each goes a week after it expires.",
                         MAX_ENTRIES);
    g_autoptr(json_t) verdict = judge(ledger, record, error);
    if (!verdict)
        return NULL;
    json_t *entry = new_entry(record, verdict);
    if (caller_mark_is_remote(caller->owner))
        json_object_set_new(entry, "submitter", json_string(caller->owner));
    json_object_set_new(changes, record->id, entry);
    /* The log comes first, so that nothing can be spent which it does not show. */
    if (!log_event(ledger, caller, "approval.granted", record->id, verdict, NULL, error) ||
        !store_put_all(ledger->options.store, KIND, changes, error))
        return NULL;
    return summarise(entry);
}

/* Where the daemon knows who calls, an approval serves its requester alone. A remote token has no
 * email, so it is served by what it has submitted. */
static bool is_for(const Caller *caller, const json_t *entry, const char *requester)
{
    if (caller_mark_is_remote(caller->owner))
        return g_strcmp0(caller->owner, json_get_string(entry, "submitter")) == 0;
    return caller->is_operator || !*caller->email || g_strcmp0(caller->email, requester) == 0;
}

json_t *ledger_list(Ledger *ledger, const Caller *caller, GError **error)
{
    g_autoptr(json_t) entries = store_list(ledger->options.store, KIND, error);
    json_t *list = entries ? json_array() : NULL, *entry;
    const char *id;
    json_object_foreach (entries, id, entry)
        if (caller->kind == CALLER_AUDITOR ||
            is_for(caller, entry, json_get_string(json_object_get(entry, "summary"), "requester")))
            json_array_append_new(list, summarise(entry));
    return list;
}

static json_t *find_unspent(const Ledger *ledger, const char *id, GError **error)
{
    g_autoptr(json_t) entry = store_peek(ledger->options.store, KIND, id);
    if (json_get_integer(entry, "v", 0) != ENTRY_VERSION)
        return fail_null(error, "approval.denied",
                         "this host has granted no approval with that ID\n"
                         "Give the ID that `kosa8 approval submit REQUEST` prints.");
    if (count_unspent(entry) == 0)
        return fail_null(error, "approval.denied", "the approval has been spent" ASK_AGAIN);
    return g_steal_pointer(&entry);
}

bool ledger_check_unspent(Ledger *ledger, const char *id, GError **error)
{
    g_autoptr(json_t) entry = find_unspent(ledger, id, error);
    return entry != NULL;
}

bool ledger_spend(Ledger *ledger, const Caller *caller, const char *id, const json_t *step,
                  uint64_t *ret_sequence, GError **error)
{
    LOCK_SCOPE(&ledger->lock);
    g_autoptr(json_t) entry = find_unspent(ledger, id, error);
    g_autoptr(ApprovalRecord) record =
        entry ? approval_record_parse(json_object_get(entry, "record"), error) : NULL;
    if (!record)
        return false;
    if (!g_str_equal(record->id, id) ||
        !is_for(caller, entry, json_get_string(record->request, "requester")))
        return fail(error, "approval.denied", "the approval is someone else's" ASK_AGAIN);

    json_t *spent = json_object_get(entry, "spent");
    size_t index;
    g_autoptr(json_t) detail = judge(ledger, record, error);
    if (!detail ||
        !match_step(json_object_get(record->request, "steps"), spent, step, &index, error))
        return false;
    json_object_del(detail, "record");
    json_object_update_new(detail, json_pack("{sI sO}", "step", (json_int_t)index, "action",
                                             json_object_get(step, "action")));

    /* The store comes first: a crash in between then loses the approval, and never repeats it. */
    json_array_set_new(spent, index, json_true());
    if (!store_put(ledger->options.store, KIND, id, entry, error))
        return false;
    return log_event(ledger, caller, "approval.consumed", id, detail, ret_sequence, error);
}
