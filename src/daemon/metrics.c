/* Every label is a constant of the program. So their number is bounded, and none needs escaping. */
#include "daemon/metrics.h"

#include <inttypes.h>

#include "base/lock.h"
#include "sandbox/core/state.h"
#include "sandbox/network/journal.h"

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

typedef struct {
    uint64_t count, microseconds;
} Requests;

static GMutex lock;
static uint64_t counts[COUNT_KINDS];
static GTree *requests; /* by their labels */

void metrics_count(Count count)
{
    LOCK_SCOPE(&lock);
    counts[count]++;
}

void metrics_count_request(const Route *route, const char *status, int64_t microseconds)
{
    g_autofree char *labels = g_strdup_printf("{method=\"%s\",route=\"%s\",status=\"%s\"}",
                                              route->method, route->path, status);
    LOCK_SCOPE(&lock);
    if (!requests)
        requests = g_tree_new((GCompareFunc)g_strcmp0);
    Requests *these = g_tree_lookup(requests, labels);
    if (!these) {
        these = g_new0(Requests, 1);
        g_tree_insert(requests, g_steal_pointer(&labels), these);
    }
    these->count++;
    these->microseconds += (uint64_t)microseconds;
}

static void put_heading(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP kosa8_%s %s\n# TYPE kosa8_%s %s\n", name, help, name, type);
}

static void put_single(GString *out, const char *name, const char *type, const char *help,
                       uint64_t value)
{
    put_heading(out, name, type, help);
    g_string_append_printf(out, "kosa8_%s %" PRIu64 "\n", name, value);
}

static void put_labelled(GString *out, const char *name, const char *label, const char *text,
                         uint64_t value)
{
    g_string_append_printf(out, "kosa8_%s{%s=\"%s\"} %" PRIu64 "\n", name, label, text, value);
}

static gboolean put_requests(void *labels, void *value, void *out)
{
    const Requests *these = value;
    g_string_append_printf(out,
                           "kosa8_request_seconds_count%s %" PRIu64 "\n"
                           "kosa8_request_seconds_sum%s %" PRIu64 ".%06" PRIu64 "\n",
                           (char *)labels, these->count, (char *)labels,
                           these->microseconds / G_USEC_PER_SEC,
                           these->microseconds % G_USEC_PER_SEC);
    return FALSE;
}

static void put_counts(GString *out)
{
    LOCK_SCOPE(&lock);
    put_heading(out, "request_seconds", "summary", "Requests that have ended, and their time.");
    if (requests)
        g_tree_foreach(requests, put_requests, out);
    put_single(out, "unidentified_requests_total", "counter",
               "Requests refused for want of a good token or a listed account.",
               counts[COUNT_UNIDENTIFIED]);
    const char *name = "tls_connections_total";
    put_heading(out, name, "counter", "Connections to the TLS listener.");
    put_labelled(out, name, "outcome", "accepted", counts[COUNT_TLS_ACCEPTED]);
    put_labelled(out, name, "outcome", "turned_away", counts[COUNT_TLS_TURNED_AWAY]);
}

static void put_sandboxes(GString *out, Engine *engine)
{
    static const SandboxState states[] = { STATE_RUNNING, STATE_SUSPENDED, STATE_STOPPED };
    uint64_t in_state[G_N_ELEMENTS(states)] = { 0 }, memory = 0, cpus = 0, checkpoints = 0;
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(Record) record = sandbox_record(sandboxes->pdata[i]);
        for (size_t j = 0; j < G_N_ELEMENTS(states); j++)
            in_state[j] += record->state == states[j];
        checkpoints += record->checkpoints->len;
        if (record->state == STATE_RUNNING) {
            memory += record->shape.memory;
            cpus += (uint64_t)record->shape.cpus;
        }
    }
    put_heading(out, "sandboxes", "gauge", "Sandboxes, by state.");
    for (size_t j = 0; j < G_N_ELEMENTS(states); j++)
        put_labelled(out, "sandboxes", "state", state_name(states[j]), in_state[j]);
    put_single(out, "promised_memory_bytes", "gauge", "The memory of running sandboxes.", memory);
    put_single(out, "promised_cpus", "gauge", "The CPUs of running sandboxes.", cpus);
    put_single(out, "checkpoints", "gauge", "Checkpoints that are kept.", checkpoints);
    g_autoptr(GPtrArray) snapshots = engine_snapshots(engine);
    put_single(out, "snapshots", "gauge", "Named snapshots.", snapshots->len);
    put_single(out, "spares", "gauge", "Machines that are ready for a create.",
               spares_ready(engine->spares, SPARES_FOR_CREATE));
}

static void put_egress(GString *out)
{
    const char *name = "egress_decisions_total";
    put_heading(out, name, "counter", "Decisions on what sandboxes tried to reach.");
    put_labelled(out, name, "verdict", "allowed", network_journal_total(EVENT_ALLOWED));
    put_labelled(out, name, "verdict", "denied", network_journal_total(EVENT_DENIED));
    put_labelled(out, name, "verdict", "faked", network_journal_total(EVENT_FAKED));
}

static void put_audit(GString *out, const json_t *status)
{
    int64_t entries = json_get_integer(status, "entries", 0), backlog = 0;
    uint64_t failing = 0;
    const json_t *sinks = json_object_get(status, "sinks");
    for (size_t i = 0; i < json_array_size(sinks); i++) {
        const json_t *sink = json_array_get(sinks, i);
        backlog = MAX(backlog, entries - json_get_integer(sink, "delivered", 0));
        failing += json_get_string(sink, "error") != NULL;
    }
    put_single(out, "audit_entries_total", "counter", "Entries ever written to the audit log.",
               (uint64_t)entries);
    put_single(out, "audit_backlog_entries", "gauge", "Entries that the slowest sink lacks.",
               (uint64_t)backlog);
    put_single(out, "audit_failing_sinks", "gauge", "Sinks whose last delivery failed.", failing);
}

json_t *serve_metrics(Request *request, GError **error)
{
    g_autoptr(json_t) audit = json_check_fields(request->args, (const Field[]){ { 0 } }, error)
                                  ? audit_keeper_status(request->engine->keeper, error)
                                  : NULL;
    if (!audit)
        return NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    put_heading(out, "build_info", "gauge", "The daemon's version.");
    put_labelled(out, "build_info", "version", KOSA8_VERSION, 1);
    put_sandboxes(out, request->engine);
    put_egress(out);
    put_audit(out, audit);
    put_counts(out);
    return request_answer_typed(request, CONTENT_TYPE, out->str, out->len, error) ? json_object()
                                                                                  : NULL;
}
