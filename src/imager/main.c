/* kosa8-image - does one job for the daemon: all that reads a registry, an archive or a layer. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "http/api.h"
#include "imager/confinement.h"
#include "imager/jobs.h"

#define MEMORY_MAX ((rlim_t)4 << 30)

static const struct {
    const char *name;
    ImagerJob *run;
    bool dials;
} jobs[] = {
    { "flatten", job_flatten },           { "load", job_load },
    { "pull", job_pull, true },           { "push", job_push, true },
    { "login", job_login, true },         { "find-snapshot", job_find_snapshot, true },
    { "pull-part", job_pull_part, true },
};

static json_t *perform(const json_t *request, const char *credentials, int *ret_fd, GError **error)
{
    const char *name = json_get_string(request, "job");
    /* This one reads nothing hostile, and no confined process may mount. */
    if (g_strcmp0(name, "share") == 0) {
        *ret_fd = job_share(request, error);
        return *ret_fd < 0 ? NULL : json_object();
    }
    if (setrlimit(RLIMIT_DATA, &(struct rlimit){ MEMORY_MAX, MEMORY_MAX }) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return fail_errno_null(error, "cannot set the limits of kosa8-image");
    for (size_t i = 0; i < G_N_ELEMENTS(jobs); i++)
        if (g_strcmp0(name, jobs[i].name) == 0)
            return imager_confine(jobs[i].dials, error) ? jobs[i].run(request, credentials, error)
                                                        : NULL;
    return fail_null(error, "imager.failed", "kosa8-image does not know this job");
}

int main(void)
{
    g_autoptr(Message) request = message_new();
    g_autoptr(Message) secret = message_new();
    char credentials[MESSAGE_MAX + 1];
    if (!message_receive(IMAGER_SOCKET, request, deadline_in(60000), NULL) ||
        !message_receive(IMAGER_SOCKET, secret, DEADLINE_NEVER, NULL) ||
        !reader_to_string(secret->bytes, credentials, sizeof credentials)) {
        fputs("kosa8-image is a helper that kosa8d starts; see `kosa8 image --help`\n", stderr);
        return EXIT_FAILURE;
    }
    g_autoptr(GError) error = NULL;
    auto_fd fd = -1;
    json_t *result = perform(request->json, credentials, &fd, &error);
    explicit_bzero(credentials, sizeof credentials);
    json_t *last = result ? json_pack("{so}", "result", result) : api_error_to_json(error);
    return message_send(IMAGER_SOCKET, last, fd, NULL) && !error ? EXIT_SUCCESS : EXIT_FAILURE;
}
