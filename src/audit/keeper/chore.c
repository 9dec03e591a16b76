#include "audit/keeper/chore.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct Chore {
    GThread *thread;
    int stop;
    ChoreWork *work;
    void *data;
};

static void *run(void *data)
{
    Chore *chore = data;
    chore->work(chore, chore->data);
    return NULL;
}

Chore *chore_start(const char *name, ChoreWork *work, void *data, GError **error)
{
    Chore *chore = g_new(Chore, 1);
    *chore = (Chore){ NULL, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), work, data };
    if (chore->stop >= 0)
        chore->thread = g_thread_try_new(name, run, chore, NULL);
    if (chore->thread)
        return chore;
    fd_close(&chore->stop);
    g_free(chore);
    return fail_null(error, "host.busy", "cannot start the audit log's %s thread", name);
}

void chore_stop(Chore *chore)
{
    eventfd_write(chore->stop, 1);
}

void chore_free(Chore *chore)
{
    if (!chore)
        return;
    chore_stop(chore);
    g_thread_join(chore->thread);
    fd_close(&chore->stop);
    g_free(chore);
}

bool chore_wait(Chore *chore, int fd, Deadline deadline)
{
    struct pollfd watched[] = { { chore->stop, POLLIN }, { fd, POLLIN } };
    TEMP_FAILURE_RETRY(poll(watched, G_N_ELEMENTS(watched), deadline_left(deadline)));
    return watched[0].revents == 0;
}
