#include <sys/mman.h>

#include "cli/workspace/guest_git.h"
#include "cli/workspace/patch.h"
#include "cli/workspace/review.h"
#include "cli/workspace/survey.h"
#include "workspace_support.h"

/* The workspace is "w"; the state folder lies in it, and "keys" beside it. */
static const char layout[] =
    "mkdir keys w; echo mine > keys/id; cd w; git init -q; mkdir state folder conf real;"
    "for f in file folder/a conf/x .env; do echo old > $f; done; echo '*.log' > .gitignore;"
    "ln -s ../keys out; ln -s real hop; ln -s hop/env .envrc; git add .envrc;"
    "git config include.path ../shared.inc; git config core.hooksPath tools/hooks;"
    "git config filter.f.clean 'sh conf/x %f'";

#define NEW(path)                                                                                  \
    {                                                                                              \
        TREE_FILE, path, "new\n"                                                                   \
    }

typedef struct {
    const char *name;
    /* For each change, in the order of their paths: Apply, Held, Conflict, Refused, Ignored, Same.
     * NULL if the stream is refused whole. */
    const char *verdicts;
    Row rows[5];
    const char *meanwhile, *allowed, *check;
} Case;

static const Case cases[] = {
    { "edit", "A", { NEW("file") }, .check = "grep -q new file" },
    { "dot-dot", NULL, { NEW("../keys/id") } },
    { "the-root", NULL, { { TREE_GONE, "" } } },
    { "twice", NULL, { NEW("a"), NEW("a") } },
    { "setuid", NULL, { { TREE_FILE, "a", "", 04755 } } },
    { "through-its-own-link", NULL, { { TREE_LINK, "l", "../keys" }, NEW("l/id") } },
    { "option-as-commit", NULL, { { TREE_NOTE, "tip", "--output=x HEAD" } } },
    { "through-a-host-link", "C", { NEW("out/id") } },
    { "through-a-new-host-link", "C", { NEW("folder/b") }, "rm -r folder; ln -s ../keys folder" },
    { "link-to-folder", "AA", { { TREE_GONE, "out" }, NEW("out/id") }, .check = "test ! -L out" },
    { "file-over-link", "A", { NEW("out") }, .check = "test -f out" },
    { "world-writable",
      "A",
      { { TREE_FILE, "a", "", 0777 } },
      .check = "test $(stat -c %a a) = 755" },
    { "edited-meanwhile", "C", { NEW("file") }, "echo mine > file", .check = "grep -q mine file" },
    { "edited-and-deleted", "C", { { TREE_GONE, "file" } }, "echo mine > file" },
    { "deleted-meanwhile", "C", { NEW("file") }, "rm file" },
    { "chmod-meanwhile", "C", { NEW("file") }, "chmod +x file" },
    { "made-meanwhile", "C", { NEW("a") }, "echo mine > a" },
    { "deletes-what-it-never-had", "S", { { TREE_GONE, "a" } }, "touch a", .check = "test -f a" },
    { "same-on-both-sides", "S", { NEW("file") }, "echo new > file" },
    { "folder-in-use",
      "CA",
      { NEW("folder"), { TREE_GONE, "folder/a" } },
      "touch folder/mine",
      .check = "test -f folder/mine" },
    { "left-out", "R", { NEW(".env") }, .allowed = ".env" },
    { "deletes-left-out", "S", { { TREE_GONE, ".env" } }, .check = "test -f .env" },
    { "state-folder", "RR", { NEW("STATE/x"), NEW("state/x") } },
    { "ignored-on-the-host", "AI", { NEW(".gitignore"), NEW("folder/x.log") } },
    { "git-config", "C", { NEW(".git/config") }, .allowed = ".git/config" },
    { "git-file", "H", { NEW("folder/.git") } },
    { "other-spellings",
      "HHHH",
      { NEW(".GIT/x"), NEW(".g\xe2\x80\x8cit/x"), NEW(".git. /x"),
        NEW(".v\xc5\xbf"
            "code/x") } },
    { "included-settings", "H", { NEW("shared.inc") } },
    { "filter-program", "H", { NEW("conf/x") } },
    { "link-above-hooks", "H", { { TREE_LINK, "tools", "folder" } } },
    { "chain-of-links", "HHA", { { TREE_LINK, "hop", "folder" }, NEW("real/env"), NEW("real/x") } },
    { "behind-an-allowed-link",
      "AH",
      { { TREE_LINK, ".vscode", "folder" }, NEW("folder/t.json") },
      .allowed = ".vscode" },
    { "bare-repository", "HHA", { NEW("b/Head"), NEW("b/config"), NEW("b/notes") } },
    { "allowed-folder", "A", { NEW(".vscode/a") }, .allowed = ".vscode" },
    { "allowing-a-parent-is-not-naming", "H", { NEW("folder/.envrc") }, .allowed = "folder" },
};

