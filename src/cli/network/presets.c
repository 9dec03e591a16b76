#include "cli/network/presets.h"

#include <netdb.h>

#include "base/offline.h"
#include "cli/network/apt.h"
#include "cli/npm_registry.h"
#include "egress/route.h"

/* pip's own idea of its configuration, then of its defaults. The second line names the host that
 * serves the default index's files. */
static const char pip_script[] =
    "from pip._internal.commands import create_command\n"
    "from pip._internal.models.index import PyPI\n"
    "options = create_command('install').parse_args([])[0]\n"
    "indexes = [options.index_url, *options.extra_index_urls]\n"
    "print(*indexes)\n"
    "default = any(PyPI.netloc in index for index in indexes)\n"
    "print('https://' + PyPI.file_storage_domain if default else '')\n";

json_t *network_list(json_t *network, const char *key)
{
    if (!json_is_array(json_object_get(network, key)))
        json_object_set_new(network, key, json_array());
    return json_object_get(network, key);
}

static void set_variable(json_t *network, const char *name, const char *value)
{
    if (!json_is_object(json_object_get(network, "environment")))
        json_object_set_new(network, "environment", json_object());
    json_object_set_new(json_object_get(network, "environment"), name, json_string(value));
}

/* Runs it in the root folder: a workspace's own configuration may have come from an agent. */
static char *ask_client(const char *const *argv, const char *preset, const char *fix,
                        GError **error)
{
    g_autofree char *output = NULL;
    int status = 0;
    if (!g_spawn_sync("/", (char **)argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL,
                      NULL, NULL, &output, NULL, &status, NULL) ||
        status != 0)
        return fail_null(
            error, "preset.failed",
            "%s needs to ask the host's own client for its registry, but '%s' did not answer\n%s",
            preset, argv[0], fix);
    return g_strstrip(g_steal_pointer(&output));
}

/* The user chose this registry, so it may be private; but only if it is so already. */
static bool resolves_privately(const char *name)
{
    struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM }, *found;
    if (offline_is_on() || getaddrinfo(name, NULL, &hints, &found) != 0)
        return false;
    uint32_t address = ntohl(((struct sockaddr_in *)found->ai_addr)->sin_addr.s_addr);
    freeaddrinfo(found);
    return egress_address_class(address) != ADDRESS_PUBLIC;
}

/* Returns the URL for the guest, which holds no credentials. */
static char *allow_registry(json_t *network, const char *preset, const char *url, GError **error)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    const char *host = uri && g_uri_get_host(uri) ? g_uri_get_host(uri) : "";
    uint16_t usual_port = g_str_equal(scheme, "https") ? 443 : 80;
    EgressPlace place;
    if ((usual_port == 80 && !g_str_equal(scheme, "http")) ||
        !egress_place_parse(reader_of(host, strlen(host)), usual_port, &place))
        return fail_null(
            error, "preset.failed",
            "the host's registry for %s is not an http or https URL\n"
            "Correct the client's configuration, or name the host with --egress-allow.",
            preset);
    if (g_uri_get_port(uri) > 0)
        place.port = (uint16_t)g_uri_get_port(uri);
    if (g_str_equal(place.name, "localhost") || g_str_equal(place.name, "127.0.0.1"))
        g_strlcpy(place.name, EGRESS_HOST_NAME, sizeof place.name);

    bool named = !g_str_equal(place.name, EGRESS_HOST_NAME) &&
                 !egress_address_parse(place.name, &(uint32_t){ 0 });
    g_autofree char *rule = egress_place_rule(&place);
    json_array_append_new(
        network_list(network, "downloads"),
        json_sprintf("%s%s", named && resolves_privately(place.name) ? "private:" : "", rule));
    char authority[EGRESS_AUTHORITY_SIZE];
    return g_strconcat(scheme, "://", egress_place_format(&place, usual_port, authority),
                       g_uri_get_path(uri), NULL);
}

static bool expand_npm(json_t *network, GError **error)
{
    g_autofree char *configured = npm_registry(error);
    g_autofree char *url = configured ? allow_registry(network, "@npm", configured, error) : NULL;
    if (!url)
        return false;
    set_variable(network, "npm_config_registry", url);
    /* An audit uploads the list of dependencies. */
    set_variable(network, "npm_config_audit", "false");
    return true;
}

