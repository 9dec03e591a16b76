#include "daemon/process.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/paths.h"

/* Each thread would otherwise keep an arena of its own. */
#define MALLOC_ARENAS 2

static int stop_event = -1;

bool process_keeps_variable(const char *assignment)
{
    static const char *const kept[] = {
        "PATH",         "SSL_CERT_FILE",   "SSL_CERT_DIR",
        "OPENSSL_CONF", "OPENSSL_MODULES", "LD_LIBRARY_PATH",
        "ASAN_OPTIONS", "UBSAN_OPTIONS",   "G_SLICE",
        NULL,
    };
    static const char *const suspect[] = { "KEY", "TOKEN", "SECRET", "PASS" };

    g_autofree char *name = g_strndup(assignment, strcspn(assignment, "="));
    for (size_t i = 0; i < G_N_ELEMENTS(suspect); i++)
        if (strstr(name, suspect[i]))
            return false;
    return g_str_has_prefix(name, "KOSA8_") || g_strv_contains(kept, name);
}

/* We leave the folder that a relative path starts from. */
static void anchor_paths(void)
{
    static const char *const names[] = { "SSL_CERT_FILE", "SSL_CERT_DIR", "OPENSSL_CONF",
                                         "KOSA8_QEMU", "KOSA8_MASTER_FILE" };
    g_autofree char *home = paths_home();
    g_setenv("KOSA8_HOME", home, TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *path = g_getenv(names[i]);
        if (!path || !*path || g_path_is_absolute(path) || !g_file_test(path, G_FILE_TEST_EXISTS))
            continue;
        g_autofree char *absolute = g_canonicalize_filename(path, NULL);
        g_setenv(names[i], absolute, TRUE);
    }
}

static const char *either_variable(const char *lower, const char *upper)
{
    const char *value = g_getenv(lower) && *g_getenv(lower) ? g_getenv(lower) : g_getenv(upper);
    return value && *value ? value : NULL;
}

/* For registries. Its password is left behind, as every other secret is. */
static void adopt_proxy(void)
{
    const char *url = either_variable("https_proxy", "HTTPS_PROXY");
    const char *direct = either_variable("no_proxy", "NO_PROXY");
    if (url) {
        const char *host = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
        g_autofree char *address = g_strdup_printf(
            "%.*s%s", (int)(host - url), url, strrchr(host, '@') ? strrchr(host, '@') + 1 : host);
        g_setenv("KOSA8_REGISTRY_PROXY", address, FALSE);
    }
    if (direct)
        g_setenv("KOSA8_REGISTRY_NO_PROXY", direct, FALSE);
}

static bool shed_environment(char **argv, GError **error)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    for (char **assignment = environ; *assignment; assignment++)
        if (process_keeps_variable(*assignment))
            g_ptr_array_add(kept, *assignment);
    if (kept->len == g_strv_length(environ))
        return true;
    /* By its path and not through /proc, so that it keeps its name in `ps`. */
    g_autofree char *program = paths_program("kosa8d");
    execve(program, argv, (char **)kept->pdata);
    return fail_errno(error, "cannot run %s", program);
}

static bool set_limits(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return false;
    files.rlim_cur = files.rlim_max;
    /* A core_pattern that is a pipe ignores the limit, but not the filter. Children inherit both.
     */
    auto_fd filter = open("/proc/self/coredump_filter", O_WRONLY | O_CLOEXEC);
    return setrlimit(RLIMIT_NOFILE, &files) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0 &&
           (filter < 0 || write(filter, "0", 1) == 1);
}

/* If one were closed, the next file opened would get what is meant for it. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

bool process_start_clean(char **argv, GError **error)
{
    anchor_paths();
    adopt_proxy();
    if (!shed_environment(argv, error))
        return false;
    paths_prefer_bundled();
    closefrom(STDERR_FILENO + 1);
    umask(0077);
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    return (fill_standard_descriptors() && chdir("/") == 0 && set_limits()) ||
           fail_errno(error, "cannot set up the daemon's process");
}

static void note_stop(int number)
{
    int saved = errno;
    eventfd_write(stop_event, 1); // NOLINT(bugprone-signal-handler): it is one write()
    errno = saved;
}

int process_watch_signals(GError **error)
{
    stop_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (stop_event < 0) {
        fail_errno(error, "cannot watch for signals");
        return -1;
    }
    struct sigaction stop = { .sa_handler = note_stop, .sa_flags = SA_RESTART };
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGHUP, &stop, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return stop_event;
}
