#include <errno.h>

#include "channel/wire/tree_place.h"
#include "workspace_support.h"

#define TOP                                                                                        \
    {                                                                                              \
        TREE_FOLDER, ""                                                                            \
    }

typedef struct {
    const char *name;
    int error;
    Row rows[5];
} Hostile;

static const Hostile hostile[] = {
    { "/tree/dot-dot", EBADMSG, { TOP, { TREE_FOLDER, ".." }, { TREE_FILE, "../x", "x" } } },
    { "/tree/absolute", EBADMSG, { TOP, { TREE_FILE, "/x", "x" } } },
    { "/tree/second-top", EBADMSG, { { TREE_LINK, "", "keys" }, TOP } },
    { "/tree/no-top", EBADMSG, { { TREE_FILE, "x", "x" } } },
    { "/tree/nothing", EBADMSG },
    { "/tree/beneath-a-link",
      EBADMSG,
      { TOP, { TREE_LINK, "l", "../keys" }, { TREE_FILE, "l/id", "x" } } },
    { "/tree/link-then-folder",
      ENOTDIR,
      { TOP, { TREE_LINK, "l", "../keys" }, { TREE_FOLDER, "l" }, { TREE_FILE, "l/id", "x" } } },
    { "/tree/link-then-file",
      0,
      { TOP, { TREE_LINK, "l", "../keys/id" }, { TREE_FILE, "l", "x" } } },
    { "/tree/over-a-hard-link", 0, { TOP, { TREE_FILE, "hard", "x" } } },
    { "/tree/avoided-folder", EPERM, { TOP, { TREE_FOLDER, "state" }, { TREE_FILE, "state/x" } } },
    { "/tree/setuid", EBADMSG, { TOP, { TREE_FILE, "x", "x", 04755 } } },
    { "/tree/device", EBADMSG, { TOP, { 'B', "x" } } },
    { "/tree/deletion", EBADMSG, { TOP, { TREE_GONE, "hard" } } },
};

static int unpack(const char *folder, Reader source)
{
    auto_fd parent = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TreeUnpack place = { .parent = parent, .name = "out" };
    fstatat(parent, "out/state", &place.avoid, 0);
    TreeIn in;
    TreeEntry first;
    return tree_in_begin(&in, tree_source_reader, &source) && tree_in_next(&in, &first) &&
                   tree_unpack_rest(&place, &in, &first, NULL)
               ? 0
               : errno;
}

static void check_hostile(const void *data)
{
    const Hostile *c = data;
    g_autofree char *folder = scratch_new("mkdir keys; echo mine > keys/id");
    if (c->rows[0].kind == TREE_FOLDER)
        g_free(shell(folder, "mkdir -p out/state; ln keys/id out/hard"));
    g_autoptr(GByteArray) stream = g_byte_array_new();
    for (const Row *row = c->rows; row->kind; row++)
        craft_entry(stream, row, 0);
    craft_entry(stream, &(Row){ TREE_END, "" }, 0);

    g_assert_cmpint(unpack(folder, reader_of(stream->data, stream->len)), ==, c->error);
    assert_prints(folder, "find . -path ./out -prune -o -type f -print; cat keys/id",
                  "./keys/id\nmine\n");
    path_remove(folder, NULL);
}

static void test_fixture_and_its_prefixes(void)
{
    g_autoptr(GBytes) tree = fixture_read("tree");
    size_t size;
    const uint8_t *bytes = g_bytes_get_data(tree, &size);
    g_autofree char *folder = scratch_new(":");
    g_assert_cmpint(unpack(folder, reader_of(bytes, size)), ==, 0);
    for (size_t cut = 0; cut < size; cut++)
        g_assert_cmpint(unpack(folder, reader_of(bytes, cut)), ==, ENODATA);
    assert_prints(folder, "cd out; cat link; stat -c %a bin; stat -c '%a %Y' bin/*; ls -A bin",
                  "run\n750\n755 1000000000\ntool\n");
    g_assert_cmpint(unpack(folder, reader_of("kosa8 tree\n\0\2", 13)), ==, EPROTONOSUPPORT);
    path_remove(folder, NULL);
}

static void test_limits(void)
{
    g_autoptr(GByteArray) stream = g_byte_array_new();
    craft_entry(stream, &(Row){ TREE_FILE, "a", "1234" }, 0);
    for (int limit = 0; limit < 3; limit++) {
        Reader source = reader_of(stream->data, stream->len);
        TreeIn in;
        TreeEntry entry;
        g_assert_true(tree_in_begin(&in, tree_source_reader, &source));
        in.entries_left = limit != 1;
        in.bytes_left = limit == 2 ? 4 : 5;
        g_assert_cmpint(tree_in_next(&in, &entry) ? 0 : errno, ==, limit ? E2BIG : 0);
    }
    g_autoptr(GString) path = g_string_new("a");
    for (int depth = 1; depth <= TREE_MAX_DEPTH; depth++, g_string_append(path, "/a"))
        g_assert_true(tree_path_is_valid(path->str));
    g_assert_false(tree_path_is_valid(path->str));
}

static ssize_t dribble(void *context, void *bytes, size_t capacity)
{
    return tree_source_reader(context, bytes, (size_t)g_test_rand_int_range(1, 3000));
}

