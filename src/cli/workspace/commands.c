/* commands.c - `kosa8 diff` and `kosa8 apply`. */
#include "cli/command.h"
#include "cli/print.h"
#include "cli/workspace/proposal.h"
#include "cli/workspace/records.h"
#include "cli/workspace/review.h"
#include "cli/workspace/show.h"

static const char *const *paths_of(const Proposal *proposal)
{
    return (const char *const *)proposal->paths;
}

static bool run_diff(Invocation *call, GError **error)
{
    bool stat = false, no_pager = false;
    const Option options[] = {
        { "stat", 0, OPTION_FLAG, &stat, NULL, "List the changed files, without their content" },
        { "no-pager", 0, OPTION_FLAG, &no_pager, NULL, "Do not show it through $PAGER" },
        { 0 },
    };
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    const char *name = call->args[0];
    g_autoptr(Proposal) proposal = proposal_fetch(name, call->args + 1, WORDS(NULL), error);
    g_autoptr(GBytes) record = proposal ? record_fetch(name, "review", error) : NULL;
    if (!record)
        return false;

    /* A damaged record starts afresh. It is stored first, since a pager may cut the output short.
     */
    g_autoptr(GBytes) empty = g_bytes_new(NULL, 0);
    g_autoptr(Review) review = review_parse(record, NULL) ?: review_parse(empty, NULL);
    review_note_shown(review, proposal->set, paths_of(proposal));
    Showing showing = { proposal->set, name, stat, call->json, !call->json && !no_pager };
    if (!record_store(name, "review", review_format(review), error) ||
        !show_changes(&showing, error))
        return false;
    show_notices(&showing);
    return true;
}

static bool check_paths_match(const Proposal *proposal, GError **error)
{
    for (char **path = proposal->paths; *path; path++)
        if (**path && !g_tree_lookup(proposal->set->changes, *path) &&
            !path_map_first(proposal->set->changes, *path))
            return fail(error, "path.not_found",
                        "the sandbox has no change at %s\nSee 'kosa8 diff %s --stat'.", *path,
                        proposal->sandbox);
    return true;
}

/* Shows the change, and finds out whether it is the one that the person wants. */
static bool get_consent(const Proposal *proposal, const Review *review, const Showing *showing,
                        bool yes, GError **error)
{
    const char *name = proposal->sandbox;
    bool any = proposal_count(proposal, VERDICT_APPLY) > 0;
    const char *difference =
        yes && any ? review_find_difference(review, proposal->set, paths_of(proposal)) : NULL;
    if (difference)
        return fail(error, "workspace.conflict",
                    "the change is no longer the one that diff showed (%s differs), so nothing was "
                    "written\nRun 'kosa8 diff %s' again, read it, then apply.",
                    difference, name);
    if (any && !yes && !can_confirm())
        return fail(error, "confirmation.required",
                    "there is no terminal on which to ask, so nothing was written\nRead 'kosa8 "
                    "diff %s', then run 'kosa8 apply %s -y'.",
                    name, name);
    if (!show_changes(showing, error))
        return false;
    show_notices(showing);
    return yes || !any || confirm("Apply this to %s?", proposal->root->path) ||
           fail(error, "confirmation.denied", "nothing was written");
}

/* git refuses to merge over the files that were just written, and a reset touches none. */
static void explain_adoption(const Proposal *proposal)
{
    for (guint i = 0; i < proposal->set->branches->len; i++) {
        const Branch *branch = proposal->set->branches->pdata[i];
        if (branch->written && strcmp(branch->source, "HEAD") == 0 &&
            git_do(&(GitCall){ proposal->root->path },
                   WORDS("merge-base", "--is-ancestor", "HEAD", branch->tip), NULL))
            print_notice("to take its commits onto your branch as well: git reset %s",
                         branch->destination);
    }
}

static bool report_outcome(const Proposal *proposal, GError **error)
{
    size_t applied = proposal_count(proposal, VERDICT_APPLY);
    size_t conflicts = proposal_count(proposal, VERDICT_CONFLICT);
    size_t refused = proposal_count(proposal, VERDICT_REFUSED);
    if (applied)
        print_notice("applied %zu %s to %s", applied, applied == 1 ? "change" : "changes",
                     proposal->root->path);
    else
        print_notice("nothing to apply");
    explain_adoption(proposal);
    if (conflicts + refused)
        return fail(error, conflicts ? "workspace.conflict" : "workspace.denied",
                    "%zu of the changes could not be applied, and the host's side is untouched\nTo "
                    "merge one, fetch it with 'kosa8 cp %s:/workspace/PATH COPY', then cp the "
                    "result back to the sandbox.",
                    conflicts + refused, proposal->sandbox);
    return true;
}

static bool run_apply(Invocation *call, GError **error)
{
    bool yes = false;
    const char *const *allowed = NULL;
    const Option options[] = {
        { "yes", 'y', OPTION_FLAG, &yes, NULL,
          "Do not ask; after a diff, apply only if it still shows the change" },
        { "allow-sensitive", 0, OPTION_LIST, &allowed, "PATH",
          "Accept a file that host tools run, such as a hook" },
        { 0 },
    };
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    const char *name = call->args[0];
    g_autoptr(Proposal) proposal = proposal_fetch(name, call->args + 1, allowed, error);
    g_autoptr(GBytes) record = proposal ? record_fetch(name, "review", error) : NULL;
    g_autoptr(Review) review = record ? review_parse(record, error) : NULL;
    if (!review || !check_paths_match(proposal, error))
        return false;
    Showing showing = { proposal->set, name, yes, call->json };
    if (!get_consent(proposal, review, &showing, yes, error))
        return false;

    bool news = proposal_count(proposal, VERDICT_APPLY) || proposal_count(proposal, VERDICT_SAME);
    if (news && !proposal_apply(proposal, error))
        return false;
    review_note_applied(review, proposal->set, paths_of(proposal));
    if (g_bytes_get_size(record) && !record_store(name, "review", review_format(review), error))
        return false;
    return report_outcome(proposal, error);
}

const Command diff_command = {
    .name = "diff",
    .summary = "Show what a sandbox has changed in its workspace",
    .usage = "[OPTIONS] SANDBOX [PATH...]",
    .example = "kosa8 diff box\nkosa8 diff box --stat src",
    .run = run_diff,
    .reports = true,
};

const Command apply_command = {
    .name = "apply",
    .summary = "Bring a sandbox's changes and commits back to the host",
    .usage = "[OPTIONS] SANDBOX [PATH...]",
    .example = "kosa8 apply box\nkosa8 apply box -y --allow-sensitive .vscode/tasks.json",
    .run = run_apply,
    .reports = true,
};
