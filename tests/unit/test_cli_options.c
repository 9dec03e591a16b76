#include <unistd.h>

#include "base/fd.h"
#include "cli/command.h"
#include "cli/variables.h"

typedef struct {
    const char *words;
    const char *expected; /* what was parsed, or part of the error */
    bool runs_guest_command;
} Case;

static const Case cases[] = {
    { "s", "args=s" },
    { "-dt s", "d t args=s" },
    { "s --tty --detach=true", "d t args=s" },
    { "-d --detach=false s", "args=s" },
    { "-dn3 s", "d n=3 args=s" },
    { "-n=3 s", "n=3 args=s" },
    { "s -dn 3", "d n=3 args=s" },
    { "--env=A=1 s -e B --env -x", "env=A=1,B,-x args=s" },
    { "-- -d", "args=-d" },
    { "-", "args=-" },
    { "s -- ls -d --help", "args=s guest=ls,-d,--help", true },
    { "s -t ls -d -- x", "t args=s guest=ls,-d,--,x", true },
    { "-- s ls", "args=s guest=ls", true },
    { "", "an argument is missing" },
    { "s t", "unexpected argument \"t\"" },
    { "s --det", "did you mean --detach?" },
    { "s --detahc", "did you mean --detach?" },
    { "s --json", "unknown option --json\n" },
    { "s -dx", "unknown option -x" },
    { "s -e", "--env needs a value" },
    { "s -e -- ls", "--env needs a value", true },
    { "s --tty=yes", "true or false" },
    { "s -n -1", "--count" },
    { "s -n 99999999999", "--count" },
    { "s --memory 0", "above zero" },
};

static void append_list(GString *text, const char *label, const char *const *list)
{
    g_autofree char *joined = g_strjoinv(",", (char **)list);
    if (*list)
        g_string_append_printf(text, "%s=%s ", label, joined);
}

static void check_case(const void *data)
{
    const Case *c = data;
    bool detach = false, tty = false;
    uint64_t count = 0, memory = 0;
    const char *const *variables = NULL;
    const Option options[] = {
        { "detach", 'd', OPTION_FLAG, &detach },
        { "tty", 't', OPTION_FLAG, &tty },
        { "count", 'n', OPTION_COUNT, &count, "N" },
        { "memory", 0, OPTION_SIZE, &memory, "SIZE" },
        { "env", 'e', OPTION_LIST, &variables, "K=V" },
        { 0 },
    };
    Command command = { .name = "try", .runs_guest_command = c->runs_guest_command };
    g_auto(GStrv) words = g_strsplit(c->words, " ", -1);
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    Invocation call = { &command, "kosa8 try", (const char *const *)words, .owned = owned };

    g_autoptr(GError) error = NULL;
    if (!command_parse(&call, options, 1, 1, &error)) {
        g_assert_nonnull(strstr(error->message, c->expected));
        g_assert_cmpint(exit_status_for(&command, error), ==, EXIT_USAGE);
        return;
    }
    g_autoptr(GString) parsed = g_string_new(detach ? "d " : "");
    g_string_append(parsed, tty ? "t " : "");
    if (count)
        g_string_append_printf(parsed, "n=%u ", (unsigned)count);
    append_list(parsed, "env", variables);
    append_list(parsed, "args", call.args);
    append_list(parsed, "guest", call.guest_argv);
    g_assert_cmpstr(g_strchomp(parsed->str), ==, c->expected);
}

/* The variables as JSON, or the error. */
static char *read_variables(const char *text)
{
    g_autofree char *path = NULL;
    auto_fd file = g_file_open_tmp("kosa8-env-XXXXXX", &path, NULL);
    g_assert_true(fd_write_all(file, text, strlen(text), DEADLINE_NEVER));
    g_autoptr(json_t) variables = json_object();
    g_autoptr(GError) error = NULL;
    bool read = variables_read_file(variables, path, &error);
    unlink(path);
    return read ? json_canonical(variables) : g_strdup(error->message);
}

static void test_variable_files(void)
{
    static const char *const same[] = {
        "A=1\nB=x =#y\nFROM_HOST=h\n",
        "\xef\xbb\xbf"
        "A=1\t# one\r\n\r\n# note\r\nB=x =#y\r\nFROM_HOST",
        "A=0\n  export A = '1'  # one\n\tB=\"x =#y\"\nFROM_HOST\n\n",
    };
    g_setenv("FROM_HOST", "h", TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(same); i++) {
        g_autofree char *variables = read_variables(same[i]);
        g_assert_cmpstr(variables, ==, "{\"A\":\"1\",\"B\":\"x =#y\",\"FROM_HOST\":\"h\"}");
    }
    static const char *const bad[] = { "A=1\nhunter2\n", "A=1\nB=\"hunter2\n", "A=1\n=hunter2\n",
                                       "A=1\nmy hunter2=x\n" };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autofree char *message = read_variables(bad[i]);
        g_assert_nonnull(strstr(message, "line 2"));
        g_assert_null(strstr(message, "hunter2"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strdup_printf("/options/%zu (%s)", i, cases[i].words);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    g_test_add_func("/variables/files", test_variable_files);
    return g_test_run();
}