static bool discard(void *context, const void *bytes, size_t size)
{
    return true;
}

static void judge_and_write(const Case *c, Workspace *workspace, ChangeSet *set)
{
    g_autoptr(Sensitive) sensitive = sensitive_new(workspace->root);
    g_autoptr(Repository) repository = NULL;
    g_assert_true(repository_find(workspace->root->path, &repository, NULL));
    sensitive_add_repository(sensitive, repository);
    sensitive_add_host_links(sensitive, workspace->baseline);
    if (c->allowed)
        sensitive_allow(sensitive, c->allowed);
    changes_judge(set, sensitive, NULL);

    g_autoptr(GError) error = NULL;
    bool written = changes_write(set, &error);
    g_assert_no_error(error);
    g_assert_true(written);
    g_autoptr(GString) verdicts = g_string_new(NULL);
    changes_foreach (set, change) {
        g_string_append_c(verdicts, "-SAHCRI"[change->verdict]);
        g_assert_cmpint(change->written, ==, change->verdict == VERDICT_APPLY);
    }
    g_assert_cmpstr(verdicts->str, ==, c->verdicts);
}

/* The guest claims the right base version, as a hostile one can. */
static void check_case(const void *data)
{
    const Case *c = data;
    g_autofree char *top = scratch_new(layout);
    g_autofree char *folder = g_build_filename(top, "w", NULL);
    g_autofree char *state = g_build_filename(folder, "state", NULL);
    g_setenv("KOSA8_HOME", state, TRUE);
    g_autoptr(Workspace) workspace = workspace_survey(folder, NULL, NULL, NULL);
    g_assert_true(workspace && workspace_send(workspace, discard, NULL, NULL));
    g_free(shell(folder, c->meanwhile ?: ":"));

    g_autoptr(GByteArray) stream = g_byte_array_new();
    for (const Row *row = c->rows; row->kind; row++) {
        const Version *base = g_tree_lookup(workspace->baseline->versions, row->path);
        craft_entry(stream, row, base ? base->mark : 0);
    }
    craft_entry(stream, &(Row){ TREE_END, "" }, 0);
    auto_fd content = memfd_create("content", MFD_CLOEXEC);
    g_autoptr(ChangeSet) set = changes_new(workspace->root, workspace->baseline, content);
    Reader source = reader_of(stream->data, stream->len);
    g_assert_cmpint(changes_parse(set, tree_source_reader, &source, NULL), ==, c->verdicts != NULL);
    if (c->verdicts)
        judge_and_write(c, workspace, set);
    g_free(shell(folder, c->check ?: ":"));
    assert_prints(top, "cat keys/*", "mine\n");
    path_remove(top, NULL);
}

static void test_paths_cannot_fill_the_memory(void)
{
    g_autofree char *folder = g_strnfill(TREE_MAX_PATH - 20, 'x');
    for (size_t at = 1; at < strlen(folder); at += 100)
        folder[at] = '/';
    g_autoptr(GByteArray) stream = g_byte_array_new();
    for (size_t i = 0; i <= CHANGES_MAX_PATH_BYTES / strlen(folder); i++) {
        g_autofree char *path = g_strdup_printf("%zu%s", i, folder);
        craft_entry(stream, &(Row){ TREE_GONE, path }, 0);
    }
    craft_entry(stream, &(Row){ TREE_END, "" }, 0);
    auto_fd content = memfd_create("content", MFD_CLOEXEC);
    g_autoptr(ChangeSet) set = changes_new(NULL, NULL, content);
    g_autoptr(GError) error = NULL;
    Reader source = reader_of(stream->data, stream->len);
    g_assert_false(changes_parse(set, tree_source_reader, &source, &error));
    g_assert_cmpstr(error_code(error), ==, "workspace.too_large");
}

