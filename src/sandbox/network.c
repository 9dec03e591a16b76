#include "sandbox/network.h"

#include "rules/line.h"
#include "sandbox/network/guest.h"
#include "sandbox/network/helpers.h"
#include "sandbox/network/settings.h"

struct Network {
    NetworkJournal *journal;
    Desk *desk;
    GMutex lock; /* held while talking to helpers, so that all of them hear the same story */
    EgressSettings *settings;
    GHashTable *secrets; /* name to Secret */
    GHashTable *dropped; /* a set of names */
    GSList *links;       /* newest first */
};

struct NetworkLink {
    NetworkHelpers *helpers;
    Network *network;
};

static void unref_secret(void *secret)
{
    secret_unref(secret);
}

Network *network_new(const json_t *settings, const char *sandbox, AuditLog *audit, GError **error)
{
    g_autoptr(json_t) copy = json_deep_copy(settings);
    EgressSettings *parsed = egress_settings_parse(copy, error);
    if (!parsed)
        return NULL;

    Network *network = g_new0(Network, 1);
    g_mutex_init(&network->lock);
    network->settings = parsed;
    network->desk = desk_new();
    network->secrets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, unref_secret);
    network->dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) dropped = json_get_strings(settings, "dropped_secrets");
    for (char **name = dropped; *name; name++)
        g_hash_table_add(network->dropped, g_strdup(*name));
    network->journal = network_journal_new(sandbox, audit);
    for (size_t i = 0; i < parsed->route_count; i++) {
        const EgressRoute *route = &parsed->routes[i];
        if (route->budget >= 0)
            network_journal_set_spent(
                network->journal, route->name,
                json_get_integer(json_object_get(settings, "spent"), route->name, 0));
    }
    return network;
}

void network_set_owner(Network *network, const char *owner)
{
    network_journal_set_owner(network->journal, owner);
}

void network_rename(Network *network, const char *sandbox)
{
    network_journal_rename(network->journal, sandbox);
}

void network_free(Network *network)
{
    if (!network)
        return;
    network_journal_free(network->journal);
    desk_free(network->desk);
    g_hash_table_unref(network->secrets);
    g_hash_table_unref(network->dropped);
    egress_settings_unref(network->settings);
    g_mutex_clear(&network->lock);
    g_free(network);
}

static NetworkHelpers *helpers_at(const GSList *item)
{
    return ((const NetworkLink *)item->data)->helpers;
}

static EgressSettings *current_settings(Network *network)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    return egress_settings_ref(network->settings);
}

static json_t *with_spent(Network *network, const EgressSettings *settings)
{
    json_t *json = json_deep_copy(settings->json);
    json_object_set_new(json, "spent", network_journal_spent(network->journal));
    return json;
}

static void send_settings(Network *network, NetworkHelpers *helpers)
{
    g_autoptr(json_t) json = with_spent(network, network->settings);
    g_autoptr(Terms) terms = desk_terms(network->desk);
    if (terms && rule_layers_name_host(&terms->layers, NULL)) {
        json_object_set_new(json, "rules", rule_layers_to_json(&terms->layers, false));
        network_helpers_serve(helpers, network->desk);
    }
    network_helpers_send_settings(helpers, json);
}

static json_t *absent_secrets(Network *network, bool dropped)
{
    json_t *absent = json_array();
    g_auto(GStrv) names = egress_settings_secrets(network->settings);
    for (char **name = names; *name; name++)
        if (!g_hash_table_contains(network->secrets, *name) &&
            g_hash_table_contains(network->dropped, *name) == dropped)
            json_array_append_new(absent, json_string(*name));
    return absent;
}

json_t *network_settings(Network *network)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    json_t *json = with_spent(network, network->settings);
    json_object_set_new(json, "dropped_secrets", absent_secrets(network, true));
    return json;
}

