#include "sandbox/lan/roster.h"

#include "base/lock.h"
#include "base/text.h"
#include "crypto/random.h"
#include "egress/lan.h"
#include "govern/approval/pin.h"
#include "sandbox/core/state.h"
#include "sandbox/lan/subnet.h"

#define KIND "network"
#define ID_SIZE 32

struct Roster {
    Store *store;
    GMutex lock;
    GPtrArray *subnets; /* by name */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(Subnet *const *)a)->name, (*(Subnet *const *)b)->name);
}

static void insert(Roster *roster, Subnet *subnet)
{
    g_ptr_array_add(roster->subnets, subnet);
    g_ptr_array_sort(roster->subnets, compare_names);
}

static Subnet *subnet_at(const Roster *roster, unsigned index)
{
    return index < roster->subnets->len ? roster->subnets->pdata[index] : NULL;
}

Roster *roster_open(Engine *engine, GError **error)
{
    g_autoptr(GPtrArray) sandboxes = engine_sandboxes(engine);
    g_autoptr(json_t) names = json_object();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Sandbox *sandbox = sandboxes->pdata[i];
        json_object_set_new(names, sandbox->record->id, json_string(sandbox->name));
    }
    g_autoptr(json_t) records = store_list(engine->depot->store, KIND, error);
    g_autoptr(GPtrArray) subnets = g_ptr_array_new_with_free_func((GDestroyNotify)subnet_free);
    Roster roster = { engine->depot->store, .subnets = subnets };
    const char *name;
    json_t *stored;
    json_object_foreach (records, name, stored) {
        Subnet *subnet = subnet_from_json(name, stored, names, error);
        if (!subnet)
            return NULL;
        insert(&roster, subnet);
    }
    if (!records)
        return NULL;
    g_ptr_array_ref(subnets);
    return g_memdup2(&roster, sizeof roster);
}

static bool store(Roster *roster, const Subnet *subnet, const Member *omitted, GError **error)
{
    g_autoptr(json_t) record = subnet_to_json(subnet, omitted);
    return store_put(roster->store, KIND, subnet->name, record, error);
}

static bool is_visible(const Subnet *subnet)
{
    return caller_sees(caller_current(), json_get_string(subnet->facts, "owner"));
}

static Subnet *find_any(const Roster *roster, const char *name)
{
    Subnet *subnet;
    for (unsigned i = 0; (subnet = subnet_at(roster, i)); i++)
        if (g_str_equal(subnet->name, name) ||
            g_str_equal(json_get_string(subnet->facts, "id"), name))
            break;
    return subnet;
}

static Subnet *find(const Roster *roster, const char *name, GError **error)
{
    Subnet *subnet = find_any(roster, name);
    if (!subnet || !is_visible(subnet))
        return fail_null(error, "network.not_found",
                         "there is no network named '%.80s'\nMake one with `kosa8 network create`.",
                         name);
    return pin_check("network", name, json_get_string(subnet->facts, "id"), error) ? subnet : NULL;
}

char *identify_network(Engine *engine, const char *name, GError **error)
{
    LOCK_SCOPE(&engine->roster->lock);
    const Subnet *subnet = find(engine->roster, name, error);
    return subnet ? g_strdup(json_get_string(subnet->facts, "id")) : NULL;
}

static bool admit(Subnet *subnet, HeldSandbox *sandbox, const json_t *aliases, GError **error)
{
    Roster *roster = sandbox->engine->roster;
    const char *id = sandbox->record->id;
    unsigned others = 0;
    for (unsigned i = 0; subnet_at(roster, i); i++)
        others += subnet_at(roster, i) != subnet && subnet_member(subnet_at(roster, i), id);
    if (others >= LAN_MAX_JOINED)
        return fail(error, "network.full",
                    "%s is in %d networks already\nDisconnect it from one of them.", sandbox->name,
                    LAN_MAX_JOINED);
    Member *member = subnet_add(subnet, id, sandbox->name, aliases, error);
    if (!member)
        return false;
    if ((!sandbox->instance ||
         subnet_set_line(subnet, member, network_link_lan(sandbox->instance->link), error)) &&
        store(roster, subnet, NULL, error))
        return true;
    subnet_remove(subnet, member);
    return false;
}