static void test_urls_lose_their_credentials(void)
{
    static const char *const urls[][2] = {
        { "https://me:pw@h.test/x.git", "https://h.test/x.git" },
        { "https://token@h.test/x.git", "https://h.test/x.git" },
        { "https://me:p@w@h.test/x", "https://h.test/x" },
        { "https://h.test/x?token=t", "https://h.test/x" },
        { "https://me:p/w@h.test/x", NULL },
        { "ssh://git@h.test/x", "ssh://git@h.test/x" },
        { "ssh://git:pw@h.test/x", "ssh://h.test/x" },
        { "git@h.test:x.git", "git@h.test:x.git" },
        { "me:pw@h.test:x.git", NULL },
        { "ext::sshpass -p pw ssh h.test", NULL },
        { "../library", "../library" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(urls); i++) {
        g_autofree char *clean = guest_git_clean_url(urls[i][0]);
        g_assert_cmpstr(clean, ==, urls[i][1]);
    }
}

static GString *random_text(int most_lines)
{
    GString *text = g_string_new(NULL);
    for (int left = g_test_rand_int_range(0, most_lines); left--;)
        g_string_append_printf(text, "%d\n", g_test_rand_int_range(0, 4));
    return text;
}

/* git, given the patch and the old text, arrives at the new one. */
static void test_patches_apply(void)
{
    g_autofree char *folder = scratch_new(":");
    for (int round = 0; round < 80; round++) {
        int lines = round ? 60 : 4 * PATCH_MAX_EDITS;
        g_autoptr(GString) old = random_text(lines);
        g_autoptr(GString) new = round % 4 ? g_string_new(old->str) : random_text(lines);
        for (int edits = 0; edits < 3; edits++)
            g_string_insert(new, g_test_rand_int_range(0, (int)new->len + 1), edits ? "x" : "y\n");
        if (round % 3 == 0 && old->len)
            g_string_truncate(old, old->len - 1);
        g_auto(Patch) patch =
            patch_between(reader_of(old->str, old->len), reader_of(new->str, new->len));
        g_string_prepend(patch.hunks, "--- a/text\n+++ b/text\n");
        g_assert_true(twin_write(folder, "text", old->str, NULL) &&
                      twin_write(folder, "patch", patch.hunks->str, NULL));
        assert_prints(folder, "git apply --whitespace=nowarn patch; cat text", new->str);
    }
    path_remove(folder, NULL);
}

static void test_stored_records_still_open(void)
{
    g_autoptr(GBytes) stored = fixture_read("baseline");
    g_autoptr(Baseline) baseline = baseline_parse(stored, NULL);
    const Version *readme = g_tree_lookup(baseline->versions, "README");
    g_assert_true(baseline->has_git && readme->mode == 0644 && readme->digest[0] == 0x58);
    g_assert_nonnull(path_map_covering(baseline->left_out, ".env"));
    TreeIgnore *rules = baseline_ignored(baseline);
    g_assert_true(tree_ignore_matches(rules, "log", false));
    tree_ignore_pop(rules, NULL);
    g_autoptr(GBytes) again = baseline_format(baseline);
    g_assert_true(g_bytes_equal(stored, again));

    g_autoptr(GBytes) shown = fixture_read("review");
    g_autoptr(Review) review = review_parse(shown, NULL);
    g_assert_true(review->is_pending && g_tree_lookup(review->files, "README"));
    g_autoptr(GBytes) shown_again = review_format(review);
    g_assert_true(g_bytes_equal(shown, shown_again));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    umask(022);
    g_setenv("GIT_CONFIG_GLOBAL", "/dev/null", TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = g_strconcat("/workspace/apply/", cases[i].name, NULL);
        g_test_add_data_func(name, &cases[i], check_case);
    }
    g_test_add_func("/workspace/paths-cannot-fill-the-memory", test_paths_cannot_fill_the_memory);
    g_test_add_func("/workspace/urls-lose-their-credentials", test_urls_lose_their_credentials);
    g_test_add_func("/workspace/patches-apply", test_patches_apply);
    g_test_add_func("/workspace/stored-records-still-open", test_stored_records_still_open);
    return g_test_run();
}