json_t *network_describe(Network *network)
{
    static const char *const shown[] = { "egress", "allow", "downloads",   "routes",
                                         "mcp",    "proxy", "placeholders" };
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    json_t *description = json_object(), *route;
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++) {
        const json_t *value = json_object_get(network->settings->json, shown[i]);
        if (value)
            json_object_set_new(description, shown[i], json_deep_copy(value));
    }

    g_autoptr(json_t) spent = network_journal_spent(network->journal);
    size_t index;
    json_array_foreach (json_object_get(description, "routes"), index, route) {
        json_t *count = json_object_get(spent, json_get_string(route, "name"));
        if (count)
            json_object_set(route, "spent", count);
    }
    json_object_set_new(description, "missing_secrets", absent_secrets(network, false));
    json_object_set_new(description, "dropped_secrets", absent_secrets(network, true));
    json_object_set_new(
        description, "connected",
        json_boolean(network->links && network_helpers_alive(helpers_at(network->links))));
    return description;
}

json_t *network_environment(Network *network)
{
    g_autoptr(EgressSettings) settings = current_settings(network);
    return network_guest_environment(settings);
}

bool network_prepare_guest(Network *network, Channel *channel, GError **error)
{
    g_autoptr(EgressSettings) settings = current_settings(network);
    return network_guest_write_files(settings, channel, error);
}

/* Helpers that do not answer are ended, so afterwards none is behind. */
static void sync_links(Network *network)
{
    for (GSList *item = network->links; item; item = item->next)
        network_helpers_sync(helpers_at(item));
}

static void announce_settings(Network *network)
{
    for (GSList *item = network->links; item; item = item->next)
        send_settings(network, helpers_at(item));
    sync_links(network);
}

json_t *network_report(Network *network)
{
    g_mutex_lock(&network->lock);
    sync_links(network);
    bool running = network->links != NULL;
    g_mutex_unlock(&network->lock);

    json_t *report = network_describe(network);
    json_object_del(report, "placeholders");
    network_journal_describe(network->journal, report);
    if (running && !json_get_bool(report, "connected"))
        json_object_set_new(report, "notices",
                            json_pack("[s]", "the sandbox's network helpers have ended, so nothing "
                                             "leaves it; stop it and start it to get new ones"));
    return report;
}

bool network_change(Network *network, const json_t *change, bool running, bool *ret_prepare,
                    GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    g_autoptr(EgressSettings) changed = network_settings_change(network->settings, change, error);
    if (!changed)
        return false;
    *ret_prepare = network_guest_files_differ(network->settings, changed);
    if (*ret_prepare && !running)
        return fail(error, "sandbox.conflict",
                    "this change adds certificates or package sources to the sandbox, which is not "
                    "running\nStart or resume it first.");

    egress_settings_unref(network->settings);
    network->settings = g_steal_pointer(&changed);
    announce_settings(network);
    return true;
}

Desk *network_desk(Network *network)
{
    return network->desk;
}

bool network_set_terms(Network *network, Terms *terms, bool running, bool *ret_prepare,
                       GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    g_autoptr(Terms) old = desk_terms(network->desk);
    bool needs_authority =
        running && rule_layers_name_host(&terms->layers, NULL) && !network->settings->authority_key;
    /* The rules take force even if no CA can be made: then no TLS reaches their hosts. */
    EgressSettings *changed =
        needs_authority ? network_settings_with_authority(network->settings, error) : NULL;
    *ret_prepare = changed != NULL;
    if (changed) {
        egress_settings_unref(network->settings);
        network->settings = changed;
    }
    desk_set_terms(network->desk, terms);
    if (changed || !old ||
        memcmp(old->layers.sets, terms->layers.sets, sizeof old->layers.sets) != 0)
        announce_settings(network);
    return changed || !needs_authority;
}

bool network_capture(Network *network, int fd, uint32_t limit, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    if (network->links)
        network_helpers_capture(helpers_at(network->links), fd, limit);
    return (network->links && network_helpers_sync(helpers_at(network->links))) ||
           fail(error, "sandbox.conflict", "the sandbox's network is not running\nStart it first.");
}

static bool store_secret(Network *network, const char *name, Secret *value)
{
    g_auto(GStrv) names = egress_settings_secrets(network->settings);
    if (!g_strv_contains((const char *const *)names, name))
        return false;
    g_hash_table_insert(network->secrets, g_strdup(name), secret_ref(value));
    g_hash_table_remove(network->dropped, name);
    for (GSList *item = network->links; item; item = item->next)
        network_helpers_send_secret(helpers_at(item), name, value);
    sync_links(network);
    return true;
}

