#include "sandbox/network/guest.h"

#include "channel/wire/addresses.h"
#include "sandbox/network/git.h"

#define WRITE_FILE_MS 30000
#define APT_SOURCES_PATH "/etc/apt/sources.list"

static char *certificates_of(const EgressSettings *settings)
{
    const char *own = settings->authority_certificate, *extra = settings->ca_certificates;
    return own || extra ? g_strconcat("\n", own ? own : "", extra ? extra : "", NULL) : NULL;
}

json_t *network_guest_environment(const EgressSettings *settings)
{
    const json_t *given = json_object_get(settings->json, "environment");
    json_t *environment = given ? json_deep_copy(given) : json_object();
    if (settings->authority_certificate || settings->ca_certificates) {
        json_object_set_new(environment, "SSL_CERT_FILE", json_string(GUEST_CERTIFICATE_BUNDLE));
        json_object_set_new(environment, "REQUESTS_CA_BUNDLE",
                            json_string(GUEST_CERTIFICATE_BUNDLE));
        json_object_set_new(environment, "NODE_EXTRA_CA_CERTS",
                            json_string(GUEST_OWN_CERTIFICATES));
    }
    if (egress_settings_use_mcp(settings))
        json_object_set_new(environment, "KOSA8_MCP_URL",
                            json_string("http://" ADDRESS_BROKER_TEXT "/mcp"));
    for (size_t i = 0; i < settings->route_count; i++) {
        const EgressRoute *route = &settings->routes[i];
        json_object_set_new(environment, route->placeholder_env, json_string(route->placeholder));
        if (route->base_url_env)
            json_object_set_new(environment, route->base_url_env,
                                json_sprintf("http://" ADDRESS_BROKER_TEXT "/%s%s", route->name,
                                             route->base_url_suffix));
    }
    git_add_environment(settings, environment);
    return environment;
}

bool network_guest_files_differ(const EgressSettings *a, const EgressSettings *b)
{
    g_autofree char *of_a = certificates_of(a), *of_b = certificates_of(b);
    return g_strcmp0(of_a, of_b) != 0 || g_strcmp0(json_get_string(a->json, "apt_sources"),
                                                   json_get_string(b->json, "apt_sources")) != 0;
}

/* `flag` is "--append" or NULL. */
static bool write_file(Channel *channel, const char *path, const char *flag, const char *text,
                       GError **error)
{
    const char *argv[] = { "write-file", path, "0644", flag, NULL };
    int status = 0;
    if (!text)
        return true;
    if (!channel_run_tool(channel, argv, text, strlen(text), deadline_in(WRITE_FILE_MS), &status,
                          error))
        return false;
    return status == 0 ||
           fail(error, "guest.failed",
                "cannot write %s in the sandbox\nCheck that its disk has room.", path);
}

bool network_guest_write_files(const EgressSettings *settings, Channel *channel, GError **error)
{
    g_autofree char *certificates = certificates_of(settings);
    return write_file(channel, GUEST_OWN_CERTIFICATES, NULL, certificates, error) &&
           write_file(channel, GUEST_CERTIFICATE_BUNDLE, "--append", certificates, error) &&
           write_file(channel, APT_SOURCES_PATH, NULL,
                      json_get_string(settings->json, "apt_sources"), error);
}
