/* The Docker face's pure parts: Dockerfiles, build contexts, and what a container inherits. */
#include "docker/build/config.h"
#include "docker/build/context.h"
#include "docker/container/container.h"
#include "docker/container/translate.h"
#include "sandbox/main/state.h"

/* JSON written with ' for ". */
static json_t *parse(const char *text)
{
    g_autofree char *real = g_strdelimit(g_strdup(text), "'", '"');
    json_t *value = json_parse(real, strlen(real), NULL);
    g_assert_nonnull(value);
    return value;
}

static void assert_json(const json_t *actual, const char *expected)
{
    g_autoptr(json_t) wanted = parse(expected);
    g_autofree char *a = json_canonical(actual), *b = json_canonical(wanted);
    g_assert_cmpstr(a, ==, b);
}

typedef struct {
    const char *name, *lines;
    const char *config; /* or, if it does not start with a brace, part of the error */
} ConfigCase;

static const ConfigCase config_cases[] = {
    { "quotes", "ENV A=\"x y\" B='$A' C=a\\ b", "{'Env':['A=x y','B=$A','C=a b']}" },
    { "old-form", "env A one  two", "{'Env':['A=one  two']}" },
    { "one-line-sees-the-old-values", "ENV A=1\nENV A=2 B=$A", "{'Env':['A=2','B=1']}" },
    { "modifiers", "ENV E=\nLABEL a=${E:-x} b=${E-x} c=${E+x} d=${N:+x} e=\\$E",
      "{'Env':['E='],'Labels':{'a':'x','b':'','c':'x','d':'','e':'$E'}}" },
    { "continuation", "CMD a \\  \n # note\n\n b", "{'Cmd':['/bin/sh','-c','a  b']}" },
    { "escape", "# escape=`\nCMD a\\ `\nb", "{'Cmd':['/bin/sh','-c','a\\\\ b']}" },
    { "shell", "SHELL [\"bash\",\"-c\"]\nENTRYPOINT [x]",
      "{'Shell':['bash','-c'],'Entrypoint':['bash','-c','[x]']}" },
    { "workdir", "WORKDIR /a/b\nWORKDIR ../c", "{'WorkingDir':'/a/c'}" },
    { "ports", "EXPOSE 7-8 53/UDP", "{'ExposedPorts':{'7/tcp':{},'8/tcp':{},'53/udp':{}}}" },
    { "health", "HEALTHCHECK --interval=2s --retries=4 CMD a b",
      "{'Healthcheck':{'Test':['CMD-SHELL','a b'],'Interval':2000000000,'Retries':4}}" },
    { "unknown", "\nCOPPY a b", "line 2: there is no instruction 'COPPY'\nDid you mean COPY?" },
    { "here-document", "RUN <<EOF\ntrue\nEOF", "line 1: a here-document needs BuildKit" },
    { "unknown-flag", "HEALTHCHECK --often CMD a", "HEALTHCHECK --often" },
    { "open-quote", "ENV A=\"x", "a closing \" is missing" },
    { "required", "USER ${U:?say who}", "U is not set: say who" },
    { "bomb",
      "ENV A=0123456789\nENV A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A\nENV "
      "A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A\n"
      "ENV A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A\nENV "
      "A=$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A$A",
      "grows past" },
};

static void check_config(const void *data)
{
    const ConfigCase *c = data;
    g_autoptr(json_t) config = json_object(), changes = json_pack("[s]", c->lines);
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(config_apply_changes(config, changes, &error), ==, *c->config == '{');
    if (error)
        g_assert_nonnull(strstr(error->message, c->config));
    else
        assert_json(config, c->config);
}

static json_t *translate(const char *body, const char *image)
{
    g_autoptr(json_t) given = parse(body), defaults = parse(image), warnings = json_array();
    g_autoptr(json_t) accepted = translate_accept(given, NULL);
    translate_inherit(json_object_get(accepted, "Config"), defaults);
    return translate_create(accepted, warnings, NULL);
}

static void test_commands_combine_as_in_docker(void)
{
    static const char *const cases[][2] = {
        { "{}", "['entry','default']" },
        { "{'Cmd':['own']}", "['entry','own']" },
        { "{'Entrypoint':['other']}", "['other']" },
        { "{'Entrypoint':[''],'Cmd':'own'}", "['own']" },
        { "{'Entrypoint':[]}", "['default']" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) create =
            translate(cases[i][0], "{'Entrypoint':['entry'],'Cmd':['default']}");
        assert_json(json_object_get(json_object_get(create, "main"), "argv"), cases[i][1]);
    }
}