bool network_set_secret(Network *network, const char *name, Secret *value, GError **error)
{
    if (!secret_check_value(name, reader_of(secret_bytes(value), secret_size(value)), error))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    return store_secret(network, name, value) ||
           fail(error, "secret.not_found",
                "the sandbox has no secret named '%s'\n'kosa8 sandbox secret SANDBOX ls' lists "
                "them. A sandbox gets its secrets from --secret or its kit.",
                name);
}

unsigned network_copy_secrets(Network *to, Network *from)
{
    g_autoptr(GHashTable) copy =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, unref_secret);
    GHashTableIter each;
    void *name, *value;
    g_mutex_lock(&from->lock);
    g_hash_table_iter_init(&each, from->secrets);
    while (g_hash_table_iter_next(&each, &name, &value))
        g_hash_table_insert(copy, g_strdup(name), secret_ref(value));
    g_mutex_unlock(&from->lock);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&to->lock);
    unsigned count = 0;
    g_hash_table_iter_init(&each, copy);
    while (g_hash_table_iter_next(&each, &name, &value))
        count += store_secret(to, name, value);
    return count;
}

unsigned network_drop_secrets(Network *network)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    unsigned count = 0;
    for (size_t i = 0; i < network->settings->route_count; i++) {
        const char *name = network->settings->routes[i].secret;
        count += g_hash_table_add(network->dropped, g_strdup(name));
        g_hash_table_remove(network->secrets, name);
    }
    if (count == 0)
        return 0;
    for (GSList *item = network->links; item; item = item->next)
        network_helpers_forget_secrets(helpers_at(item));
    sync_links(network);
    return count;
}

NetworkLink *network_link_start(int *ret_frames_fd, GError **error)
{
    NetworkHelpers *helpers = network_helpers_start(ret_frames_fd, error);
    if (!helpers)
        return NULL;
    NetworkLink *link = g_new0(NetworkLink, 1);
    link->helpers = helpers;
    return link;
}

void network_link_free(NetworkLink *link)
{
    if (!link)
        return;
    if (link->network) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&link->network->lock);
        link->network->links = g_slist_remove(link->network->links, link);
        /* Still locked: no change may be reported as in force while these helpers miss it. */
        g_clear_pointer(&link->helpers, network_helpers_free);
    }
    network_helpers_free(link->helpers);
    g_free(link);
}

bool network_link_alive(const NetworkLink *link)
{
    return network_helpers_alive(link->helpers);
}

pid_t network_link_guard(const NetworkLink *link)
{
    return network_helpers_guard(link->helpers);
}

int network_link_lan(const NetworkLink *link)
{
    return network_helpers_lan(link->helpers);
}

static int (*door_opener)(const Network *network);

void network_set_door_opener(int (*open_door)(const Network *network))
{
    door_opener = open_door;
}

bool network_attach(Network *network, NetworkLink *link, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&network->lock);
    if (!network_helpers_listen(link->helpers, network->journal, error))
        return false;
    bool sealed = egress_settings_sealed(network->settings);
    /* The new broker must start from all that an old one has spent. */
    if (!sealed)
        sync_links(network);
    link->network = network;
    network->links = g_slist_prepend(network->links, link);

    send_settings(network, link->helpers);
    auto_fd door =
        door_opener && egress_settings_use_mcp(network->settings) ? door_opener(network) : -1;
    if (door >= 0)
        network_helpers_send_door(link->helpers, door);
    GHashTableIter each;
    void *name, *value;
    g_hash_table_iter_init(&each, network->secrets);
    while (g_hash_table_iter_next(&each, &name, &value))
        network_helpers_send_secret(link->helpers, name, value);

    /* Helpers start out denying everything, so a sealed sandbox has nothing to wait for. */
    return sealed || network_helpers_sync(link->helpers) ||
           fail(error, "network.failed",
                "the sandbox's network helpers did not start\nRun 'kosa8 doctor'.");
}
