#include "rules/held.h"

#include <time.h>

#include "base/lock.h"
#include "base/text.h"
#include "crypto/digest.h"
#include "crypto/random.h"

#define ID_SIZE 6

typedef struct {
    json_t *shown;
    int64_t end; /* by now_ms() */
} Entry;

static GMutex lock;
static GQueue entries;
static int64_t advanced_ms;

/* It cannot be set back, and runs on while the host sleeps. */
static int64_t now_ms(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 + advanced_ms;
}

void held_advance_clock(int64_t milliseconds)
{
    LOCK_SCOPE(&lock);
    advanced_ms += milliseconds;
}

static void forget(Entry *entry)
{
    g_queue_remove(&entries, entry);
    json_decref(entry->shown);
    g_free(entry);
}

static void forget_expired(void)
{
    for (GList *link = entries.head, *next; link; link = next) {
        next = link->next;
        if (((Entry *)link->data)->end <= now_ms())
            forget(link->data);
    }
}

static void set_time(json_t *shown, const char *key, int64_t from_now_ms)
{
    g_autofree char *time = text_format_time(g_get_real_time() + from_now_ms * 1000);
    json_object_set_new(shown, key, json_string(time));
}

static void renew(Entry *entry)
{
    entry->end = now_ms() + HELD_LIFE_MS;
    set_time(entry->shown, "expires", HELD_LIFE_MS);
}

static bool has(const Entry *entry, const char *key, const char *text)
{
    return g_strcmp0(json_get_string(entry->shown, key), text ? text : "") == 0;
}

static bool is_of_agent(const Entry *entry, const HeldCall *call)
{
    return has(entry, "agent", call->agent) && has(entry, "owner", call->owner);
}

static Entry *find_call(const HeldCall *call, const char *digest)
{
    forget_expired();
    for (GList *link = entries.head; link; link = link->next) {
        Entry *entry = link->data;
        if (is_of_agent(entry, call) && has(entry, "server", call->server) &&
            has(entry, "tool", call->tool) && has(entry, "digest", digest))
            return entry;
    }
    return NULL;
}

static Entry *find_id(const char *id, GError **error)
{
    forget_expired();
    for (GList *link = entries.head; link; link = link->next)
        if (has(link->data, "id", id))
            return link->data;
    return fail_null(error, "call.not_found",
                     "no call is held as '%.64s'; it may have expired\n"
                     "`kosa8 mcp approve` lists those that are.",
                     id);
}

static char *digest_of(const HeldCall *call, size_t *ret_size)
{
    g_autofree char *text = call->arguments ? json_canonical(call->arguments) : g_strdup("{}");
    *ret_size = strlen(text);
    return digest_hex_of(text, *ret_size);
}

bool held_spend(const HeldCall *call)
{
    size_t size;
    g_autofree char *digest = digest_of(call, &size);
    LOCK_SCOPE(&lock);
    Entry *entry = find_call(call, digest);
    if (!entry || !json_get_bool(entry->shown, "approved"))
        return false;
    forget(entry);
    return true;
}

static bool has_room_for(const HeldCall *call)
{
    size_t own = 0;
    for (GList *link = entries.head; link; link = link->next)
        own += is_of_agent(link->data, call);
    return own < HELD_MAX_FOR_ONE_AGENT && entries.length < HELD_MAX_COUNT;
}

static Entry *add(const HeldCall *call, const char *digest)
{
    g_autofree char *id = random_hex(ID_SIZE);
    json_t *arguments = call->arguments ? json_deep_copy(call->arguments) : json_object();
    Entry *entry = g_new(Entry, 1);
    entry->shown =
        json_pack("{ss ss ss ss ss ss? so ss sb}", "id", id, "agent", call->agent, "owner",
                  call->owner ? call->owner : "", "server", call->server, "tool", call->tool,
                  "rule", call->rule, "arguments", arguments, "digest", digest, "approved", false);
    set_time(entry->shown, "created", 0);
    renew(entry);
    g_queue_push_tail(&entries, entry);
    return entry;
}

bool held_hold(const HeldCall *call, GError **error)
{
    size_t size;
    g_autofree char *digest = digest_of(call, &size);
    if (size > HELD_MAX_ARGUMENTS_SIZE)
        return fail(error, "call.too_large",
                    "this call needs approval, but its arguments are too long for a person to "
                    "read\nKeep them under %zu KiB.",
                    HELD_MAX_ARGUMENTS_SIZE >> 10);
    LOCK_SCOPE(&lock);
    Entry *entry = find_call(call, digest);
    if (!entry && !has_room_for(call))
        return fail(error, "call.busy",
                    "too many calls are waiting for approval\n"
                    "Have a person answer some with `kosa8 mcp approve`.");
    entry = entry ? entry : add(call, digest);
    return fail(error, "call.required",
                "rule %s holds this call for a person's approval\nAsk them to run `kosa8 mcp "
                "approve %s`, then repeat the call with the same arguments.",
                call->rule, json_get_string(entry->shown, "id"));
}

json_t *held_list(void)
{
    LOCK_SCOPE(&lock);
    forget_expired();
    json_t *list = json_array();
    for (GList *link = entries.head; link; link = link->next)
        json_array_append_new(list, json_deep_copy(((Entry *)link->data)->shown));
    return list;
}

json_t *held_find(const char *id, GError **error)
{
    LOCK_SCOPE(&lock);
    Entry *entry = find_id(id, error);
    return entry ? json_deep_copy(entry->shown) : NULL;
}

bool held_answer(const char *id, bool approved, GError **error)
{
    LOCK_SCOPE(&lock);
    Entry *entry = find_id(id, error);
    if (!entry)
        return false;
    if (!approved) {
        forget(entry);
    } else if (!json_get_bool(entry->shown, "approved")) {
        json_object_set_new(entry->shown, "approved", json_true());
        renew(entry);
    }
    return true;
}

char *held_statement(const json_t *held)
{
    static const char *const bound[] = { "id", "agent", "owner", "server", "tool", "digest" };
    g_autoptr(json_t) statement = json_pack("{si ss}", "version", 1, "approves", "call");
    for (size_t i = 0; i < G_N_ELEMENTS(bound); i++)
        json_object_set(statement, bound[i], json_object_get(held, bound[i]));
    return json_canonical(statement);
}