bool roster_join(HeldSandbox *sandbox, const json_t *networks, GError **error)
{
    static const Field fields[] = { { "name", FIELD_STRING, true },
                                    { "aliases", FIELD_STRINGS },
                                    { 0 } };
    for (size_t i = 0; i < json_array_size(networks); i++) {
        const json_t *wanted = json_array_get(networks, i);
        if (!json_is_object(wanted))
            return fail(error, "request.invalid",
                        "each of 'networks' must be an object\nWrite {\"name\": \"NETWORK\"}.");
        if (!json_check_fields(wanted, fields, error))
            return false;
        LOCK_SCOPE(&sandbox->engine->roster->lock);
        Subnet *subnet = find(sandbox->engine->roster, json_get_string(wanted, "name"), error);
        if (!subnet || !admit(subnet, sandbox, json_object_get(wanted, "aliases"), error))
            return false;
    }
    return true;
}

/* Walks the networks that a sandbox is in. *index begins at 0. */
static Member *next_seat(const Roster *roster, const char *id, unsigned *index, Subnet **ret)
{
    while ((*ret = subnet_at(roster, (*index)++))) {
        Member *member = subnet_member(*ret, id);
        if (member)
            return member;
    }
    return NULL;
}

bool roster_inherit(HeldSandbox *clone, HeldSandbox *parent, GError **error)
{
    Roster *roster = clone->engine->roster;
    LOCK_SCOPE(&roster->lock);
    Subnet *subnet;
    for (unsigned i = 0; next_seat(roster, parent->record->id, &i, &subnet);)
        if (!admit(subnet, clone, NULL, error))
            return false;
    return true;
}

bool roster_attach(HeldSandbox *sandbox, const NetworkLink *link, GError **error)
{
    Roster *roster = sandbox->engine->roster;
    LOCK_SCOPE(&roster->lock);
    Subnet *subnet;
    Member *member;
    for (unsigned i = 0; (member = next_seat(roster, sandbox->record->id, &i, &subnet));)
        if (!subnet_set_line(subnet, member, link ? network_link_lan(link) : -1, error))
            return false;
    return true;
}

void roster_note_name(HeldSandbox *sandbox)
{
    Roster *roster = sandbox->engine->roster;
    LOCK_SCOPE(&roster->lock);
    Subnet *subnet;
    Member *member;
    for (unsigned i = 0; (member = next_seat(roster, sandbox->record->id, &i, &subnet));) {
        g_free(member->name);
        member->name = g_strdup(sandbox->name);
        subnet_refresh(subnet);
    }
}

/* Nothing is stored: a member whose sandbox has gone is left out when its network is loaded. */
void roster_forget(HeldSandbox *sandbox)
{
    Roster *roster = sandbox->engine->roster;
    LOCK_SCOPE(&roster->lock);
    Subnet *subnet;
    Member *member;
    for (unsigned i = 0; (member = next_seat(roster, sandbox->record->id, &i, &subnet));)
        subnet_remove(subnet, member);
}

json_t *roster_memberships(Roster *roster, const char *id)
{
    LOCK_SCOPE(&roster->lock);
    json_t *list = json_array();
    Subnet *subnet;
    const Member *member;
    for (unsigned i = 0; (member = next_seat(roster, id, &i, &subnet));)
        json_array_append_new(list, subnet_describe_membership(subnet, member));
    return list;
}

json_t *networks_list(Engine *engine, const char *name, const json_t *args, GError **error)
{
    LOCK_SCOPE(&engine->roster->lock);
    json_t *list = json_array();
    const Subnet *subnet;
    for (unsigned i = 0; (subnet = subnet_at(engine->roster, i)); i++)
        if (is_visible(subnet))
            json_array_append_new(list, subnet_describe(subnet));
    return json_pack("{so}", "networks", list);
}

static uint32_t free_base(const Roster *roster)
{
    uint32_t base = LAN_FIRST_SUBNET;
    for (unsigned i = 0; subnet_at(roster, i);) {
        if (subnet_at(roster, i++)->base != base)
            continue;
        base += LAN_SUBNET_SIZE;
        i = 0;
    }
    return base;
}