/* However the bytes are cut up, the same entries come out, with the same marks. */
static void test_round_trip(void)
{
    enum {
        COUNT = 40,
        LARGEST = 3 * TREE_BUFFER_SIZE
    };
    g_autofree uint8_t *content = g_malloc(LARGEST);
    for (size_t i = 0; i < LARGEST; i++)
        content[i] = (uint8_t)g_test_rand_int();
    g_autoptr(GByteArray) stream = g_byte_array_new();
    TreeEntry sent[COUNT], got;
    TreeMark mark = { 0 };
    TreeOut out;
    tree_out_begin(&out, tree_sink_array, stream);
    for (int i = 0; i < COUNT; i++) {
        sent[i] = (TreeEntry){ TREE_FILE,
                               g_test_rand_int() & 0777,
                               g_test_rand_int(),
                               0,
                               g_test_rand_int_range(0, i % 2 ? 20 : LARGEST),
                               "a/\xff\n" };
        tree_mark_add(&mark, content, sent[i].size);
        sent[i].mark = tree_mark_finish(&mark, TREE_FILE, sent[i].mode);
        g_assert_true(tree_out_entry(&out, &sent[i], content));
    }
    g_assert_true(tree_out_end(&out));

    Reader source = reader_of(stream->data, stream->len);
    TreeIn in;
    g_assert_true(tree_in_begin(&in, dribble, &source));
    in.tap = (TreeTap){ tree_mark_add, &mark };
    for (int i = 0; i < COUNT; i++) {
        g_assert_true(tree_in_next(&in, &got));
        g_autofree char *bytes = tree_in_content(&in);
        g_assert_cmpmem(bytes, got.size, content, sent[i].size);
        g_assert_cmpstr(got.path, ==, sent[i].path);
        g_assert_cmpint(got.time, ==, sent[i].time);
        g_assert_cmpuint(tree_mark_finish(&mark, got.kind, got.mode), ==, got.mark);
    }
    g_assert_true(tree_in_next(&in, &got) && got.kind == TREE_END);
}

/* A snapshot keeps an old guest, whose marks the host must go on matching. */
static void test_marks_never_change(void)
{
    TreeMark mark = { 0 };
    tree_mark_add(&mark, "hello, world\n", 13);
    g_assert_cmphex(tree_mark_finish(&mark, TREE_FILE, 0664), ==, 0xd307fe791cdc611);
}

static void add_random_rule(GString *rules)
{
    static const char *const parts[] = { "a", "b", "a.o", "*", "*.o", "?", "**", "[a-b]", "[!a]" };
    g_string_append(rules, g_test_rand_int_range(0, 4) ? "" : "!");
    g_string_append(rules, g_test_rand_int_range(0, 4) ? "" : "/");
    for (int left = g_test_rand_int_range(1, 4); left--;)
        g_string_append_printf(rules, "%s%s", parts[g_test_rand_int_range(0, G_N_ELEMENTS(parts))],
                               left || !g_test_rand_int_range(0, 4) ? "/" : "");
    g_string_append(rules, g_test_rand_bit() ? "\n" : " \r\n\n# a\n");
}

static bool is_ignored(const TreeIgnore *top, const TreeIgnore *inner, char *path)
{
    for (char *end = path; (end = strchr(end + 1, '/'));) {
        g_autofree char *folder = g_strndup(path, (size_t)(end - path));
        if (tree_ignore_matches(g_str_has_prefix(folder, "a/") ? inner : top, folder, true))
            return true;
    }
    return tree_ignore_matches(g_str_has_prefix(path, "a/") ? inner : top, path, false);
}

static void test_ignores_agree_with_git(void)
{
    static const char list[] = "git ls-files -o --exclude-per-directory=.gitignore";
    g_autofree char *folder = scratch_new("git init -q; mkdir -p a/a/a a/b b/a/b; for d in . a a/a "
                                          "a/a/a a/b b b/a b/a/b; do touch $d/a.o $d/c; done");
    g_autofree char *everything = shell(folder, list);
    g_auto(GStrv) paths = g_strsplit(g_strchomp(everything), "\n", -1);
    for (int round = 0; round < 150; round++) {
        g_autoptr(GString) outer = g_string_new(round % 2 ? "\xef\xbb\xbf" : "");
        g_autoptr(GString) inner = g_string_new(NULL);
        for (int i = 0; i < 4; i++)
            add_random_rule(i ? outer : inner);
        g_autofree char *script = g_strdup_printf(
            "printf %%s '%s' > .gitignore; printf %%s '%s' > a/.gitignore; %s | sed /gitignore/d",
            outer->str, inner->str, list);
        TreeIgnore *top = tree_ignore_push(NULL, outer->str, 0, "");
        TreeIgnore *both = tree_ignore_push(top, inner->str, 1, "");
        g_autoptr(GString) kept = g_string_new(NULL);
        for (char **path = paths; *path; path++)
            if (!is_ignored(top, both, *path))
                g_string_append_printf(kept, "%s\n", *path);
        tree_ignore_pop(both, NULL);
        assert_prints(folder, script, kept->str);
    }
    path_remove(folder, NULL);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    umask(0);
    for (size_t i = 0; i < G_N_ELEMENTS(hostile); i++)
        g_test_add_data_func(hostile[i].name, &hostile[i], check_hostile);
    g_test_add_func("/tree/fixture-and-its-prefixes", test_fixture_and_its_prefixes);
    g_test_add_func("/tree/limits", test_limits);
    g_test_add_func("/tree/round-trip", test_round_trip);
    g_test_add_func("/tree/marks-never-change", test_marks_never_change);
    g_test_add_func("/tree/ignores-agree-with-git", test_ignores_agree_with_git);
    return g_test_run();
}
