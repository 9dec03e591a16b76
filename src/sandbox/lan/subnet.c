#include "sandbox/lan/subnet.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/writer.h"
#include "egress/address.h"
#include "egress/lan.h"

#define VERSION 1
#define MAX_MEMBERS (LAN_LAST_HOST - LAN_FIRST_HOST + 1)

static void member_free(void *data)
{
    Member *member = data;
    fd_close(&member->line);
    g_strfreev(member->aliases);
    g_free(member->name);
    g_free(member->id);
    g_free(member);
}

Subnet *subnet_new(const char *name, uint32_t base, json_t *facts)
{
    Subnet subnet = { g_strdup(name), base, facts, g_ptr_array_new_with_free_func(member_free) };
    return g_memdup2(&subnet, sizeof subnet);
}

void subnet_free(Subnet *subnet)
{
    if (!subnet)
        return;
    switch_free(subnet->hub);
    g_ptr_array_unref(subnet->members);
    json_decref(subnet->facts);
    g_free(subnet->name);
    g_free(subnet);
}

static Member *member_at(const Subnet *subnet, unsigned index)
{
    return index < subnet->members->len ? subnet->members->pdata[index] : NULL;
}

Member *subnet_member(const Subnet *subnet, const char *id)
{
    Member *member;
    for (unsigned i = 0; (member = member_at(subnet, i)); i++)
        if (g_str_equal(member->id, id))
            break;
    return member;
}

static bool is_taken(const Subnet *subnet, uint32_t address)
{
    const Member *member;
    for (unsigned i = 0; (member = member_at(subnet, i)); i++)
        if (member->address == address)
            return true;
    return false;
}

/* The one after the newest member's, since others may still remember who had an earlier one. */
static uint32_t free_address(const Subnet *subnet)
{
    const Member *newest = member_at(subnet, subnet->members->len - 1);
    uint32_t host = newest ? newest->address - subnet->base : LAN_FIRST_HOST;
    while (is_taken(subnet, subnet->base + host))
        host = host == LAN_LAST_HOST ? LAN_FIRST_HOST : host + 1;
    return subnet->base + host;
}

static bool check_aliases(const json_t *aliases, GError **error)
{
    if (json_array_size(aliases) > LAN_MAX_ALIASES)
        return fail(error, "network.too_large", "a member may have at most %d aliases",
                    LAN_MAX_ALIASES);
    for (size_t i = 0; i < json_array_size(aliases); i++) {
        const char *alias = json_string_value(json_array_get(aliases, i));
        if (!text_check_name("alias", alias ? alias : "", error))
            return false;
    }
    return true;
}

Member *subnet_add(Subnet *subnet, const char *id, const char *name, const json_t *aliases,
                   GError **error)
{
    if (subnet_member(subnet, id))
        return fail_null(error, "network.exists",
                         "%s is already in the network %s\nTo change its aliases, disconnect it "
                         "first.",
                         name, subnet->name);
    if (subnet->members->len == MAX_MEMBERS)
        return fail_null(error, "network.full",
                         "the network %s has %d members already\nDisconnect or remove some.",
                         subnet->name, MAX_MEMBERS);
    if (!check_aliases(aliases, error))
        return NULL;
    g_autoptr(json_t) holder = json_pack("{sO*}", "aliases", aliases);
    Member member = { g_strdup(id), g_strdup(name), free_address(subnet),
                      json_get_strings(holder, "aliases"), -1 };
    g_ptr_array_add(subnet->members, g_memdup2(&member, sizeof member));
    return member_at(subnet, subnet->members->len - 1);
}

static json_t *aliases_of(const Member *member)
{
    return json_from_strings((const char *const *)member->aliases);
}

json_t *subnet_to_json(const Subnet *subnet, const Member *omitted)
{
    json_t *members = json_array();
    const Member *member;
    for (unsigned i = 0; (member = member_at(subnet, i)); i++)
        if (member != omitted)
            json_array_append_new(members, json_pack("{ss si so}", "id", member->id, "host",
                                                     (int)(member->address - subnet->base),
                                                     "aliases", aliases_of(member)));
    return json_pack("{si si so so}", "version", VERSION, "number",
                     (int)((subnet->base - LAN_FIRST_SUBNET) / LAN_SUBNET_SIZE), "facts",
                     json_deep_copy(subnet->facts), "members", members);
}

Subnet *subnet_from_json(const char *name, const json_t *stored, const json_t *sandboxes,
                         GError **error)
{
    int64_t number = json_get_integer(stored, "number", -1);
    const json_t *facts = json_object_get(stored, "facts"), *each;
    if (json_get_integer(stored, "version", 0) != VERSION || number < 0 ||
        number >= LAN_MAX_NETWORKS || !json_get_string(facts, "id"))
        return fail_null(error, "network.incompatible",
                         "the network %s is from a later kosa8, or is damaged\nUpgrade kosa8.",
                         name);
    g_autoptr(Subnet) subnet = subnet_new(
        name, LAN_FIRST_SUBNET + (uint32_t)number * LAN_SUBNET_SIZE, json_deep_copy(facts));
    size_t i;
    json_array_foreach (json_object_get(stored, "members"), i, each) {
        const char *id = json_get_string(each, "id");
        const char *sandbox = id ? json_get_string(sandboxes, id) : NULL;
        if (!sandbox)
            continue;
        int64_t host = json_get_integer(each, "host", 0);
        uint32_t address = subnet->base + (uint32_t)host;
        if (host < LAN_FIRST_HOST || host > LAN_LAST_HOST || is_taken(subnet, address))
            return fail_null(error, "network.damaged", "%s has a wrong address in the network %s",
                             sandbox, name);
        Member *member = subnet_add(subnet, id, sandbox, json_object_get(each, "aliases"), error);
        if (!member)
            return NULL;
        member->address = address;
    }
    return g_steal_pointer(&subnet);
}