json_t *networks_create(Engine *engine, const char *unused, const json_t *args, GError **error)
{
    static const Field fields[] = { { "name", FIELD_STRING, true },
                                    { "labels", FIELD_OBJECT },
                                    { 0 } };
    const char *name = json_get_string(args, "name");
    const json_t *labels = json_object_get(args, "labels");
    if (!json_check_fields(args, fields, error) || !text_check_name("network name", name, error) ||
        (json_is_object(labels) && !main_check_labels(labels, error)))
        return NULL;
    Roster *roster = engine->roster;
    LOCK_SCOPE(&roster->lock);
    if (find_any(roster, name))
        return fail_null(error, "network.exists",
                         "there already is a network named %s\nChoose another name.", name);
    if (roster->subnets->len == LAN_MAX_NETWORKS)
        return fail_null(error, "network.full",
                         "there are %d networks already\nRemove some with `kosa8 network rm`.",
                         LAN_MAX_NETWORKS);

    g_autofree char *id = random_hex(ID_SIZE), *created = text_format_time(g_get_real_time());
    json_t *facts = json_pack("{ss ss so}", "id", id, "created", created, "labels",
                              json_is_object(labels) ? json_deep_copy(labels) : json_object());
    profile_mark_owner(facts);
    g_autoptr(Subnet) subnet = subnet_new(name, free_base(roster), facts);
    if (!store(roster, subnet, NULL, error))
        return NULL;
    insert(roster, subnet);
    return subnet_describe(g_steal_pointer(&subnet));
}

json_t *networks_inspect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    LOCK_SCOPE(&engine->roster->lock);
    const Subnet *subnet = find(engine->roster, name, error);
    return subnet ? subnet_describe(subnet) : NULL;
}

json_t *networks_remove(Engine *engine, const char *name, const json_t *args, GError **error)
{
    if (!json_check_fields(args, (const Field[]){ { "force", FIELD_BOOLEAN }, { 0 } }, error))
        return NULL;
    Roster *roster = engine->roster;
    LOCK_SCOPE(&roster->lock);
    Subnet *subnet = find(roster, name, error);
    if (!subnet)
        return NULL;
    if (subnet->members->len > 0 && !json_get_bool(args, "force"))
        return fail_null(error, "network.conflict",
                         "the network %s still has members, such as %s\nDisconnect them, or run "
                         "`kosa8 network rm -f %s`.",
                         subnet->name, ((Member *)subnet->members->pdata[0])->name, subnet->name);
    if (!store_put(roster->store, KIND, subnet->name, NULL, error))
        return NULL;
    g_ptr_array_remove(roster->subnets, subnet);
    return json_object();
}

static HeldSandbox *hold_named(Engine *engine, const json_t *args, const Field *fields,
                               GError **error)
{
    return json_check_fields(args, fields, error)
               ? sandbox_hold(engine, json_get_string(args, "sandbox"), error)
               : NULL;
}

json_t *networks_connect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "sandbox", FIELD_STRING, true },
                                    { "aliases", FIELD_STRINGS },
                                    { 0 } };
    g_autoptr(HeldSandbox) sandbox = hold_named(engine, args, fields, error);
    if (!sandbox || !habits_wake(sandbox, error))
        return NULL;
    LOCK_SCOPE(&engine->roster->lock);
    Subnet *subnet = find(engine->roster, name, error);
    return subnet && admit(subnet, sandbox, json_object_get(args, "aliases"), error)
               ? subnet_describe(subnet)
               : NULL;
}

json_t *networks_disconnect(Engine *engine, const char *name, const json_t *args, GError **error)
{
    static const Field fields[] = { { "sandbox", FIELD_STRING, true }, { 0 } };
    g_autoptr(HeldSandbox) sandbox = hold_named(engine, args, fields, error);
    if (!sandbox)
        return NULL;
    LOCK_SCOPE(&engine->roster->lock);
    Subnet *subnet = find(engine->roster, name, error);
    if (!subnet)
        return NULL;
    Member *member = subnet_member(subnet, sandbox->record->id);
    if (!member)
        return fail_null(error, "network.not_found",
                         "%s is not in the network %s\nSee `kosa8 network inspect %s`.",
                         sandbox->name, subnet->name, subnet->name);
    if (!store(engine->roster, subnet, member, error))
        return NULL;
    subnet_remove(subnet, member);
    return subnet_describe(subnet);
}
