#include "sandbox/network/journal.h"

struct NetworkJournal {
    char *sandbox;        /* read it atomically */
    GSList *former_names; /* which an entry being written may still use */
    AuditLog *audit;
    json_t *refs; /* of its entries in the log, or NULL */
    GMutex lock;
    EgressTally allowed, denied, faked;
    EgressTally audited, held; /* the denials of this window */
    Deadline window_end;
    json_t *spent;
};

static _Atomic uint64_t totals[EVENT_KIND_COUNT];

NetworkJournal *network_journal_new(const char *sandbox, AuditLog *audit)
{
    NetworkJournal *journal = g_new0(NetworkJournal, 1);
    journal->sandbox = g_strdup(sandbox);
    journal->audit = audit;
    g_mutex_init(&journal->lock);
    journal->allowed.capacity = JOURNAL_MAX_ENTRIES;
    journal->denied.capacity = JOURNAL_MAX_ENTRIES;
    journal->faked.capacity = JOURNAL_MAX_ENTRIES;
    journal->audited.capacity = JOURNAL_DENIALS_PER_WINDOW;
    journal->held.capacity = JOURNAL_DENIALS_PER_WINDOW;
    journal->spent = json_object();
    return journal;
}

void network_journal_set_owner(NetworkJournal *journal, const char *owner)
{
    journal->refs = json_pack("{ss}", "owner", owner);
}

void network_journal_rename(NetworkJournal *journal, const char *sandbox)
{
    journal->former_names = g_slist_prepend(journal->former_names, journal->sandbox);
    g_atomic_pointer_set(&journal->sandbox, g_strdup(sandbox));
}

void network_journal_free(NetworkJournal *journal)
{
    if (!journal)
        return;
    EgressTally *tallies[] = { &journal->allowed, &journal->denied, &journal->faked,
                               &journal->audited, &journal->held };
    for (size_t i = 0; i < G_N_ELEMENTS(tallies); i++)
        egress_tally_clear(tallies[i]);
    json_decref(journal->spent);
    json_decref(journal->refs);
    g_mutex_clear(&journal->lock);
    g_slist_free_full(journal->former_names, g_free);
    g_free(journal->sandbox);
    g_free(journal);
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, json_string(text));
}

static json_t *event_to_json(const EgressEvent *event)
{
    char address[EGRESS_ADDRESS_SIZE];
    EgressRule rule;
    json_t *json = json_pack("{s:I}", "count", (json_int_t)event->count);
    set_text(json, "protocol", event->protocol);
    set_text(json, "name", event->name);
    set_text(json, "address", event->address ? egress_address_format(event->address, address) : "");
    set_text(json, "method", event->method);
    set_text(json, "path", event->path);
    set_text(json, "reason", event->reason);
    set_text(json, "data", event->data);
    /* A person may paste a suggested rule into a shell. */
    if (event->kind != EVENT_DENIED || egress_rule_parse(event->rule, &rule, NULL))
        set_text(json, "rule", event->rule);
    if (event->port)
        json_object_set_new(json, "port", json_integer(event->port));
    if (event->size)
        json_object_set_new(json, "size", json_integer((json_int_t)event->size));
    return json;
}

/* A denial has happened whether or not the log can take it. */
static void append(NetworkJournal *journal, const char *action, const char *status,
                   const json_t *detail)
{
    g_autoptr(GError) error = NULL;
    const char *sandbox = g_atomic_pointer_get(&journal->sandbox);
    AuditEvent entry = { .actor_kind = "guest",
                         .actor = sandbox,
                         .action = action,
                         .target = sandbox,
                         .status = status,
                         .detail = detail,
                         .refs = journal->refs };
    if (!audit_log_append(journal->audit, &entry, NULL, &error))
        g_printerr("cannot audit %s of %s: %s\n", action, sandbox, error->message);
}

static void audit_denial(NetworkJournal *journal, const EgressEvent *event)
{
    g_autoptr(json_t) detail = event_to_json(event);
    json_object_del(detail, "data");
    if (*event->path) {
        g_autofree char *concealed = audit_conceal(event->path, strlen(event->path));
        set_text(detail, "path", concealed);
    }
    append(journal, "sandbox.egress.deny", "denied", detail);
}

static void audit_held(NetworkJournal *journal)
{
    for (size_t i = 0; i < egress_tally_size(&journal->held); i++)
        audit_denial(journal, egress_tally_at(&journal->held, i));
    if (journal->held.overflow)
        audit_denial(journal, &(EgressEvent){ .kind = EVENT_DENIED,
                                              .reason = "others",
                                              .count = journal->held.overflow });
    egress_tally_clear(&journal->held);
}

static void record_denial(NetworkJournal *journal, const EgressEvent *event)
{
    egress_tally_add(&journal->denied, event);
    if (deadline_left(journal->window_end) == 0) {
        audit_held(journal);
        egress_tally_clear(&journal->audited);
        journal->window_end = deadline_in(JOURNAL_WINDOW_MS);
    }
    if (!egress_tally_find(&journal->audited, event) && egress_tally_add(&journal->audited, event))
        audit_denial(journal, event);
    else
        egress_tally_add(&journal->held, event);
}

void network_journal_record(NetworkJournal *journal, const EgressEvent *event)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    json_t *spent = json_object_get(journal->spent, event->rule);
    totals[event->kind] += event->count;
    if (event->kind == EVENT_DENIED)
        record_denial(journal, event);
    else if (event->kind == EVENT_ALLOWED)
        egress_tally_add(&journal->allowed, event);
    else if (event->kind == EVENT_FAKED)
        egress_tally_add(&journal->faked, event);
    else if (spent && json_integer_value(spent) < INT64_MAX)
        json_integer_set(spent, json_integer_value(spent) + 1);
}

uint64_t network_journal_total(EgressEventKind kind)
{
    return totals[kind];
}

Deadline network_journal_due(NetworkJournal *journal)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    return egress_tally_size(&journal->held) ? journal->window_end : DEADLINE_NEVER;
}

void network_journal_flush(NetworkJournal *journal)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    audit_held(journal);
}

void network_journal_helper_lost(NetworkJournal *journal)
{
    g_autoptr(json_t) detail = json_pack("{s:s}", "reason", "helper_lost");
    append(journal, "sandbox.egress.close", "failed", detail);
}

static json_t *tally_to_json(const EgressTally *tally)
{
    json_t *list = json_array();
    for (size_t i = 0; i < egress_tally_size(tally); i++)
        json_array_append_new(list, event_to_json(egress_tally_at(tally, i)));
    return list;
}

void network_journal_describe(NetworkJournal *journal, json_t *report)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    json_object_set_new(report, "allowed", tally_to_json(&journal->allowed));
    json_object_set_new(report, "denied", tally_to_json(&journal->denied));
    json_object_set_new(report, "requests", tally_to_json(&journal->faked));
    uint64_t overflow = journal->allowed.overflow + journal->denied.overflow;
    overflow = MIN(overflow, INT64_MAX) + journal->faked.overflow;
    json_object_set_new(report, "overflow", json_integer((json_int_t)MIN(overflow, INT64_MAX)));
}

json_t *network_journal_spent(NetworkJournal *journal)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    return json_deep_copy(journal->spent);
}

void network_journal_set_spent(NetworkJournal *journal, const char *route, int64_t spent)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    json_object_set_new(journal->spent, route, json_integer(MAX(spent, 0)));
}