static json_t *range_of(const Subnet *subnet)
{
    char text[EGRESS_ADDRESS_SIZE];
    return json_sprintf("%s/24", egress_address_format(subnet->base, text));
}

json_t *subnet_describe(const Subnet *subnet)
{
    json_t *members = json_array();
    const Member *member;
    char address[EGRESS_ADDRESS_SIZE];
    for (unsigned i = 0; (member = member_at(subnet, i)); i++)
        json_array_append_new(members,
                              json_pack("{ss ss so sb}", "sandbox", member->name, "address",
                                        egress_address_format(member->address, address), "aliases",
                                        aliases_of(member), "running", member->line >= 0));
    json_t *description = json_pack("{ss so so}", "name", subnet->name, "subnet", range_of(subnet),
                                    "members", members);
    json_object_update_new(description, json_deep_copy(subnet->facts));
    return description;
}

json_t *subnet_describe_membership(const Subnet *subnet, const Member *member)
{
    char address[EGRESS_ADDRESS_SIZE];
    return json_pack("{ss ss so ss so}", "name", subnet->name, "id",
                     json_get_string(subnet->facts, "id"), "subnet", range_of(subnet), "address",
                     egress_address_format(member->address, address), "aliases",
                     aliases_of(member));
}

static void add_names(GByteArray *names, const Subnet *subnet, const Member *member,
                      const char *name)
{
    g_autofree char *qualified = g_strconcat(name, ".", subnet->name, NULL);
    const char *spellings[] = { name, qualified };
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autofree char *lower = g_ascii_strdown(spellings[i], -1);
        uint8_t bytes[LAN_ADDRESS_SIZE + 1 + UINT8_MAX];
        Writer record = writer_into(bytes, sizeof bytes);
        writer_number(&record, LAN_ADDRESS_SIZE, member->address);
        writer_prefixed(&record, 1, lower, strlen(lower));
        g_byte_array_append(names, bytes, (unsigned)record.size);
    }
}

static void tell_names(const Subnet *subnet)
{
    g_autoptr(GByteArray) names = g_byte_array_new();
    const Member *member;
    for (unsigned i = 0; (member = member_at(subnet, i)); i++) {
        if (member->line < 0)
            continue;
        add_names(names, subnet, member, member->name);
        for (char **alias = member->aliases; *alias; alias++)
            if (g_ascii_strcasecmp(*alias, member->name) != 0)
                add_names(names, subnet, member, *alias);
    }
    auto_fd file = switch_names_file(names);
    for (unsigned i = 0; file >= 0 && (member = member_at(subnet, i)); i++)
        if (member->line >= 0)
            switch_tell_names(member->line, member->address, file);
}

static bool ensure_switch(Subnet *subnet, GError **error)
{
    if (subnet->hub && !switch_has_ended(subnet->hub))
        return true;
    switch_free(subnet->hub);
    subnet->hub = switch_start(error);
    const Member *member;
    for (unsigned i = 0; subnet->hub && (member = member_at(subnet, i)); i++)
        if (member->line >= 0 && !switch_plug(subnet->hub, member->address, member->line, NULL))
            g_message("%s has lost the network %s", member->name, subnet->name);
    return subnet->hub != NULL;
}

void subnet_refresh(Subnet *subnet)
{
    bool any_runs = false;
    const Member *member;
    for (unsigned i = 0; (member = member_at(subnet, i)); i++)
        any_runs = any_runs || member->line >= 0;
    g_autoptr(GError) error = NULL;
    if (!any_runs)
        g_clear_pointer(&subnet->hub, switch_free);
    else if (ensure_switch(subnet, &error))
        tell_names(subnet);
    else
        g_message("the network %s has no switch: %s", subnet->name, error->message);
}

static void unplug(Subnet *subnet, Member *member)
{
    if (member->line >= 0 && subnet->hub)
        switch_unplug(subnet->hub, member->address);
    fd_close(&member->line);
}

static bool plug(Subnet *subnet, Member *member, int line, GError **error)
{
    auto_fd copy = fcntl(line, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return fail_errno(error, "cannot join the network %s", subnet->name);
    if (!ensure_switch(subnet, error) || !switch_plug(subnet->hub, member->address, copy, error))
        return false;
    member->line = fd_steal(&copy);
    return true;
}

bool subnet_set_line(Subnet *subnet, Member *member, int line, GError **error)
{
    unplug(subnet, member);
    bool done = line < 0 || plug(subnet, member, line, error);
    subnet_refresh(subnet);
    return done;
}

void subnet_remove(Subnet *subnet, Member *member)
{
    unplug(subnet, member);
    g_ptr_array_remove(subnet->members, member);
    subnet_refresh(subnet);
}