static bool expand_pip(json_t *network, GError **error)
{
    static const char *const argv[] = { "python3", "-c", pip_script, NULL };
    g_autoptr(GError) failure = NULL;
    g_autofree char *answer =
        ask_client(argv, "@pip", "Install pip, or set PIP_INDEX_URL.", &failure);
    const char *text = answer ? answer : g_getenv("PIP_INDEX_URL");
    if (!text || !*text) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_auto(GStrv) lines = g_strsplit(text, "\n", 2);
    g_auto(GStrv) indexes = g_strsplit(lines[0], " ", -1);
    g_autoptr(GString) plain_hosts = g_string_new(NULL);
    for (char **index = indexes; *index; index++) {
        char *url = allow_registry(network, "@pip", *index, error);
        if (!url)
            return false;
        g_free(*index);
        *index = url;
        /* pip takes plain HTTP only from the loopback, or from hosts that it is told of. */
        const char *host = &url[strlen("http://")];
        if (g_str_has_prefix(url, "http://"))
            g_string_append_printf(plain_hosts, "%.*s ", (int)strcspn(host, "/"), host);
    }
    g_autofree char *extra = g_strjoinv(" ", &indexes[1]);
    set_variable(network, "PIP_INDEX_URL", indexes[0]);
    if (*extra)
        set_variable(network, "PIP_EXTRA_INDEX_URL", extra);
    if (plain_hosts->len)
        set_variable(network, "PIP_TRUSTED_HOST", g_strchomp(plain_hosts->str));
    g_autofree char *files = lines[1] ? allow_registry(network, "@pip", lines[1], error) : NULL;
    return !lines[1] || files;
}

/* One source that a guest cannot verify would fail its whole `apt-get update`. */
static bool guest_can_verify(const AptSource *source)
{
    g_autofree char *system = g_get_os_info(G_OS_INFO_KEY_ID);
    g_autofree char *release = g_get_os_info(G_OS_INFO_KEY_VERSION_CODENAME);
    bool from_debian = g_strcmp0(system, "debian") == 0 && release &&
                       g_str_has_prefix(source->suite, release) &&
                       strstr(source->components, "main");
    return source->trusted || (from_debian && !source->own_signer);
}

static bool expand_apt(json_t *network, GError **error)
{
    static const char *const argv[] = { "apt-config", "shell",
                                        "list",       "Dir::Etc::SourceList/f",
                                        "parts",      "Dir::Etc::SourceParts/d",
                                        NULL };
    static const char fix[] = "Name the mirror with --egress-allow instead.";
    g_autofree char *answer = ask_client(argv, "@apt", fix, error);
    if (!answer)
        return false;
    /* It prints list='PATH' and parts='PATH'. */
    g_auto(GStrv) quoted = g_strsplit(answer, "'", -1);
    g_autoptr(GArray) sources = apt_sources_new();
    if (g_strv_length(quoted) >= 4 && !apt_sources_add_files(sources, quoted[1], quoted[3], error))
        return false;

    g_autoptr(GString) lines = g_string_new(NULL);
    bool any = false;
    for (unsigned i = 0; i < sources->len; i++) {
        const AptSource *source = &g_array_index(sources, AptSource, i);
        /* Sources on disks and in other schemes are of no use to a guest. */
        g_autofree char *url = allow_registry(network, "@apt", source->uri, NULL);
        any = any || url;
        if (url && guest_can_verify(source))
            g_string_append_printf(lines, "deb %s%s %s %s\n",
                                   source->trusted ? "[trusted=yes] " : "", url, source->suite,
                                   source->components);
    }
    if (lines->len)
        json_object_set_new(network, "apt_sources", json_string(lines->str));
    return any ||
           fail(error, "preset.failed", "the host's apt has no http or https source\n%s", fix);
}

bool network_preset_expand(const char *preset, json_t *network, GError **error)
{
    if (g_str_equal(preset, "@npm"))
        return expand_npm(network, error);
    if (g_str_equal(preset, "@pip"))
        return expand_pip(network, error);
    if (g_str_equal(preset, "@apt"))
        return expand_apt(network, error);
    return fail(error, "egress.invalid", "there is no preset '%s'\nUse @npm, @pip or @apt.",
                preset);
}