static void test_an_image_grants_no_egress(void)
{
    g_autoptr(json_t) create =
        translate("{'Cmd':['a']}", "{'Labels':{'kosa8.egress':'any','b':'c'}}");
    assert_json(json_object_get(create, "labels"), "{'b':'c'}");
    g_autoptr(json_t) labels = parse("{'kosa8.egress':'a.test, host:1'}");
    g_autoptr(json_t) network = egress_settings_for(labels, false, NULL);
    assert_json(network, "{'egress':'deny','allow':['a.test','host:1']}");
    g_assert_null(egress_settings_for(labels, true, NULL));
}

static void test_binds_are_read_only_unless_asked(void)
{
    g_autoptr(json_t) create =
        translate("{'Cmd':['a'],'HostConfig':{'Binds':['/a:/a','/b:/b:rw','c:/c'],"
                  "'Mounts':[{'Type':'bind','Source':'/d','Target':'/d'}]}}",
                  "{'Volumes':{'/c/':{},'/e':{}}}");
    assert_json(json_object_get(create, "mounts"),
                "[{'type':'bind','source':'/a','target':'/a','read_only':true},"
                "{'type':'bind','source':'/b','target':'/b','read_only':false},"
                "{'type':'volume','source':'c','target':'/c','read_only':false},"
                "{'type':'bind','source':'/d','target':'/d','read_only':true},"
                "{'type':'volume','target':'/e','read_only':false}]");
}

static ssize_t read_memory(void *rest, void *bytes, size_t capacity, GError **error)
{
    size_t size = MIN(capacity, ((Reader *)rest)->left);
    return reader_copy(rest, bytes, size) ? (ssize_t)size : -1;
}

static void test_no_name_leaves_a_context(void)
{
    uint8_t bytes[8 * TAR_BLOCK];
    Writer out = writer_into(bytes, sizeof bytes);
    tar_put_header(&out, &(TarEntry){ "../../up/file", .type = TAR_FILE });
    tar_put_header(&out, &(TarEntry){ "host", "/etc/passwd", TAR_SYMLINK });
    tar_put_header(&out, &(TarEntry){ "a/climb", "../../../up", TAR_SYMLINK });
    tar_put_header(&out, &(TarEntry){ "loop", "loop", TAR_SYMLINK });
    tar_put_header(&out, &(TarEntry){ "hard", "/etc/passwd", TAR_HARD_LINK });
    Reader archive = reader_of(bytes, out.size), cut = reader_of(bytes, out.size - 1);
    g_autoptr(Context) context = context_read(read_memory, &archive, g_get_tmp_dir(), NULL);
    g_assert_cmpstr(context_find(context, "a/climb/file")->path, ==, "/up/file");
    g_assert_null(context_find(context, "host"));
    g_assert_null(context_find(context, "../etc/passwd"));
    g_assert_null(context_find(context, "loop"));
    g_assert_false(context_open(context, context_find(context, "hard"), &(TarEntry){ 0 },
                                &(ContextFile){ 0 }, NULL));
    g_assert_null(context_read(read_memory, &cut, g_get_tmp_dir(), NULL));
}

static void test_version_1_state_is_read(void)
{
    g_autofree char *folder = g_test_build_filename(G_TEST_DIST, "fixtures", "container-v1", NULL);
    g_autoptr(json_t) profile = parse("{'main':{'argv':['a']}}");
    MainProcess *main = main_new(profile, folder, false);
    g_assert_cmpint(main->status, ==, MAIN_EXITED);
    g_assert_cmpint(main->exit_code, ==, 3);
    assert_json(main->restart, "{'policy':'on-failure','max':2}");
    main_free(main);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(config_cases); i++) {
        g_autofree char *path = g_strconcat("/docker/dockerfile/", config_cases[i].name, NULL);
        g_test_add_data_func(path, &config_cases[i], check_config);
    }
    g_test_add_func("/docker/commands-combine-as-in-docker", test_commands_combine_as_in_docker);
    g_test_add_func("/docker/an-image-grants-no-egress", test_an_image_grants_no_egress);
    g_test_add_func("/docker/binds-are-read-only-unless-asked",
                    test_binds_are_read_only_unless_asked);
    g_test_add_func("/docker/no-name-leaves-a-context", test_no_name_leaves_a_context);
    g_test_add_func("/docker/version-1-state-is-read", test_version_1_state_is_read);
    return g_test_run();
}
