#include "cli/image/credentials.h"

#include <malloc.h>
#include <openssl/evp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/json.h"
#include "base/offline.h"
#include "base/writer.h"
#include "image/reference.h"

#define CONFIG_MAX ((size_t)4 << 20)
#define HELPER_TIMEOUT_MS 120000
/* Docker files its default registry under this name. */
#define DEFAULT_REGISTRY_KEY "https://index." REFERENCE_DEFAULT_REGISTRY "/v1/"
#define IDENTITY_USER "<token>"

static void free_wiped(void *bytes)
{
    if (bytes)
        explicit_bzero(bytes, malloc_usable_size(bytes));
    free(bytes);
}

/* Takes `text`, and wipes it. An error never quotes it. */
static json_t *parse_wiping(char *text)
{
    json_set_alloc_funcs(malloc, free_wiped);
    json_t *value = *g_strstrip(text) ? json_parse(text, strlen(text), NULL) : json_object();
    free_wiped(text);
    return value;
}

/* The strings end with NULL. */
static Secret *join(const char *const *parts, GError **error)
{
    size_t size = 0;
    for (const char *const *part = parts; *part; part++)
        size += strlen(*part);
    Secret *joined = secret_new(size, error);
    Writer out = writer_into(joined ? secret_bytes(joined) : NULL, joined ? size : 0);
    for (; *parts; parts++)
        writer_bytes(&out, *parts, strlen(*parts));
    return joined;
}

static Secret *from_password(const char *user, const char *password, GError **error)
{
    if (g_str_equal(user, IDENTITY_USER))
        return join((const char *[]){ "Identity ", password, NULL }, error);
    g_autoptr(Secret) pair = join((const char *[]){ user, ":", password, NULL }, error);
    g_autoptr(Secret) encoded = pair ? secret_new((secret_size(pair) + 2) / 3 * 4, error) : NULL;
    if (!encoded)
        return NULL;
    EVP_EncodeBlock((uint8_t *)secret_bytes(encoded), (const uint8_t *)secret_bytes(pair),
                    (int)secret_size(pair));
    return join((const char *[]){ "Basic ", secret_bytes(encoded), NULL }, error);
}

static bool from_entry(const json_t *entry, Secret **ret, GError **error)
{
    static const char *const kinds[][2] = { { "registrytoken", "Bearer " },
                                            { "identitytoken", "Identity " },
                                            { "auth", "Basic " } };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        const char *value = json_get_string(entry, kinds[i][0]);
        if (value && *value)
            return (*ret = join((const char *[]){ kinds[i][1], value, NULL }, error)) != NULL;
    }
    const char *user = json_get_string(entry, "username");
    const char *password = json_get_string(entry, "password");
    return !user || !password || (*ret = from_password(user, password, error));
}

static bool from_helper(const char *helper, const char *registry, Secret **ret, GError **error)
{
    g_autofree char *name = g_strconcat("docker-credential-", helper, NULL);
    g_autofree char *program = strchr(helper, '/') ? NULL : g_find_program_in_path(name);
    if (!program)
        return fail(error, "host.not_found",
                    "Docker's config names %s, which is not installed\nInstall it, or take "
                    "\"credsStore\" or \"credHelpers\" out of the config.",
                    name);
    const char *key =
        g_str_equal(registry, REFERENCE_DEFAULT_REGISTRY) ? DEFAULT_REGISTRY_KEY : registry;
    auto_fd input = memfd_create("registry", MFD_CLOEXEC);
    auto_fd output = child_capture_new();
    if (input < 0 || output < 0 || pwrite(input, key, strlen(key), 0) < 0)
        return fail_errno(error, "cannot start %s", name);
    int fds[] = { input, output, STDERR_FILENO };
    ChildOptions options = { (const char *[]){ program, "get", NULL }, (const char *const *)environ,
                             fds, G_N_ELEMENTS(fds) };
    g_autoptr(Child) child = child_start(&options, error);
    if (!child)
        return false;
    int status = child_wait(child, deadline_in(HELPER_TIMEOUT_MS));
    char *text = child_capture_text(output);
    bool has_none = status > 0 && strstr(text, "credentials not found");
    g_autoptr(json_t) answer = parse_wiping(text);
    const char *user = json_get_string(answer, "Username");
    const char *secret = json_get_string(answer, "Secret");
    if (status == 0 && user && secret)
        return !*secret || (*ret = from_password(user, secret, error));
    return has_none || fail(error, "credentials.failed",
                            "%s gave no answer for %s\nRun `echo %s | %s get` to see why.", name,
                            registry, key, name);
}

/* Keys may be URLs, or other names of the same registry. */
static const json_t *entry_for(const json_t *entries, const char *registry)
{
    const char *key;
    json_t *entry;
    json_object_foreach ((json_t *)entries, key, entry) {
        g_autofree char *named = reference_read_registry(key, NULL);
        if (g_strcmp0(named, registry) == 0 && !json_object_get(entries, registry))
            return entry;
    }
    return json_object_get(entries, registry);
}

bool credentials_find(const char *registry, Secret **ret, GError **error)
{
    const char *folder = g_getenv("DOCKER_CONFIG");
    g_autofree char *path =
        folder && *folder ? g_build_filename(folder, "config.json", NULL)
                          : g_build_filename(g_get_home_dir(), ".docker", "config.json", NULL);
    if (access(path, F_OK) < 0)
        return true;
    char *text = file_read_text(path, CONFIG_MAX, error);
    if (!text)
        return false;
    g_autoptr(json_t) config = parse_wiping(text);
    if (!json_is_object(config))
        return fail(error, "credentials.damaged",
                    "%s is not a JSON object\nMend it, or name another folder in DOCKER_CONFIG.",
                    path);
    const char *helper =
        json_string_value(entry_for(json_object_get(config, "credHelpers"), registry));
    helper = helper ? helper : json_get_string(config, "credsStore");
    /* A helper may dial, for a token. */
    if (helper && *helper && !offline_is_on() && !from_helper(helper, registry, ret, error))
        return false;
    return (*ret ||
            from_entry(entry_for(json_object_get(config, "auths"), registry), ret, error)) &&
           (!*ret || secret_check_value("the registry's credentials",
                                        reader_of(secret_bytes(*ret), secret_size(*ret)), error));
}
