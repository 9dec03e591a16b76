/* main.c - kosa8-hook, which `kosa8 rules serve` becomes. Its one argument is its options, as JSON.
 */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/confine.h"
#include "base/file.h"
#include "crypto/hex.h"
#include "crypto/provider.h"
#include "crypto/random.h"
#include "hook/listener.h"
#include "hook/middleware.h"

#define MAX_PERMIT_KEY_FILE_SIZE 1024

static bool claim_state(const char *folder, GError **error)
{
    if (!folder_make(folder, error))
        return false;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC); /* held until the process ends */
    if (fd < 0)
        return fail_errno(error, "cannot open %s", folder);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 ||
           fail(error, "hook.conflict", "another hook uses %s\nStop it, or give this one --state.",
                folder);
}

static bool make_permit_key(const char *path, GError **error)
{
    uint8_t key[PERMIT_KEY_SIZE];
    char text[2 * PERMIT_KEY_SIZE + 1];
    random_fill(key, sizeof key);
    hex_encode(key, sizeof key, text);
    text[sizeof text - 1] = '\n';
    bool made = file_replace(path, text, sizeof text, error);
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(text, sizeof text);
    return made;
}

static Permits *load_permits(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "permit.key", NULL);
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !make_permit_key(path, error))
        return NULL;
    g_autofree char *text = file_read_text(path, MAX_PERMIT_KEY_FILE_SIZE, error);
    if (!text)
        return NULL;
    uint8_t key[PERMIT_KEY_SIZE];
    size_t length = strlen(g_strstrip(text));
    Permits *permits =
        hex_decode(reader_of(text, length), key, sizeof key) ? permits_new(key) : NULL;
    OPENSSL_cleanse(key, sizeof key);
    OPENSSL_cleanse(text, length);
    if (!permits)
        fail(
            error, "permit.damaged",
            "%s does not hold 64 lower-case hex digits\nRestore it, or remove it to get a new key.",
            path);
    return permits;
}

static bool load_gateway(const json_t *options, Gateway *ret, GError **error)
{
    const char *path = json_get_string(options, "gateway_key");
    ret->key = key_load_public(path, error);
    if (!ret->key)
        return false;
    if (!g_str_equal(key_type_name(ret->key), "ed25519"))
        return fail(error, "key.invalid", "%s is not an Ed25519 key\nName the gateway's JWT key.",
                    path);
    ret->issuer = g_strconcat("openshell-gateway:", json_get_string(options, "gateway_id"), NULL);
    ret->audience = g_strdup(json_get_string(options, "audience"));
    return true;
}

static Judge *open_judge(RuleSet *rules, Permits *permits, const char *folder, GError **error)
{
    g_autofree char *history = g_build_filename(folder, "history.db", NULL);
    g_autofree char *audit = g_build_filename(folder, "audit", NULL);
    RuleEngine *engine = rule_engine_open(history, error);
    AuditLog *log = engine ? audit_log_open(audit, error) : NULL;
    return log ? judge_new(rules, engine, permits, log) : NULL;
}

static bool confine(const char *folder, GError **error)
{
    g_autoptr(Confinement) confinement = confinement_new();
    confinement_allow_path(confinement, folder, CONFINE_WRITE);
    confinement_allow_calls(confinement,
                            "accept4 access fchmod flock ftruncate getcwd link linkat "
                            "mkdir readlink rename renameat renameat2 unlink unlinkat");
    confinement_allow_call_with(confinement, "fcntl", 1, F_GETLK);
    confinement_allow_call_with(confinement, "fcntl", 1, F_SETLK);
    return provider_load(error) && confinement_enter(confinement, error);
}

static bool serve(const json_t *options, GError **error)
{
    const char *folder = json_get_string(options, "state");
    Gateway gateway;
    Middleware middleware = { .gateway =
                                  json_get_string(options, "gateway_key") ? &gateway : NULL };
    RuleSet *rules = rule_set_load(json_get_string(options, "rules"), error);
    if (!rules || (middleware.gateway && !load_gateway(options, &gateway, error)))
        return false;
    Listener *listener =
        listener_open(json_get_string(options, "listen"), json_get_string(options, "certificate"),
                      json_get_string(options, "key"), error);
    Permits *permits = listener && claim_state(folder, error) ? load_permits(folder, error) : NULL;
    if (!permits || !confine(folder, error))
        return false;
    middleware.judge = open_judge(rules, permits, folder, error);
    if (!middleware.judge)
        return false;
    printf("Listening on %s\n", listener_address(listener));
    fflush(stdout);
    GrpcHandlers handlers = middleware_handlers(&middleware);
    listener_serve(listener, &handlers);
}

int main(int argc, char **argv)
{
    static const Field fields[] = {
        { "rules", FIELD_STRING, true },
        { "state", FIELD_STRING, true },
        { "listen", FIELD_STRING, true },
        { "audience", FIELD_STRING, true },
        { "certificate", FIELD_STRING },
        { "key", FIELD_STRING },
        { "gateway_id", FIELD_STRING },
        { "gateway_key", FIELD_STRING },
        { 0 },
    };
    g_autoptr(json_t) options = argc == 2 ? json_parse(argv[1], strlen(argv[1]), NULL) : NULL;
    if (!json_check_fields(options, fields, NULL)) {
        fputs("kosa8-hook is started by `kosa8 rules serve`.\n", stderr);
        return 2;
    }
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_DUMPABLE, 0);
    g_autoptr(GError) error = NULL;
    serve(options, &error);
    fprintf(stderr, "kosa8: %s [%s]\n", error->message, error_code(error));
    _exit(g_str_has_suffix(error_code(error), ".invalid") ? 2 : 1);
}
