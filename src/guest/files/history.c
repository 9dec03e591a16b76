#include "guest/files/history.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "guest/files/git.h"
#include "guest/files/refs.h"

#define BRANCHES "refs/heads/"
#define GIT(history, ...)                                                                          \
    run_git(history, (const char *const[]){ "git", "--git-dir=.git", "-c",                         \
                                            "core.hooksPath=/dev/null", __VA_ARGS__, NULL })
#define FETCH                                                                                      \
    "-c", "gc.auto=0", "fetch", "-q", "--no-tags", "--no-recurse-submodules", "--update-shallow"

typedef struct {
    const History *history;
    int git;
    char head[REFS_LINE_SIZE];
} Update;

static bool run_git(const History *history, const char *const *argv)
{
    auto_fd nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    return git_succeeds(git_start(history->workspace, history->top, argv, nothing, nothing));
}

static int open_folder(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool move_contents(int top, const char *from, const char *to)
{
    auto_folder source = tree_open_folder(top, from);
    auto_fd target = open_folder(top, to);
    for (const struct dirent *item; source && (item = tree_read_folder(source));)
        if (renameat(dirfd(source), item->d_name, target, item->d_name) < 0)
            return false;
    return source != NULL;
}

static bool fetch(const History *history, int incoming)
{
    static const char borrowed[] = "../../objects\n";
    mkdirat(incoming, "objects/info", 0755);
    auto_fd list =
        openat(incoming, "objects/info/alternates", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (list < 0 || !fd_write_all(list, borrowed, strlen(borrowed), DEADLINE_NEVER) ||
        !move_contents(history->top, SYNC_INCOMING "/objects/pack", ".git/objects/pack"))
        return false;
    /* This one fails where the guest has another tag of the same name, which is then kept. */
    GIT(history, FETCH, SYNC_INCOMING, "+refs/remotes/*:refs/remotes/*", "refs/tags/*:refs/tags/*");
    return GIT(history, FETCH, "--prune", SYNC_INCOMING, "+refs/heads/*:refs/remotes/host/*");
}

static bool contains(const History *history, const char *tip, const char *commit)
{
    return strcmp(tip, commit) == 0 || GIT(history, "merge-base", "--is-ancestor", commit, tip);
}

/* Nothing is lost by leaving a commit that the host has. */
static bool may_leave(const History *history, const char *ours, const char *theirs)
{
    return index_knows_commit(&history->workspace->index, ours) || contains(history, theirs, ours);
}

static bool is_behind(const History *history, const char *ours, const char *theirs)
{
    return !contains(history, ours, theirs) && may_leave(history, ours, theirs);
}

static bool advance_branch(void *context, const char *ref, const char *theirs)
{
    const Update *update = context;
    char ours[REFS_LINE_SIZE];
    if (strncmp(ref, BRANCHES, strlen(BRANCHES)) == 0 && strcmp(ref, update->head) != 0 &&
        refs_resolve(update->git, ref, ours) && is_behind(update->history, ours, theirs))
        GIT(update->history, "branch", "-q", "-f", "--", ref + strlen(BRANCHES), theirs);
    return true;
}

/* The files have come already. What is staged stays so, and if it is in the way, nothing moves. */
static bool move_head(const History *history, const char *ours, const char *theirs)
{
    bool on_branch = strncmp(history->head, BRANCHES, strlen(BRANCHES)) == 0;
    if (!(ours ? GIT(history, "read-tree", "-i", "-m", ours, theirs)
               : GIT(history, "read-tree", "-i", "-m", theirs)))
        return false;
    GIT(history, "update-index", "-q", "--refresh");
    return GIT(history, "update-ref", "-m", "kosa8 sync", "--no-deref",
               on_branch ? history->head : "HEAD", theirs) &&
           (!on_branch || GIT(history, "symbolic-ref", "HEAD", history->head));
}

static SyncOutcome follow_head(const Update *update, const char *theirs)
{
    const History *history = update->history;
    char ours[REFS_LINE_SIZE], replaced[REFS_LINE_SIZE];
    bool born = refs_resolve(update->git, "HEAD", ours);
    bool same = strcmp(update->head, history->head) == 0;
    bool switches = !same && strcmp(update->head, history->followed) == 0;
    if (born && !switches && contains(history, ours, theirs))
        return SYNC_UNMOVED;
    if (history->has_conflicts || !(same || switches) ||
        (born && !may_leave(history, ours, theirs)) ||
        (switches && refs_resolve(update->git, history->head, replaced) &&
         !may_leave(history, replaced, theirs)))
        return SYNC_APART;
    return move_head(history, born ? ours : NULL, theirs) ? SYNC_MOVED : SYNC_APART;
}

static SyncOutcome take_incoming(const History *history)
{
    auto_fd git = open_folder(history->top, ".git");
    auto_fd incoming = open_folder(history->top, SYNC_INCOMING);
    Update update = { history, git };
    if (incoming < 0)
        return SYNC_FAILED;
    if (!refs_read_head(git, update.head))
        return history->is_whole && move_contents(history->top, SYNC_INCOMING, ".git")
                   ? SYNC_MOVED
                   : SYNC_FAILED;
    char theirs[REFS_LINE_SIZE];
    if (!fetch(history, incoming) || !refs_visit(incoming, advance_branch, &update))
        return GIT(history, "version") ? SYNC_FAILED : SYNC_NO_GIT;
    return refs_resolve(incoming, "HEAD", theirs) ? follow_head(&update, theirs) : SYNC_UNMOVED;
}

static int remove_one(const char *path, const struct stat *info, int type, struct FTW *place)
{
    return remove(path);
}

SyncOutcome history_update(const History *history)
{
    SyncOutcome outcome = take_incoming(history);
    if (fchdir(history->top) == 0)
        nftw(SYNC_INCOMING, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    unlinkat(history->top, ".git", AT_REMOVEDIR); /* if it held nothing else */
    return outcome;
}
